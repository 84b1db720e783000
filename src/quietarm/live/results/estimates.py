"""An estimate with its interval, and those of arms and of weights."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from quietarm._display import figure
from quietarm._values import Arm


class Interval(NamedTuple):
    """An estimate with a 95% interval. Until releases measure it, the value is None."""

    value: float | None
    low: float
    high: float

    @classmethod
    def of(cls, value: float, one_end: float, other_end: float) -> "Interval":
        """The interval between two ends, where a value of NaN is none."""
        ends = sorted((float(one_end), float(other_end)))
        return cls(None if math.isnan(value) else float(value), *ends)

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
    """An arm's mean reward and cost, from the `observations` that have been released.

    Attributes:
        reward: On a ladder, this is the ladder's curve and its band, which also reach the rungs
            that lie between measured ones. So is `cost`, with `cost_per_reward`.
        ladder: The number of its ladder, from 0, if it is on one.
        rung: Its place on that ladder, from 0.
        out_of_order: Whether releases speak against that order. Each rung then has its own mean.
    """

    reward: Interval
    cost: Interval
    observations: int
    pulls: int
    paused: bool
    ladder: int | None = None
    rung: int | None = None
    out_of_order: bool = False


@dataclass(frozen=True)
class WeightEstimate:
    """How the reward changes with one unit of a feature, with an approximate 95% interval."""

    arm: Arm | None
    feature: str
    weight: float
    low: float
    high: float


def interval_text(interval: Interval) -> str:
    """An estimate, with its ends in brackets."""
    if (value := interval.value) is None:
        return "not known yet"
    if interval.low == interval.high:
        return figure(value)
    return f"{figure(value)} ({figure(interval.low)} to {figure(interval.high)})"
