"""The default protocol: a public schedule, Toeplitz noise, and a policy frozen between syncs."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.federation.sharing import Sharing
from quietarm.federation.traffic import KEY, WORD
from quietarm.learners.contextual.base import ContextualLearner
from quietarm.learners.contextual.kernels import Released
from quietarm.learners.contextual.schedule import (
    EXACT_SYNCS,
    PRIVATE_SYNCS,
    next_count,
    sync_counts,
)
from quietarm.learners.contextual.setup import Setup
from quietarm.privacy.calibration import zcdp_epsilon, zcdp_rho
from quietarm.privacy.guarantee import NO_PRIVACY, Guarantee
from quietarm.privacy.linear_sums import unpack
from quietarm.privacy.noise import SLOW_DRAW, Noise, SecureNoise
from quietarm.privacy.toeplitz import calibrate
from quietarm.releases.linear import LinearReleases, Shape

COLD, WARM_APART, WARM_OVERLAPPING = range(3)


class ToeplitzLearner(ContextualLearner):
    """A sync is `close`, which gives each site's noisy vector, and then `hear` of their sums."""

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        super().__init__(setup, noise, seed)
        topology, size = setup.topology, setup.shape.size
        syncs = setup.option("syncs", PRIVATE_SYNCS if setup.privacy else EXACT_SYNCS)
        self.counts = () if setup.remote else sync_counts(setup.decisions, syncs)
        self.next_sync = next_count(self.counts, 0)
        self._batches = len(self.counts) or syncs
        self._calibrate(setup.sharing.quorum or 1)
        # How a circle's vectors are added up. A live federation puts masks on them first.
        self.add_up: Callable[[np.ndarray, int], np.ndarray] = _plain_sum
        self.closed = self.heard = 0
        self.warmth = COLD
        self.history = np.zeros((0, topology.sites * size), np.int64)
        self.totals = np.zeros((len(topology.circles), size), np.int64)
        self.contributors = np.zeros(len(topology.circles), np.int64)
        self._sends, self.guarantee = topology.sends(), self._guarantee()
        self._refit(np.zeros((topology.sites, size), np.int64))
        if setup.sharing.aggregation == "secure":
            self.traffic.count(topology.sites, KEY)
            self.traffic.count(topology.sites, KEY * topology.sites)

    def _calibrate(self, quorum: int) -> None:
        sharing, privacy = self.setup.sharing, self.setup.privacy
        sharing = replace(sharing, quorum=quorum, sites=max(sharing.sites, quorum))
        self.setup = replace(self.setup, sharing=sharing)
        self.toeplitz = privacy and calibrate(
            privacy, self._batches, shares=sharing.shares, size=self.shape.size
        )

    def set_quorum(self, quorum: int) -> None:
        """Share the noise of later batches among another number of sites.

        Their noise starts afresh. Were it smaller, and still tied to that of earlier batches, it
        would tell more about those than their calibration allows.
        """
        shares = self.setup.sharing.shares
        self._calibrate(quorum)
        self.guarantee = self._guarantee()
        if self.setup.sharing.shares != shares:
            self.history = self.history[:0].copy()

    def advance(self, records: int, asker: int = -1) -> None:
        """Count records just learnt, and sync if the schedule says so."""
        self.seen += records
        if self.seen >= self.next_sync:
            vectors, circles = self.close(), self.setup.topology.circles
            sums = np.array([self.add_up(vectors[circle], self.closed) for circle in circles])
            self.hear(self.closed, sums, np.array([len(circle) for circle in circles]))
            self.traffic.record(self.seen, self._sends, WORD * self.shape.size)
            self.next_sync = next_count(self.counts, self.seen)

    def prepare(self, records: int, *, wait: bool) -> None:
        """Draw slow noise ahead, for the syncs that this many more records would bring."""
        size = self.history.shape[1]
        if size < SLOW_DRAW or not self.toeplitz or not isinstance(self.noise, SecureNoise):
            return
        syncs = sum(self.seen < count <= self.seen + records for count in self.counts)
        padded = size + SLOW_DRAW  # a sync takes whole chunks of the stock
        if wait and (syncs or self.setup.remote):
            self.noise.stock(self.toeplitz.scale, max(syncs, 1) * padded, wait=True)
        self.noise.stock(self.toeplitz.scale, (syncs + 1) * padded, wait=False)

    def close(self) -> np.ndarray:
        """End the batch. Gives a row a site: the increment of its noisy running sums."""
        vectors = self.arrays.unsent.copy()
        if self.toeplitz:
            self.history = self.toeplitz.extend(self.history, self.noise)
            vectors += self.history[-1].reshape(vectors.shape)
        self.arrays.unsent[:] = 0
        self.closed += 1
        self.traffic.syncs = self.closed
        return vectors

    def hear(self, sync: int, sums: np.ndarray, contributors: np.ndarray | int) -> None:
        """Add each circle's sum of vectors to its releases, and draw the policy again."""
        self.totals = self.totals + sums
        self.heard = max(self.heard, sync)
        self.contributors = np.maximum(self.contributors, contributors)
        self._refit(self.arrays.unsent)

    def warm_start(self, sums: np.ndarray, *, overlap: bool) -> None:
        """Release the exact sums of past records once, with noise of their own."""
        if self.setup.privacy:
            single = calibrate(self.setup.privacy, 1)
            sums = sums + single.extend(np.zeros((0, len(sums)), np.int64), self.noise)[0]
        self.warmth = WARM_OVERLAPPING if overlap else WARM_APART
        self.guarantee = self._guarantee()
        self.hear(0, sums, 0)

    def add_models(self, count: int) -> None:
        """Make room for more arms at a lone site. Their streams begin at the next batch."""
        added = Shape(count, self.shape.dim).size
        self.shape = Shape(self.shape.models + count, self.shape.dim)
        self.history, self.totals, unsent = (
            np.pad(array, ((0, 0), (0, added)))
            for array in (self.history, self.totals, self.arrays.unsent)
        )
        self._refit(unsent)

    def releases(self, site: int) -> LinearReleases:
        """The sums that the site has heard."""
        return self._releases(self.setup.topology.circle_of[site])

    def _releases(self, circle: int) -> LinearReleases:
        variance = 0.0
        if self.toeplitz and self.setup.privacy:
            variance = self.contributors[circle] * self.toeplitz.variance(self.heard)
            if self.warmth:
                variance += calibrate(self.setup.privacy, 1).variance(1)
        return unpack(self.totals[circle], self.shape, math.sqrt(variance))

    def _refit(self, unsent: np.ndarray) -> None:
        policy = self.setup.record
        options = {name: self.setup.option(name, value) for name, value in policy.defaults.items()}
        views = [
            policy.start(
                self._releases(circle),
                np.random.default_rng([self.seed, self.heard, circle]),
                **options,
            )
            for circle in range(len(self.totals))
        ]
        state = type(views[0])(*map(np.array, zip(*views, strict=True)))
        self.arrays = Released(self.setup.topology.circle_of, state, unsent)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes. The history of the noise is as secret as the raw sums."""
        counters = [self.seed, self.seen, self.closed, self.heard, self.warmth, self.shape.models]
        # These are replaced at a sync and never changed, so a store need not look at them again.
        self.history.flags.writeable = self.totals.flags.writeable = False
        return {
            "counters": np.array(counters),
            "unsent": self.arrays.unsent,
            "history": self.history,
            "totals": self.totals,
            "contributors": self.contributors,
            "quorum": np.array([self.setup.sharing.quorum]),
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        before: tuple[Any, ...] = (
            (self.seed, self.heard, self.warmth, self.shape.models),
            self.totals,
            self.contributors,
        )
        counters = state["counters"].tolist()
        self.seed, self.seen, self.closed, self.heard, self.warmth, models = counters
        self.shape = Shape(models, self.shape.dim)
        self.history, self.totals = state["history"], state["totals"]
        self.contributors = state["contributors"]
        if "quorum" in state and (quorum := int(state["quorum"][0])) != self.setup.sharing.quorum:
            self._calibrate(quorum)
            self.guarantee = self._guarantee()
        self.next_sync, self.traffic.syncs = next_count(self.counts, self.seen), self.closed
        after: tuple[Any, ...] = (
            (self.seed, self.heard, self.warmth, self.shape.models),
            self.totals,
            self.contributors,
        )
        if all(map(np.array_equal, before, after)):
            self.arrays = self.arrays._replace(unsent=state["unsent"])
        else:
            self.guarantee = self._guarantee()
            self._refit(state["unsent"])

    def _guarantee(self) -> Guarantee:
        privacy = self.setup.privacy
        if not privacy or not self.toeplitz:
            return NO_PRIVACY
        guarantee = Guarantee(
            epsilon=privacy.epsilon,
            delta=privacy.delta,
            unit=privacy.unit,
            visits=privacy.visits,
            mechanisms=(self.toeplitz.mechanism,),
            trusted=_trusted(self.setup.sharing),
            not_covered=("what a person's own action says about their own context",),
            notes=_federation_notes(self.setup.sharing),
        )
        if self.warmth == COLD:
            return guarantee
        both = zcdp_epsilon(2 * zcdp_rho(privacy.epsilon, privacy.delta), privacy.delta)
        if self.warmth == WARM_APART:
            note = (
                "A warm start released past rows once, under the same ε and δ. They are taken to "
                f"be about other people: someone in both gets ε = {both:.3g}."
            )
            return replace(guarantee, notes=(*guarantee.notes, note))
        past = replace(calibrate(privacy, 1).mechanism, purpose="the warm start's past rows")
        return replace(guarantee, epsilon=both, mechanisms=(*guarantee.mechanisms, past))


def _plain_sum(vectors: np.ndarray, sync: int) -> np.ndarray:
    return vectors.sum(axis=0)


def _trusted(sharing: Sharing) -> str:
    if sharing.sites == 1:
        return Guarantee.trusted
    own = "a person's own site and its store"
    if sharing.aggregation == "plain":
        return f"{own}; not the other sites, and not a coordinator"
    return (
        f"{own}; and, as a sum is opened for at least {sharing.quorum} sites, "
        f"that at most {sharing.colluders} of them collude with the coordinator"
    )


def _federation_notes(sharing: Sharing) -> tuple[str, ...]:
    if sharing.sites == 1:
        return ()
    notes = ["Each site counts its own visits, so a person at several sites is covered less."]
    if sharing.aggregation == "secure":
        notes.append(f"Each site adds 1/{sharing.shares} of the noise's variance, under masks.")
    return tuple(notes)
