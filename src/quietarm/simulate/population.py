"""The people whom a simulated campaign meets."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from quietarm.constraints import Constraint, Uniform
from quietarm.simulate.budgeted.optimum import Sets
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.budgeted.worlds import world_variances
from quietarm.simulate.contextual.problems import Sphere

MOST_CELLS = 30_000_000  # rows × arms, where a live bandit plays
_ROWS_A_PERIOD = 1000
_FEWEST_ROWS = 20
_RANDOM_SETS = 4000
_SPHERE_PEOPLE = 8192
_MOST_LEVELS = 6


@dataclass(frozen=True, kw_only=True, eq=False)
class Population:
    """What any people have: arms that they may get, and what those earn and cost on average."""

    constraint: Constraint
    control: np.ndarray | None = None  # 1 at the control's arms
    rates: np.ndarray | None = None  # if given, a cost is its arm's rate × the reward

    @property
    def arms(self) -> tuple[Any, ...]:
        """The arms' names."""
        return self.constraint.arms

    @property
    def periods(self) -> int:
        """The equal stretches of the campaign, within each of which people are alike."""
        return 1

    @cached_property
    def moments(self) -> np.ndarray:
        """Each arm's mean reward, mean cost and mean squared reward, as (periods, 3, arms)."""
        raise NotImplementedError

    @cached_property
    def random_shares(self) -> np.ndarray:
        """The chance that a set chosen at random holds each arm."""
        arms, size = len(self.arms), self.constraint.max_size
        if size == 1 or isinstance(self.constraint, Uniform):
            return np.full(arms, size / arms)
        sets, luck = Sets(self.constraint, np.zeros((2, arms))), np.random.default_rng(0)
        drawn = (sets.heaviest(luck.random(arms)) for _ in range(_RANDOM_SETS))
        return sum(drawn, np.zeros(arms)) / _RANDOM_SETS

    def drawn(self, seed: int) -> "Population":
        """The people of one run, where each run has a truth of its own."""
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class ArmPopulation(Population):
    """People with no features and no order, who answer an arm with a draw from its outcomes."""

    problem: Problem

    @staticmethod
    def of(problem: Problem, rates: np.ndarray | None = None) -> "ArmPopulation":
        """A problem's people, who stay the same whatever its limits."""
        shared = {"constraint": problem.constraint, "control": problem.control, "rates": rates}
        return ArmPopulation(problem=replace(problem, budget=1.0, horizon=1), **shared)  # type: ignore[arg-type]

    @cached_property
    def moments(self) -> np.ndarray:
        """Each arm's mean reward, mean cost and mean squared reward, as (1, 3, arms)."""
        rewards, costs = self.problem.means
        return np.array([[rewards, costs, world_variances(self.problem.world, 0) + rewards**2]])


@dataclass(frozen=True, kw_only=True, eq=False)
class SpherePopulation(Population):
    """People who are each offered new actions. An arm is only a place in that offer."""

    sphere: Sphere

    @cached_property
    def moments(self) -> np.ndarray:
        """Every place earns ±1 with a mean of 0, and costs nothing."""
        return np.tile([[0.0], [0.0], [1.0]], (1, 1, len(self.arms)))

    def sample(self, seed: int) -> "RowPopulation":
        """Some of one run's people."""
        world, cells = self.sphere.world(seed), len(self.arms) * self.sphere.dim
        shape = max(min(_SPHERE_PEOPLE, MOST_CELLS // cells), 2), len(self.arms)
        offered = np.random.default_rng([seed, 2]).integers(len(world.rows), size=shape)
        return RowPopulation(
            constraint=self.constraint,
            rewards=world.means[offered, 0],
            ends=(-1.0, 1.0),
            actions=world.rows[offered],
            origin=np.zeros(len(offered), int),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class RowPopulation(Population):
    """A row is a person. If `in_order`, the rows follow time, and so does the campaign.

    In a randomised trial, `given` is each row's arm, `rewards` and `costs` are that arm's, and
    `weights` are one over its chance. Otherwise they have a column for each arm. With `ends`,
    `rewards` are the means of rewards that are one end or the other.
    """

    rewards: np.ndarray
    costs: np.ndarray | None = None
    metrics: np.ndarray | None = None  # (rows, metrics), in a trial
    given: np.ndarray | None = None
    weights: np.ndarray | None = None
    ends: tuple[float, float] | None = None
    features: dict[str, np.ndarray] = field(default_factory=dict)
    encoded: np.ndarray | None = None  # the features as numbers
    actions: np.ndarray | None = None  # (rows, arms, dim), in place of the features
    predicted: np.ndarray | None = None  # (rows, arms)
    origin: np.ndarray | None = None  # each row's site
    visitors: np.ndarray | None = None  # the people that a row of each site stands for
    in_order: bool = False

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def origins(self) -> int:
        """The number of sites that have rows of their own."""
        return 1 if self.origin is None else int(self.origin.max()) + 1

    @property
    def periods(self) -> int:
        """The stretches of time, each with as many rows, within which order is ignored."""
        most = max(len(self) // (_ROWS_A_PERIOD * self.origins), 2) if self.in_order else 1
        return max(count for count in (1, 2, 4, 5, 10, 20) if count <= min(most, len(self)))

    def period_of(self, rows: np.ndarray) -> np.ndarray:
        """These rows' periods."""
        return rows * self.periods // len(self)

    def weight_of(self, rows: np.ndarray) -> np.ndarray:
        """These rows' weights."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def with_arm(self, arm: int, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Those of `rows` that got an arm or, if they are few, the `others` nearest in time."""
        assert self.given is not None
        if len(own := rows[self.given[rows] == arm]) >= _FEWEST_ROWS:
            return own
        others = others[self.given[others] == arm]
        others = others if len(others) else np.flatnonzero(self.given == arm)
        distance = np.abs(others - np.median(rows)) - len(self) * np.isin(others, own)
        return others[np.argsort(distance, kind="stable")[:_FEWEST_ROWS]]

    def inputs(self, rows: np.ndarray) -> dict[str, Any]:
        """What a contextual bandit is told about these rows. It is empty without features."""
        inputs = {
            "contexts": {name: values[rows] for name, values in self.features.items()} or None,
            "actions": None if self.actions is None else self.actions[rows],
            "predicted": None if self.predicted is None else self.predicted[rows],
        }
        return {key: value for key, value in inputs.items() if value is not None}

    @cached_property
    def moments(self) -> np.ndarray:
        """Each arm's mean reward, mean cost and mean squared reward, as (periods, 3, arms)."""
        rows, rewards, weights = np.arange(len(self)), self.rewards, np.ones(len(self))
        if self.visitors is not None:
            weights = self.visitors[self.origin] + 1e-12  # a period may hold only idle sites
        squares = rewards**2 if self.ends is None else sum(self.ends) * rewards - np.prod(self.ends)
        values = np.array([rewards, 0 * rewards if self.costs is None else self.costs, squares])
        moments = np.empty((self.periods, 3, len(self.arms)))
        for period, found in enumerate(moments):
            own = rows[self.period_of(rows) == period]
            if self.given is None:
                found[:] = np.average(values[:, own], 1, weights[own])
                continue
            for arm in range(len(self.arms)):
                got = self.with_arm(arm, own, rows)
                found[:, arm] = np.average(values[:, got], 1, weights[got] * self.weight_of(got))
        return moments

    @cached_property
    def groups(self) -> dict[str, tuple[list[str], np.ndarray]]:
        """For each feature, the names of a few groups of people, and each row's group."""
        return {
            name: _grouped(values) for name, values in self.features.items() if values.ndim == 1
        }


def _written(value: float, digits: int = 10) -> str:
    """A number to so many figures, as a year is written: with no exponent and no separator."""
    return f"{float(f'{value:.{digits}g}'):.15g}"


def _grouped(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Thirds of a range, or the commonest values. The last group holds the rest."""
    numeric = values.dtype.kind == "f"
    known = ~np.isnan(values) if numeric else values != None  # noqa: E711
    levels, codes, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if numeric and len(levels) > _MOST_LEVELS:
        edges = np.unique(np.quantile(values[known], [1 / 3, 2 / 3], method="nearest"))
        codes = edges.searchsorted(values[known])
        low, high = edges[[0, -1]].tolist()
        narrow = max(abs(low), abs(high)) / (high - low) if high > low else 1000
        digits = 3 + int(math.log10(max(narrow, 1)))  # so that the edges differ in about three
        first, last = _written(low, digits), _written(high, digits)
        names = [*[f"up to {first}", f"{first} to {last}"][: len(edges)], f"over {last}"]
    else:
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        places = np.full(len(levels), len(common))
        places[common] = range(len(common))
        codes, names = places[codes], [_written(x) if numeric else str(x) for x in levels[common]]
    groups = np.full(len(values), len(names))
    groups[known] = codes
    return [*names, "other"], groups
