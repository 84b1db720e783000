"""Turning runs into a verdict on a claim, by rules that are fixed before the runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm.simulate.intervals import MeanEstimate, mean_of

# A check holds, fails, or (None) is left open by its 95% interval.
Check = bool | None


@dataclass(frozen=True)
class PaperClaim:
    """A published claim, the checks made of it, and what we measured.

    `if_missed` is our reading of a failure, and is given only if there is one.
    """

    source: str
    text: str
    checks: Sequence[Check]
    measured: str
    if_missed: str

    @property
    def verdict(self) -> str:
        """Whether the checks that were decided agree, and whether any was left open."""
        seen = set(self.checks)
        if {True, False} <= seen:
            return "partly reproduced"
        if True in seen:
            return "leans yes" if None in seen else "reproduced"
        if False in seen:
            return "leans no" if None in seen else "not reproduced"
        return "undecided"

    @property
    def tally(self) -> str:
        """The checks in a few words."""
        held, failed, undecided = map(list(self.checks).count, (True, False, None))
        return f"{held} held, {failed} failed" + (f", {undecided} open" if undecided else "")

    @property
    def reason(self) -> str:
        """The likely reason for a difference, if there is one."""
        return self.if_missed if False in self.checks else ""


def within(estimate: MeanEstimate, low: float = -np.inf, high: float = np.inf) -> Check:
    """Whether the interval lies between the limits, wholly outside them, or (None) across one."""
    if low < estimate.low and estimate.high < high:
        return True
    return False if estimate.high <= low or estimate.low >= high else None


def lower(first: np.ndarray, second: np.ndarray) -> Check:
    """Whether the first has the lower mean, by the differences between paired runs."""
    return within(mean_of(first - second), high=0)


def growth_rate(x: Any, runs: np.ndarray) -> MeanEstimate:
    """The power p in y ∝ x^p, fitted on log scales to each row of `runs`, taken as at least 1."""
    return mean_of(np.polyfit(np.log(x), np.log(np.maximum(runs, 1)).T, 1)[0])


def span_of(values: Sequence[float], style: str = ".2g") -> str:
    """The least and the most, as text."""
    return " to ".join(dict.fromkeys(format(end, style) for end in (min(values), max(values))))
