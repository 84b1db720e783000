"""The default policy at the sites of a federation."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.weighing import Weighing
from quietarm.algorithms.logistic.learner import AFTER_CHANGE, LogisticLearner
from quietarm.algorithms.logistic.policy.evidence import WeightEvidence
from quietarm.algorithms.logistic.policy.fitting import LogisticFit, evidence_of
from quietarm.algorithms.logistic.policy.frames import first_frame
from quietarm.algorithms.logistic.policy.pooling import linearised
from quietarm.algorithms.logistic.releases import CLOSED, UNIT, Batches, MomentReleases
from quietarm.policies.contextual.departure import SharedModel, departure

# Between these ratios of a site's whole signal to the noise, an early check begins to pay.
_AUDIBLE = 15, 40
# Below this ratio so far, its evidence says nothing.
_FAINT = 0.5
_GROWTH = 1.4


class LogisticSites(Weighing, LogisticLearner):
    """Each site keeps its own releases as batches, scaled back to the size of its sums."""

    _usual_shares = 0.7, 0.08
    _checked_at = 0

    @property
    def _eagerness(self) -> float:
        """A check is also worth nothing if noise would drown a site's rewards until it is late."""
        audible = np.interp(self._signal(self._people), _AUDIBLE, (0, 1))
        return super()._eagerness * float(audible)

    def _signal(self, people: float) -> float:
        """The variance of so many people's rewards, over the noise in all of a site's sums."""
        if not self.stream:
            return math.inf
        rate, (models, cells, dim, *_) = self.fits[0].evidence[0].rate, self.blocks
        noise = self.stream.mechanism.scale / UNIT * models * math.sqrt(cells + dim)
        return people * rate * (1 - rate) / noise

    def _start_own(self, setup: Setup) -> None:
        sites, size = setup.topology.sites, setup.size
        self.own_batches = [Batches.empty(size)] * sites
        self.own_frames = first_frame(setup.layout_or_plain)[None]
        self.own_owed, self.own_weights = np.zeros((sites, size), np.int64), np.ones(sites)

    def _own_noise(self) -> Any:
        assert self.stream
        full = replace(self.stream, shares=1)
        noise, self.own_owed = full.draw(self.own_owed, self.carried, self.noise)
        return noise

    def _restart_noise(self) -> None:
        super()._restart_noise()
        self.own_owed = np.zeros_like(self.own_owed)

    def _add_own(self, released: np.ndarray, weights: np.ndarray) -> None:
        if not np.array_equal(self.frames[-1], self.own_frames[-1]):
            self.own_frames = np.concatenate([self.own_frames, self.frames[-1:]])
        full = self.stream and replace(self.stream, shares=1)
        variance, covariance = full.moments(self.carried, self.carried_before) if full else (0, 0)
        place = self.closed, self.seen, len(self.own_frames) - 1
        for site, (now, before) in enumerate(zip(weights, self.own_weights, strict=True)):
            sums = np.rint(released[site] / now).astype(np.int64)
            noise = variance / now**2, covariance / (now * before)
            self.own_batches[site] = self.own_batches[site].add(sums, *place, noise)
        self.own_weights = weights

    def _own_state(self) -> dict[str, np.ndarray]:
        state = {name: getattr(self, name) for name in ("own_frames", "own_owed", "own_weights")}
        for site, batches in enumerate(self.own_batches):
            state |= {f"own_sums {site}": batches.sums, f"own_facts {site}": batches.facts}
        return state

    def _restore_own(self, state: dict[str, np.ndarray]) -> None:
        self.own_frames, self.own_owed = state["own_frames"], state["own_owed"]
        self.own_weights = state["own_weights"]
        self.own_batches = [
            Batches(state[f"own_sums {site}"], state[f"own_facts {site}"])
            for site in range(len(self.own_batches))
        ]

    def add_models(self, count: int) -> None:
        """Make room for more arms."""
        added = self.blocks._replace(models=count).size
        self.own_batches = [batches.widened(added) for batches in self.own_batches]
        self.own_owed = np.pad(self.own_owed, ((0, 0), (0, added)))
        super().add_models(count)

    def releases(self, site: int) -> MomentReleases:
        """The batches that describe a site: its own, if it is unlike the rest."""
        return self._own(site) if self.unlike(site) else super().releases(site)

    def _own(self, site: int) -> MomentReleases:
        """A site's own batches, of which it believes as much as of the shared ones."""
        batches = self.own_batches[site]
        closed = batches.facts[:, CLOSED]
        belief = np.where(closed <= max(self.changes, default=-1), AFTER_CHANGE, 1.0)
        if self.setup.half_life:
            belief *= 0.5 ** np.minimum((closed[-1] - closed) / self.setup.half_life, 50)
        return self._reading(batches.discounted(belief))._replace(frames=self.own_frames)

    def fit_of(self, site: int) -> LogisticFit:
        """What a site believes."""
        fitted = super().fit_of(site)
        if not (own := self.departures.get(site)):
            return fitted
        reward, *others = fitted.posteriors
        reward = reward._replace(mean=own.mean, shared=own.joint, own=own.own)
        return fitted._replace(posteriors=(reward, *others))

    def _refit(self, unsent: np.ndarray) -> None:
        departed, self.departures = self.departures, {}
        LogisticLearner._refit(self, unsent)
        if not (self.setup.weighs and self.closed and self.received):
            return
        for site in self._to_check(departed):
            fitted = self.fits[self.setup.topology.circle_of[site]]
            mean, joint, own, _ = fitted.posteriors[0]
            evidence = evidence_of(self._own(site), fitted.basis, wary=True)
            precision, pull = linearised(evidence, _levelled(mean, evidence, fitted), 0 * mean[0])
            pull -= (precision @ mean[..., None])[..., 0]
            if found := departure(
                SharedModel(mean, joint @ joint.mT + own @ own.mT, 0), precision, pull
            ):
                self.departures[site] = found
        if self.departures:
            voters = [*self.arrays.voters, *map(self._voters, self.departures)]
            self.arrays = self.arrays._replace(circle_of=self._places(), voters=np.array(voters))
            self._reprice(self.departures)

    def _to_check(self, departed: Iterable[int]) -> list[int]:
        """The sites whose evidence is worth reading, which takes far longer than their decisions.

        Late in a campaign, many sites in one process are all read only as their data grows.
        """
        stale = not self._checked_at <= self.seen < _GROWTH * self._checked_at
        if not (self.setup.remote or stale or self._eagerness):
            return list(departed)
        self._checked_at, blocks = self.seen, self.blocks
        sums = np.array([batches.sums.sum(axis=0) for batches in self.own_batches])
        gram, _ = blocks.split(sums.reshape(len(sums), -1, blocks.block_size), 0)
        people = np.maximum(gram[..., 0, 0].sum(axis=1), 1)
        return [site for site, count in enumerate(people) if self._signal(count) > _FAINT]

    def _voters(self, site: int) -> np.ndarray:
        generator = np.random.default_rng([self.seed, self.received, site, 1])
        fitted = self.fit_of(site)
        voters = self.setup.record.start(fitted, generator, **self._policy_options()).weights
        offsets = fitted.basis.T @ self._trials(site, voters.shape[-1])
        voters[: len(offsets), [-1, *self.layout.columns]] += offsets
        return np.asarray(voters)


def _levelled(mean: np.ndarray, own: WeightEvidence, fitted: LogisticFit) -> np.ndarray:
    """The shared weights at a site's own mean reward, if the logistic curve is flatter there.

    Otherwise a site whose rewards are rarer would seem to have weaker contrasts.
    """
    here, there = (math.log(rate / (1 - rate)) for rate in (own.rate, fitted.evidence[0].rate))
    return mean + np.eye(mean.shape[1])[0] * (here - there) * (abs(here) > abs(there))
