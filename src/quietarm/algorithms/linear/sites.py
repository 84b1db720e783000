"""The linear policy at the sites of a federation."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.weighing import Weighing
from quietarm.algorithms.linear.learner import ToeplitzLearner
from quietarm.algorithms.linear.sums import UNIT, unpack
from quietarm.policies.contextual.departure import SharedModel, departure
from quietarm.policies.contextual.ridge import fit, likelihood
from quietarm.policies.contextual.votes import VOTERS
from quietarm.releases.linear import LinearReleases

# A site is looked at closely only if its residuals are this many standard deviations out.
_SCREEN = 2.0


class LinearSites(Weighing, ToeplitzLearner):
    """Each site keeps a running total of its own releases, and the mean of their weights."""

    def _start_own(self, setup: Setup) -> None:
        sites, size = setup.topology.sites, setup.size * setup.weighs
        self.own_totals = np.zeros((sites, size), np.int64)
        self.own_history = np.zeros((0, sites * size), np.int64)
        self.own_weights = np.ones(sites)

    def _own_noise(self) -> Any:
        assert self.toeplitz
        self.own_history = replace(self.toeplitz, shares=1).extend(self.own_history, self.noise)
        return self.own_history[-1].reshape(self.own_totals.shape)

    def _restart_noise(self) -> None:
        super()._restart_noise()
        self.own_history = self.own_history[:0].copy()

    def _add_own(self, released: np.ndarray, weights: np.ndarray) -> None:
        self.own_totals = self.own_totals + released
        # Later batches are larger, so they count for more.
        self.own_weights = self.own_weights + (weights - self.own_weights) * 2 / (self.closed + 1)

    def _own_state(self) -> dict[str, np.ndarray]:
        names = ("own_totals", "own_history", "own_weights")
        return {name: getattr(self, name) for name in names}

    def _restore_own(self, state: dict[str, np.ndarray]) -> None:
        vars(self).update({name: state[name] for name in self._own_state()})

    def add_models(self, count: int) -> None:
        """Make room for more arms."""
        added = ((0, 0), (0, count * self.size // self.shape.models * self.setup.weighs))
        self.own_totals, self.own_history = (
            np.pad(each, added) for each in (self.own_totals, self.own_history)
        )
        super().add_models(count)

    def releases(self, site: int) -> LinearReleases:
        """The sums that describe a site: its own, if it is unlike the rest."""
        return self._own(site) if self.unlike(site) else super().releases(site)

    def _own(self, site: int) -> LinearReleases:
        weight = self.own_weights[site]
        return unpack(self.own_totals[site] / weight, self.shape, self._own_deviation() / weight)

    def _own_deviation(self) -> float:
        full = self.toeplitz and replace(self.toeplitz, shares=1)
        return math.sqrt(full.variance(self.closed)) if full else 0.0

    def _refit(self, unsent: np.ndarray) -> None:
        ToeplitzLearner._refit(self, unsent)
        setup, self.departures = self.setup, {}
        if not (setup.weighs and self.closed and self.received):
            return
        level = self.shape.dim - 1 if setup.layout_or_plain.constant else None
        for circle in range(len(self.totals)):
            releases = self._releases(circle)
            fitted = fit(releases)
            root = fitted.root(np.full(self.shape, 1 / self.shape.dim))
            shared = SharedModel(fitted.mean, root @ root, level)
            sites = np.flatnonzero(setup.topology.circle_of == circle)
            for site in self._screened(sites, shared, releases):
                precision, pull = likelihood(self._own(site), shared.mean)
                if own := departure(shared, precision, pull):
                    self.departures[site] = own
        if self.departures:
            state = self.arrays.policy
            voters = np.concatenate([state.voters, list(map(self._voters, self.departures))])
            self.arrays = self.arrays._replace(
                circle_of=self._places(), policy=state._replace(voters=voters)
            )

    def _screened(
        self, sites: np.ndarray, shared: SharedModel, all_sites: LinearReleases
    ) -> list[int]:
        """The sites that the shared model fits badly, or that hold much of its data."""
        weights = self.own_weights[sites]
        gram, moment, _ = unpack(self.own_totals[sites] / weights[:, None], self.shape, 0.0)
        errors = moment - (gram @ shared.mean[..., None])[..., 0]
        traces = np.einsum("smii->sm", gram)
        noise = (self._own_deviation() / UNIT / weights[:, None]) ** 2
        variance = np.maximum(traces, 0) / self.shape.dim + 1e-9
        variance += noise * (1 + (shared.mean**2).sum(axis=1) / 2)
        scores, contrasts = errors / np.sqrt(variance)[..., None], shared.contrasts
        along = (scores * contrasts).sum(axis=(1, 2)) / (np.linalg.norm(contrasts) + 1e-300)
        overall = ((scores**2).sum(axis=(1, 2)) - contrasts.size) / math.sqrt(2 * contrasts.size)
        large = traces.sum(axis=1) > 0.4 * np.einsum("mii->", all_sites.gram)
        return sites[(np.maximum(np.abs(along), overall) > _SCREEN) | large].tolist()

    def _voters(self, site: int) -> np.ndarray:
        mean, joint, own, *_ = self.departures[site]
        generator = np.random.default_rng([self.seed, self.received, site, 1])
        offsets = joint @ generator.standard_normal((2, VOTERS // 2))
        offsets += own @ generator.standard_normal((*self.shape, VOTERS // 2))
        offsets *= self._policy_options()["exploration"]
        return (
            mean[:, :, None]
            + self._trials(site, VOTERS)
            + np.concatenate([offsets, -offsets], axis=2)
        )
