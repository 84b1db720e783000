"""The logistic algorithm's own evidence at the sites of a federation."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from quietarm.algorithms.contextual.own_evidence import OwnEvidence
from quietarm.algorithms.logistic.policy.drift import AFTER_CHANGE
from quietarm.algorithms.logistic.policy.evidence import WeightEvidence
from quietarm.algorithms.logistic.policy.fitting import LogisticFit, evidence_of
from quietarm.algorithms.logistic.policy.pooling import linearised
from quietarm.algorithms.logistic.releases import CLOSED, UNIT, Batches, MomentReleases
from quietarm.policies.contextual.departure import SharedModel, departure

if TYPE_CHECKING:
    from quietarm.algorithms.logistic.learner import LogisticLearner

# Between these ratios of a site's whole signal to the noise, an early check begins to pay.
_USEFUL_SIGNAL = 15, 40
# Below this ratio so far, its evidence says nothing.
_LEAST_SIGNAL = 0.5
_GROWTH = 1.4


class OwnBatches(OwnEvidence):
    """Each site keeps its own releases as batches, scaled back to the size of its sums."""

    learner: "LogisticLearner"
    usual_shares = 0.7, 0.08

    def __init__(self, learner: "LogisticLearner") -> None:
        super().__init__(learner)
        sites, size = len(self.weights), learner.setup.size
        self._batches, self._frames = [Batches.empty(size)] * sites, learner.frames
        self._owed, self._checked_at = np.zeros((sites, size), np.int64), 0

    def _worth_checking(self) -> float:
        """A check is also worth nothing if noise would hide a site's rewards until it is late."""
        useful = np.interp(self._signal(self._people()), _USEFUL_SIGNAL, (0, 1))
        return super()._worth_checking() * float(useful)

    def _signal(self, people: float) -> float:
        """The variance of so many people's rewards, over the noise in all of a site's sums."""
        if not (learner := self.learner).stream:
            return math.inf
        rate, (models, cells, dim, *_) = learner.fits[0].evidence[0].rate, learner.blocks
        noise = learner.stream.mechanism.scale / UNIT * models * math.sqrt(cells + dim)
        return people * rate * (1 - rate) / noise

    def draw_noise(self) -> np.ndarray:
        full = replace(self.learner.stream, shares=1)
        noise, self._owed = full.draw(self._owed, self.learner.carried, self.learner.noise)
        return noise

    def restart_noise(self) -> None:
        self._owed = np.zeros_like(self._owed)

    def add(self, released: np.ndarray, weights: np.ndarray) -> None:
        learner = self.learner
        if not np.array_equal(learner.frames[-1], self._frames[-1]):
            self._frames = np.concatenate([self._frames, learner.frames[-1:]])
        full, steps = learner.stream and replace(learner.stream, shares=1), learner.carried_before
        variance, covariance = full.moments(learner.carried, steps) if full else (0, 0)
        place = learner.closed, learner.seen, len(self._frames) - 1
        for site, (now, before) in enumerate(zip(weights, self.weights, strict=True)):
            sums = np.rint(released[site] / now).astype(np.int64)
            noise = variance / now**2, covariance / (now * before)
            self._batches[site] = self._batches[site].add(sums, *place, noise)
        self.weights = weights

    def widen(self, sums: int) -> None:
        self._batches = [batches.widened(sums) for batches in self._batches]
        self._owed = np.pad(self._owed, ((0, 0), (0, sums)))

    def state(self) -> dict[str, np.ndarray]:
        state = {"own_frames": self._frames, "own_owed": self._owed, "own_weights": self.weights}
        for site, batches in enumerate(self._batches):
            state |= {f"own_sums {site}": batches.sums, f"own_facts {site}": batches.facts}
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._frames, self._owed, self.weights, *rest = (state[name] for name in self.state())
        self._batches = list(map(Batches, rest[::2], rest[1::2]))

    def releases(self, site: int) -> MomentReleases:
        """A site's own batches, of which it believes as much as of the shared ones."""
        learner, batches = self.learner, self._batches[site]
        closed = batches.facts[:, CLOSED]
        belief = np.where(closed <= max(learner.changes, default=-1), AFTER_CHANGE, 1.0)
        if half_life := learner.setup.half_life:
            belief *= 0.5 ** np.minimum((closed[-1] - closed) / half_life, 50)
        own = batches.discounted(belief)
        return learner.shared_releases(0)._replace(batches=own, frames=self._frames)

    def weigh(self) -> list[np.ndarray]:
        learner, departed, self.departures = self.learner, self.departures, {}
        for site in self._to_check(departed) if learner.closed and learner.received else ():
            fitted = learner.fit_of(site)
            mean, joint, own, _ = fitted.posteriors[0]
            evidence = evidence_of(self.releases(site), fitted.basis)
            precision, pull = linearised(evidence, _levelled(mean, evidence, fitted), 0 * mean[0])
            pull -= (precision @ mean[..., None])[..., 0]
            shared = SharedModel(mean, joint @ joint.mT + own @ own.mT, 0)
            if found := departure(shared, precision, pull):
                self.departures[site] = found
        return [self._voters(site) for site in self.departures]

    def _to_check(self, departed: Iterable[int]) -> list[int]:
        """The sites whose evidence is worth reading, which takes far longer than their decisions.

        Late in a campaign, many sites in one process are all read only as their data grows.
        """
        learner = self.learner
        stale = not self._checked_at <= learner.seen < _GROWTH * self._checked_at
        if not (learner.setup.remote or stale or self._worth_checking()):
            return list(departed)
        self._checked_at, blocks = learner.seen, learner.blocks
        sums = np.array([batches.sums.sum(axis=0) for batches in self._batches])
        gram, _ = blocks.split(sums.reshape(len(sums), -1, blocks.block_size), 0)
        people = np.maximum(gram[..., 0, 0].sum(axis=1), 1)
        return [site for site, count in enumerate(people) if self._signal(count) > _LEAST_SIGNAL]

    def _voters(self, site: int) -> np.ndarray:
        fitted = self.learner.fit_of(site)
        voters = self.learner.start_policy(fitted, site, 1).weights
        offsets = fitted.basis.T @ self._trials(site, voters.shape[-1])
        voters[: len(offsets), [-1, *self.learner.layout.columns]] += offsets
        return np.asarray(voters)


def _levelled(mean: np.ndarray, own: WeightEvidence, fitted: LogisticFit) -> np.ndarray:
    """The shared weights at a site's own mean reward, if the logistic curve is flatter there.

    Otherwise a site whose rewards are rarer would seem to have weaker contrasts.
    """
    here, there = (math.log(rate / (1 - rate)) for rate in (own.rate, fitted.evidence[0].rate))
    return mean + np.eye(mean.shape[1])[0] * (here - there) * (abs(here) > abs(there))
