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
from quietarm.algorithms.linear.noise import Toeplitz, calibrate
from quietarm.algorithms.linear.own_evidence import OwnTotals
from quietarm.algorithms.linear.policy import Voting
from quietarm.algorithms.linear.sums import unpack
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy
from quietarm.releases.linear import LinearReleases, ModelShape


class ToeplitzLearner(SyncedLearner):
    """Each circle keeps one running total, and each site the history of its noise."""

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        topology, size = setup.topology, setup.shape.size
        syncs = setup.option("syncs", PRIVATE_SYNCS if setup.privacy else EXACT_SYNCS)
        self.counts = () if setup.remote else sync_counts(setup.decisions, syncs)
        self._batches = len(self.counts) or syncs
        super().__init__(setup, noise, seed)
        self.history = np.zeros((0, topology.sites * size), np.int64)
        self.totals = np.zeros((len(topology.circles), size), np.int64)
        self.contributors = np.zeros(len(topology.circles), np.int64)
        self._begin(OwnTotals)

    def _calibrated(self, privacy: Privacy, *, past: bool = False) -> Toeplitz:
        if past:
            return calibrate(privacy, 1)
        return calibrate(
            privacy, self._batches, shares=self.setup.sharing.shares, size=self.shape.size
        )

    def _restart_noise(self) -> None:
        self.history = self.history[:0].copy()
        if self.own:
            self.own.restart_noise()

    def _next_sync(self) -> int:
        return next_count(self.counts, self.seen)

    def _coming(self, records: int) -> tuple[float, int]:
        syncs = sum(self.seen < count <= self.seen + records for count in self.counts)
        return self.stream.scale if self.stream else 0.0, syncs

    def _batch_noise(self, sync: int, last: bool) -> Any:
        if not self.stream:
            return 0
        self.history = self.stream.extend(self.history, self.noise)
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
            sums += self._calibrated(self.setup.privacy, past=True).extend(sums[:0], self.noise)
        self.receive(0, sums, 0)

    def add_models(self, count: int) -> None:
        """Make room for more arms. Their streams begin at the next batch."""
        added = ModelShape(count, self.shape.dim).size
        self.shape = ModelShape(self.shape.models + count, self.shape.dim)
        self.history, self.totals, unsent = (
            np.pad(array, ((0, 0), (0, added)))
            for array in (self.history, self.totals, self.arrays.unsent)
        )
        if self.own:
            self.own.widen(added)
        self._refit(unsent)

    def shared_releases(self, circle: int) -> LinearReleases:
        """The sums that the sites of one circle have received."""
        variance = 0.0
        if self.stream and self.setup.privacy:
            variance = self.contributors[circle] * self.stream.variance(self.received)
            if self.past:
                variance += self._calibrated(self.setup.privacy, past=True).variance(1)
        return unpack(self.totals[circle], self.shape, math.sqrt(variance))

    def _refit(self, unsent: np.ndarray) -> None:
        circles, own = range(len(self.totals)), self.own
        views = [self.start_policy(self.shared_releases(circle), circle) for circle in circles]
        views += map(Voting, own.weigh() if own else ())
        state = type(views[0])(*map(np.array, zip(*views, strict=True)))
        self.arrays = LinearArrays(
            own.places() if own else self.setup.topology.circle_of, state, unsent
        )

    def _released(self) -> list[np.ndarray]:
        return [self.totals, self.contributors]

    def _fixed(self) -> dict[str, np.ndarray]:
        return {"history": self.history, "totals": self.totals, "contributors": self.contributors}

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes. The history of the noise is as secret as the raw sums."""
        counters = [self.seed, self.seen, self.closed, self.received, self.past, self.shape.models]
        return super().state() | {"counters": np.array(counters)}

    def _take(self, state: dict[str, np.ndarray]) -> None:
        counters = state["counters"].tolist()
        self.seed, self.seen, self.closed, self.received, self.past, models = counters
        self.shape = ModelShape(models, self.shape.dim)
        self.history, self.totals, self.contributors = (state[name] for name in self._fixed())
