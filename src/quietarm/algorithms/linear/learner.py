"""The linear protocol: running sums of a linear model, released with Toeplitz noise."""

import math
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import PastRecords
from quietarm.algorithms.contextual.kernels import learn_records
from quietarm.algorithms.contextual.schedule import (
    EXACT_SYNCS,
    PRIVATE_SYNCS,
    next_count,
    sync_counts,
)
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.synced import SyncedLearner
from quietarm.algorithms.linear.kernels import LinearArrays
from quietarm.algorithms.linear.noise import calibrate
from quietarm.algorithms.linear.sums import unpack
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.noise import Noise
from quietarm.releases.linear import LinearReleases, ModelShape


class ToeplitzLearner(SyncedLearner):
    """Each circle keeps one running total, and each site the history of its noise."""

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        super().__init__(setup, noise, seed)
        topology, size = setup.topology, setup.shape.size
        syncs = setup.option("syncs", PRIVATE_SYNCS if setup.privacy else EXACT_SYNCS)
        self.counts = () if setup.remote else sync_counts(setup.decisions, syncs)
        self.next_sync = self._next_sync()
        self._batches = len(self.counts) or syncs
        self._calibrate()
        self.history = np.zeros((0, topology.sites * size), np.int64)
        self.totals = np.zeros((len(topology.circles), size), np.int64)
        self.contributors = np.zeros(len(topology.circles), np.int64)
        self.guarantee = self._guarantee()
        self._refit(np.zeros((topology.sites, size), np.int64))

    def _calibrate(self) -> None:
        privacy, shares = self.setup.privacy, self.setup.sharing.shares
        self.toeplitz = (
            calibrate(privacy, self._batches, shares=shares, size=self.shape.size)
            if privacy
            else None
        )

    def _restart_noise(self) -> None:
        self.history = self.history[:0].copy()

    def _next_sync(self) -> int:
        return next_count(self.counts, self.seen)

    def _coming(self, records: int) -> tuple[float, int]:
        syncs = sum(self.seen < count <= self.seen + records for count in self.counts)
        return self.toeplitz.scale if self.toeplitz else 0.0, syncs

    def _batch_noise(self, sync: int, last: bool) -> Any:
        if not self.toeplitz:
            return 0
        self.history = self.toeplitz.extend(self.history, self.noise)
        return self.history[-1].reshape(self.arrays.unsent.shape)

    def receive(self, sync: int, sums: np.ndarray, contributors: np.ndarray | int) -> None:
        """Add each circle's sum of vectors to its releases, and draw the policy again."""
        self.totals = self.totals + sums
        self.received = max(self.received, sync)
        self.contributors = np.maximum(self.contributors, contributors)
        self._refit(self.arrays.unsent)

    def _release_past(self, records: PastRecords) -> None:
        sums = np.zeros((1, self.size), np.int64)
        learn_records(self.arrays._replace(unsent=sums), *records)
        if self.setup.privacy:
            sums += calibrate(self.setup.privacy, 1).extend(sums[:0], self.noise)
        self.receive(0, sums, 0)

    def add_models(self, count: int) -> None:
        """Make room for more arms. Their streams begin at the next batch."""
        added = ModelShape(count, self.shape.dim).size
        self.shape = ModelShape(self.shape.models + count, self.shape.dim)
        self.history, self.totals, unsent = (
            np.pad(array, ((0, 0), (0, added)))
            for array in (self.history, self.totals, self.arrays.unsent)
        )
        self._refit(unsent)

    def releases(self, site: int) -> LinearReleases:
        """The sums that the site has received."""
        return self._releases(self.setup.topology.circle_of[site])

    def _releases(self, circle: int) -> LinearReleases:
        variance = 0.0
        if self.toeplitz and self.setup.privacy:
            variance = self.contributors[circle] * self.toeplitz.variance(self.received)
            if self.past:
                variance += calibrate(self.setup.privacy, 1).variance(1)
        return unpack(self.totals[circle], self.shape, math.sqrt(variance))

    def _refit(self, unsent: np.ndarray) -> None:
        policy = self.setup.record
        views = [
            policy.start(
                self._releases(circle),
                np.random.default_rng([self.seed, self.received, circle]),
                **self._policy_options(),
            )
            for circle in range(len(self.totals))
        ]
        state = type(views[0])(*map(np.array, zip(*views, strict=True)))
        self.arrays = LinearArrays(self.setup.topology.circle_of, state, unsent)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes. The history of the noise is as secret as the raw sums."""
        counters = [
            self.seed,
            self.seen,
            self.closed,
            self.received,
            self.past,
            self.shape.models,
        ]
        # These are replaced at a sync and never changed, so a store need not look at them again.
        self.history.flags.writeable = self.totals.flags.writeable = False
        return super().state() | {
            "counters": np.array(counters),
            "history": self.history,
            "totals": self.totals,
            "contributors": self.contributors,
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        before: tuple[Any, ...] = (
            (self.seed, self.received, self.past, self.shape.models),
            self.totals,
            self.contributors,
        )
        counters = state["counters"].tolist()
        self.seed, self.seen, self.closed, self.received, self.past, models = counters
        self.shape = ModelShape(models, self.shape.dim)
        self.history, self.totals = state["history"], state["totals"]
        self.contributors = state["contributors"]
        self.next_sync, self.traffic.syncs = next_count(self.counts, self.seen), self.closed
        after: tuple[Any, ...] = (
            (self.seed, self.received, self.past, self.shape.models),
            self.totals,
            self.contributors,
        )
        super().restore(state)
        if not all(map(np.array_equal, before, after)):
            self.guarantee = self._guarantee()
            self._refit(state["unsent"])

    def _mechanisms(self) -> tuple[Mechanism, Mechanism]:
        assert self.setup.privacy
        assert self.toeplitz
        return self.toeplitz.mechanism, calibrate(self.setup.privacy, 1).mechanism
