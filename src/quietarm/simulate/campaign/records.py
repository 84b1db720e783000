"""The rows from which a campaign's people are drawn, and on which its policy is judged."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from quietarm.constraints import Constraint
from quietarm.simulate.budgeted.optimum import Sets

_ROWS_A_PERIOD = 1000
_FEWEST_ROWS = 20
_RANDOM_SETS = 4000
_MOST_LEVELS = 6


@dataclass(frozen=True, kw_only=True, eq=False)
class Records:
    """A row is a person. If `in_order`, the rows follow time, and so does the campaign.

    In a randomised trial, `given` is each row's arm, `rewards` and `costs` are that arm's, and
    `weights` are one over its chance. Otherwise they have a column for each arm, and with
    `chances` a reward is 1 with that chance. With `rates`, a cost is its arm's rate × the reward.
    """

    constraint: Constraint
    rewards: np.ndarray
    costs: np.ndarray | None = None
    rates: np.ndarray | None = None
    given: np.ndarray | None = None
    weights: np.ndarray | None = None
    chances: bool = False
    control: np.ndarray | None = None  # 1 at the control's arms
    features: dict[str, np.ndarray] = field(default_factory=dict)
    encoded: np.ndarray | None = None  # the features as numbers
    predicted: np.ndarray | None = None  # (rows, arms)
    origin: np.ndarray | None = None  # each row's site
    in_order: bool = False

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def arms(self) -> tuple[Any, ...]:
        """The arms' names."""
        return self.constraint.arms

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

    @cached_property
    def moments(self) -> np.ndarray:
        """Each arm's mean reward, mean cost and mean squared reward, as (periods, 3, arms)."""
        rows, costs = np.arange(len(self)), self.costs
        squares = self.rewards if self.chances else self.rewards**2
        values = np.array([self.rewards, 0 * self.rewards if costs is None else costs, squares])
        moments = np.empty((self.periods, 3, len(self.arms)))
        for period, found in enumerate(moments):
            own = rows[self.period_of(rows) == period]
            if self.given is None:
                found[:] = values[:, own].mean(axis=1)
                continue
            for arm in range(len(self.arms)):
                chosen = self.with_arm(arm, own, rows)
                found[:, arm] = np.average(values[:, chosen], 1, self.weight_of(chosen))
        return moments

    @cached_property
    def random_shares(self) -> np.ndarray:
        """The chance that a set chosen at random holds each arm."""
        if self.constraint.max_size == 1:
            return np.full(len(self.arms), 1 / len(self.arms))
        sets = Sets(self.constraint, self.moments[0, :2])
        draws = np.random.default_rng(0).random((_RANDOM_SETS, len(self.arms)))
        return np.mean([sets.heaviest(weights) for weights in draws], axis=0)

    @cached_property
    def groups(self) -> dict[str, tuple[list[str], np.ndarray]]:
        """For each feature, the names of a few groups of people, and each row's group."""
        return {
            name: _grouped(values) for name, values in self.features.items() if values.ndim == 1
        }


def _grouped(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Thirds of a range, or the commonest values. The last group holds the rest."""
    numeric = values.dtype.kind == "f"
    known = ~np.isnan(values) if numeric else values != None  # noqa: E711
    levels, codes, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if numeric and len(levels) > _MOST_LEVELS:
        edges = np.unique(np.quantile(values[known], [1 / 3, 2 / 3], method="nearest"))
        codes = edges.searchsorted(values[known])
        names = [f"up to {edges[0]:.3g}", f"{edges[0]:.3g} to {edges[-1]:.3g}"][: len(edges)]
        names.append(f"over {edges[-1]:.3g}")
    else:
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        places = np.full(len(levels), len(common))
        places[common] = range(len(common))
        codes, names = places[codes], [f"{x:g}" if numeric else str(x) for x in levels[common]]
    groups = np.full(len(values), len(names))
    groups[known] = codes
    return [*names, "other"], groups
