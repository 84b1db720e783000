"""Who comes to each site of one run, and how they answer a live bandit.

Rows are split: people come from one half, and the other half judges the policy.

A randomised trial shows one arm's outcome for each row. A simulated person who gets an arm answers
as a row that really got it, and for which a regression predicts much the same reward. That only
shapes what the policy learns. It is judged by doubly robust scores on the other half, which are
unbiased whatever the regression says.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quietarm.simulate.budgeted.worlds import World, draw_each
from quietarm.simulate.contextual.problems import dealt
from quietarm.simulate.population import RowPopulation
from quietarm.simulate.timeline import POINTS

_RIDGE = 10.0
_MOST_BINS, _ROWS_A_BIN = 20, 100
_PASSES = 4  # how often each judged row is looked at in a run, at least
_FEWEST_SAMPLED = 32
_TYPICAL = 512  # rows that stand for all the people


def split(population: RowPopulation, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and those to be judged on. Seeds 2k and 2k + 1 swap them.

    Each period, site and arm is halved. A site that one half would lack has its rows in both.
    """
    rows = np.arange(len(population))
    origin = 0 * rows if population.origin is None else population.origin
    strata = (population.period_of(rows) * population.origins + origin) * len(population.arms)
    strata += 0 if population.given is None else population.given
    luck, learns = (
        np.random.default_rng([seed // 2, 5]).random(len(rows)),
        np.empty(len(rows), bool),
    )
    learns[np.lexsort((luck, strata))] = rows % 2 == seed % 2
    first, second = (half | (np.bincount(origin, half) == 0)[origin] for half in (learns, ~learns))
    return rows[first], rows[second]


@dataclass(frozen=True)
class ArmRespondents:
    """People who are known by their number alone, and answer as they do in the compiled loop."""

    world: World
    seed: int

    def answers(self, people: np.ndarray, arms: np.ndarray, luck: np.ndarray) -> tuple[Any, Any]:
        """Their rewards and costs."""
        outcomes = np.empty((len(arms), 2, 1))
        draw_each(self.world, np.uint64(self.seed), people, arms, outcomes)
        return outcomes[:, 0, 0], outcomes[:, 1, 0]


class Stratum:
    """The rows of one period and site. `scores` estimate what each arm earns from a judged row.

    Other rows of `learnt_from` answer for an arm that few of the `people` got. The judged rows
    are in random order, and will be sampled `looks` times.
    """

    def __init__(
        self,
        population: RowPopulation,
        people: np.ndarray,
        judged: np.ndarray,
        learnt_from: np.ndarray,
        looks: int,
    ) -> None:
        self.population, self.people, self.judged = population, people, judged
        size = max(math.ceil(_PASSES * len(judged) / looks), _FEWEST_SAMPLED)
        self._looked, self._size = 0, min(size, len(judged))
        self.scores = population.rewards[judged]
        if population.given is not None:
            self._match(population.given, learnt_from)

    def sample(self, looks: int = 1) -> np.ndarray:
        """The places, among the judged rows, of those to look at next."""
        first, self._looked = (self._looked + 1) * self._size, self._looked + looks
        return (first + np.arange(min(looks * self._size, len(self.judged)))) % len(self.judged)

    def typical(self) -> np.ndarray:
        """Rows spread evenly over those that people come from, and others at each look."""
        stride = math.ceil(len(self.people) / _TYPICAL)
        return self._shuffled[self._looked % stride :: stride]

    @cached_property
    def _shuffled(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(self.people)

    @cached_property
    def costs(self) -> np.ndarray:
        """What each arm costs for a judged row. In a trial, it is the mean and the row's error."""
        population, judged = self.population, self.judged
        if population.costs is None or population.given is None:
            return 0 * self.scores if population.costs is None else population.costs[judged]
        given, weights = population.given[judged], population.weight_of(judged)
        costs = np.tile(population.moments[:, 1].mean(axis=0), (len(judged), 1))
        own, weights = (np.arange(len(judged)), given), weights / np.bincount(given, weights)[given]
        costs[own] += (population.costs[judged] - costs[own]) * weights * len(judged)
        return costs

    def answers(self, people: np.ndarray, arms: np.ndarray, luck: np.ndarray) -> tuple[Any, Any]:
        """The rewards and costs of some of the people, by their places among them."""
        population = self.population
        cells: tuple[np.ndarray, ...] = (self.people[people], arms)
        if population.given is not None:
            cells = (self.donors(people, arms, luck),)
        rewards = population.rewards[cells]
        costs = 0 * rewards if population.costs is None else population.costs[cells]
        if ends := population.ends:
            rewards = np.where(ends[0] + luck * (ends[1] - ends[0]) < rewards, ends[1], ends[0])
        return rewards, costs

    def donors(self, people: np.ndarray, arms: np.ndarray, luck: np.ndarray) -> np.ndarray:
        """The rows of a trial that answer for them."""
        pools = self._pools[people, arms]
        low, high = self._ends[pools], self._ends[pools + 1]
        drawn = self._edges[:-1].searchsorted(low + luck * (high - low), side="right") - 1
        return self._donors[drawn]

    def _match(self, given: np.ndarray, learnt_from: np.ndarray) -> None:
        """Score the judged rows, and find the pool of rows that answers for each person and arm."""
        population, people, judged = self.population, self.people, self.judged
        rewards, arms = population.rewards, len(population.arms)
        self.scores = scores = np.empty((len(judged), arms))
        self._pools = pools = np.empty((len(people), arms), np.int32)
        known, shared = self._known(people), self._fit(people, rewards[people])
        donors, sizes, judged_known = [], [0], self._known(judged)
        for arm in range(arms):
            own = population.with_arm(arm, people, learnt_from)
            theirs = self._known(own)
            model = shared + self._fit(own, rewards[own] - theirs @ shared)
            predicted, bins = theirs @ model, min(len(own) // _ROWS_A_BIN, _MOST_BINS)
            cuts = np.unique(np.quantile(predicted, np.arange(bins) / max(bins, 1), method="lower"))
            placed = cuts[1:].searchsorted(predicted, side="right")
            pools[:, arm] = len(sizes) - 1 + cuts[1:].searchsorted(known @ model, side="right")
            donors.append(own[np.argsort(placed, kind="stable")])
            sizes += np.bincount(placed).tolist()
            scores[:, arm] = judged_known @ model
            if (got := given[judged] == arm).any():
                weights, error = population.weight_of(judged[got]), rewards[judged[got]]
                error = error - scores[got, arm]
                scores[got, arm] += error * weights * len(judged) / weights.sum()
        self._donors = np.concatenate(donors)  # a pool after a pool
        self._edges = np.append(0, population.weight_of(self._donors).cumsum())
        self._ends = self._edges[np.cumsum(sizes)]  # of each pool, among the edges

    def _known(self, rows: np.ndarray) -> np.ndarray:
        """What is known of these rows before a choice, after a constant."""
        parts = self.population.encoded, self.population.predicted
        return np.column_stack([np.ones(len(rows)), *(p[rows] for p in parts if p is not None)])

    def _fit(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        known, weights = self._known(rows), self.population.weight_of(rows)
        weighted = known.T * (weights / weights.mean())
        ridge = np.diag([1e-9, *(_RIDGE * known[:, 1:].var(axis=0) + 1e-6)])
        return np.linalg.solve(weighted @ known + ridge, weighted @ values)


class Strata:
    """The stratum of each site at each point of one run."""

    def __init__(self, population: RowPopulation, horizons: np.ndarray, seed: int) -> None:
        self._population, self._sites, self._seed = population, len(horizons), seed
        self._halves, self._made = split(population, seed), dict[tuple[int, int], Stratum]()
        # A trial's regressions need many rows, so sites that have none of their own share them all.
        self._dealt = None
        if population.given is None and not population.in_order:
            self._dealt = [dealt(half, population.origin, horizons, seed) for half in self._halves]

    def at(self, point: int, site: int) -> Stratum:
        """The stratum that a site meets at a point."""
        population = self._population
        kinds = self._sites if self._dealt and population.origin is None else population.origins
        key = point * population.periods // POINTS, site % kinds
        if key not in self._made:
            if self._dealt:
                people, judged = (rows[slice(*spans[site])] for rows, spans in self._dealt)
            else:
                people, judged = (self._among(half, *key) for half in self._halves)
                judged = np.random.default_rng([self._seed, 6]).permutation(judged)
            looks = POINTS // population.periods * max(self._sites // kinds, 1)
            self._made[key] = Stratum(population, people, judged, self._halves[0], looks)
        return self._made[key]

    def _among(self, rows: np.ndarray, period: int, site: int) -> np.ndarray:
        """Those of a site in a period or, if it has none then, in any."""
        if (origin := self._population.origin) is not None:
            rows = rows[origin[rows] == site]
        now = self._population.period_of(rows) == period
        return rows[now] if now.any() else rows
