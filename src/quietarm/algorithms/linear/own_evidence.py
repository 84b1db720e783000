"""The linear algorithm's own evidence at the sites of a federation."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from quietarm.algorithms.contextual.own_evidence import OwnEvidence
from quietarm.algorithms.linear.sums import UNIT, unpack
from quietarm.policies.contextual.departure import SharedModel, departure
from quietarm.policies.contextual.ridge import fit, likelihood
from quietarm.policies.contextual.votes import VOTERS
from quietarm.releases.linear import LinearReleases

if TYPE_CHECKING:
    from quietarm.algorithms.linear.learner import ToeplitzLearner

# A site is looked at closely only if its residuals are this many standard deviations out.
_SCREEN = 2.0


class OwnTotals(OwnEvidence):
    """Each site keeps a running total of its own releases, and the mean of their weights."""

    learner: "ToeplitzLearner"

    def __init__(self, learner: "ToeplitzLearner") -> None:
        super().__init__(learner)
        self._totals = np.zeros((len(self.weights), learner.setup.size), np.int64)
        self._history = np.zeros((0, self._totals.size), np.int64)

    def draw_noise(self) -> np.ndarray:
        full = replace(self.learner.stream, shares=1)
        self._history = full.extend(self._history, self.learner.noise)
        return self._history[-1].reshape(self._totals.shape)

    def restart_noise(self) -> None:
        self._history = self._history[:0].copy()

    def add(self, released: np.ndarray, weights: np.ndarray) -> None:
        self._totals = self._totals + released
        # Later batches are larger, so they count for more.
        self.weights = self.weights + (weights - self.weights) * 2 / (self.learner.closed + 1)

    def widen(self, sums: int) -> None:
        self._totals, self._history = (
            np.pad(each, ((0, 0), (0, sums))) for each in (self._totals, self._history)
        )

    def state(self) -> dict[str, np.ndarray]:
        return {
            "own_totals": self._totals,
            "own_history": self._history,
            "own_weights": self.weights,
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._totals, self._history, self.weights = (state[name] for name in self.state())

    def releases(self, site: int) -> LinearReleases:
        weight = self.weights[site]
        return unpack(self._totals[site] / weight, self.learner.shape, self._deviation() / weight)

    def _deviation(self) -> float:
        stream, closed = self.learner.stream, self.learner.closed
        return math.sqrt(replace(stream, shares=1).variance(closed)) if stream else 0.0

    def weigh(self) -> list[np.ndarray]:
        learner, setup, shape = self.learner, self.learner.setup, self.learner.shape
        self.departures = {}
        if not (learner.closed and learner.received):
            return []
        level = shape.dim - 1 if setup.layout_or_plain.constant else None
        for circle in range(len(setup.topology.circles)):
            fitted = fit(releases := learner.shared_releases(circle))
            root = fitted.root(np.full(shape, 1 / shape.dim))
            shared = SharedModel(fitted.mean, root @ root, level)
            sites = np.flatnonzero(setup.topology.circle_of == circle)
            for site in self._screened(sites, shared, releases):
                if own := departure(shared, *likelihood(self.releases(site), shared.mean)):
                    self.departures[site] = own
        return [self._voters(site) for site in self.departures]

    def _screened(
        self, sites: np.ndarray, shared: SharedModel, all_sites: LinearReleases
    ) -> list[int]:
        """The sites that the shared model fits badly, or that hold much of its data."""
        weights, shape = self.weights[sites], self.learner.shape
        gram, moment, _ = unpack(self._totals[sites] / weights[:, None], shape, 0.0)
        errors = moment - (gram @ shared.mean[..., None])[..., 0]
        traces = np.einsum("smii->sm", gram)
        noise = (self._deviation() / UNIT / weights[:, None]) ** 2
        variance = np.maximum(traces, 0) / shape.dim + 1e-9
        variance += noise * (1 + (shared.mean**2).sum(axis=1) / 2)
        scores, contrasts = errors / np.sqrt(variance)[..., None], shared.contrasts
        along = (scores * contrasts).sum(axis=(1, 2)) / (np.linalg.norm(contrasts) + 1e-300)
        overall = ((scores**2).sum(axis=(1, 2)) - contrasts.size) / math.sqrt(2 * contrasts.size)
        large = traces.sum(axis=1) > 0.4 * np.einsum("mii->", all_sites.gram)
        return sites[(np.maximum(np.abs(along), overall) > _SCREEN) | large].tolist()

    def _voters(self, site: int) -> np.ndarray:
        learner, (mean, joint, own, *_) = self.learner, self.departures[site]
        generator = np.random.default_rng([learner.seed, learner.received, site, 1])
        offsets = joint @ generator.standard_normal((2, VOTERS // 2))
        offsets += own @ generator.standard_normal((*learner.shape, VOTERS // 2))
        offsets *= learner.setup.policy_options["exploration"]
        centres = mean[:, :, None] + self._trials(site, VOTERS)
        return centres + np.concatenate([offsets, -offsets], axis=2)
