"""What bandits hand back. `Client` returns the same types, so nothing here imports Numba."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from quietarm._values import Arm


class SetDecision(NamedTuple):
    """The arms to play, and the id to give with their feedback."""

    id: int
    arms: tuple[Arm, ...]


class Decision(NamedTuple):
    """`arm` is an arm's name, or a row of `actions`. It was drawn with exactly `probability`."""

    id: int
    arm: Any
    probability: float


class Decisions(NamedTuple):
    """A batch of contextual decisions, as arrays."""

    ids: np.ndarray
    arms: np.ndarray
    probabilities: np.ndarray


class Interval(NamedTuple):
    """An estimate with a 95% interval. Before any release the value is None."""

    value: float | None
    low: float
    high: float

    def guess(self) -> float:
        """The value, or the middle of the range if there is none."""
        return (self.low + self.high) / 2 if self.value is None else self.value

    def __format__(self, style: str) -> str:
        if not style:
            return repr(self)
        if self.value is None:
            return "not known yet"
        return f"{self.value:{style}} ({self.low:{style}} to {self.high:{style}})"


@dataclass(frozen=True)
class ArmEstimate:
    """An arm's mean reward and cost, from the `observations` that have been released."""

    reward: Interval
    cost: Interval
    observations: int
    pulls: int
    paused: bool


@dataclass(frozen=True)
class WeightEstimate:
    """How the reward changes with one unit of a feature, with an approximate 95% interval."""

    arm: Arm | None
    feature: str
    weight: float
    low: float
    high: float


@dataclass(frozen=True)
class BudgetedProgress:
    """Public facts. `estimated_spend` comes from releases and can be far out early on."""

    decisions: int
    open: int
    budget: float
    estimated_spend: float
    horizon: int | None
    stopped: bool
    releases: int


@dataclass(frozen=True)
class ContextualProgress:
    """Public facts. `next_release` is a number of closed decisions, over all sites in process."""

    decisions: int
    closed: int
    horizon: int | None
    releases: int
    next_release: int | None
    paused: tuple[Arm, ...]


@dataclass(frozen=True)
class SiteProgress(ContextualProgress):
    """A bandit's progress, with the latest sync that is due and the latest that is learnt."""

    sync_due: int
    sync_learnt: int
    unreachable: int


@dataclass(frozen=True)
class BudgetedOperatorView:
    """Exact figures, which are not private. `spent` is the cost of the `settled` decisions."""

    decisions: int
    settled: int
    spent: float
    reserved: float
    budget: float


@dataclass(frozen=True)
class ContextualOperatorView:
    """Exact counts, which are not private: `settled` shows answers before their deadline."""

    decisions: int
    settled: int
    open: int
