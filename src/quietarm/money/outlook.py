"""What decisions will probably cost, from the user's guess and then from releases.

A *line* is something whose uses are public: an arm, or with features a block of decisions.
"""

import math
from typing import NamedTuple

import numpy as np

# A release replaces the guess once its deviation is this share of the guess, or once it lies this
# many deviations above it.
_PRECISE, _CONTRADICTS = 0.25, 2.0


class Usage(NamedTuple):
    """Public facts and releases. Each array has an entry a line, and costs are in money."""

    uses: np.ndarray  # since the campaign began, or since the mark that was asked for
    open: np.ndarray  # of all those in the present term of the budget
    closed: np.ndarray  # the rest of those
    largest: np.ndarray  # in money units
    offered: np.ndarray  # whether new decisions may use it
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray  # an estimate, or else a guess that is taken for an upper bound
    deviation: np.ndarray  # of the estimate
    sure: np.ndarray  # the part of `mean` that is more than a guess or a precaution
    together: int = 1  # the most lines in one decision
    shared: float = 0.0  # the deviation of an error that all means have, as a share of them
    caution: float = 0.0  # money that a test must be expected to have to spare


def believed(guess: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """The `mean`, `deviation` and `sure` of a `Usage`. With no release a deviation is infinite."""
    known = (deviation <= _PRECISE * guess) | (mean - _CONTRADICTS * deviation > guess)
    return np.where(known, [mean, deviation, mean], [guess, 0 * guess, 0 * guess])


def since(earlier: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """The uses since an earlier count, which lacks the lines that have been added."""
    return uses - np.pad(earlier, (0, len(uses) - len(earlier)))


class Outlook:
    """Upper bounds that fail with at most `chance`, if each line's mean cost is as believed.

    They are Bernstein's, and count both the luck of the draw and the doubt about the means.
    """

    def __init__(self, usage: Usage, chance: float) -> None:
        low, high, self.means = usage.low, usage.high, usage.mean.clip(usage.low, usage.high)
        self._sure, self._shared = usage.sure.clip(low, self.means), usage.shared
        self._doubts, self._high = usage.deviation, high
        self.chance, self._log = chance, -math.log(chance)
        highest = np.minimum(self.means + math.sqrt(2 * self._log) * self._doubts, high)
        # A value from low to high with mean m has a variance of at most (m - low)(high - m). The
        # lines of one decision may rise and fall together.
        middle = np.minimum(highest, np.maximum((low + high) / 2, self.means))
        self._variances = usage.together * (middle - low) * (high - middle)
        lines = [*[each * usage.offered for each in (highest, self._variances, high)], high - low]
        dearest = np.sort(lines)[:, -usage.together :]
        self._mean_of_one, self._variance_of_one, self._worst, self._span = dearest.sum(1).tolist()

    def likely(self, uses: np.ndarray) -> float:
        """What these uses will cost on average."""
        return float(uses @ self.means)

    def sure(self, uses: np.ndarray) -> float:
        """What these uses cost by the releases alone, leaving out what is only guessed."""
        return float(uses @ self._sure)

    def bound(self, uses: np.ndarray, more: int = 0) -> float:
        """What these uses will cost at most, along with `more` decisions of any kind."""
        return self._bound(*self._totals(uses), more)

    def room(self, uses: np.ndarray, money: float) -> int:
        """The largest `more` whose bound is within `money`."""
        totals = self._totals(uses)
        fits, too_many = 0, int(min(max(money, 0) / max(self._mean_of_one, 1e-200), 2**40)) + 2
        while too_many - fits > 1:
            middle = (fits + too_many) // 2
            if self._bound(*totals, middle) <= money:
                fits = middle
            else:
                too_many = middle
        return fits

    def money_room(self, uses: np.ndarray, money: float, doubt: float) -> float:
        """The most that further decisions may be expected to cost, give or take `doubt`."""
        (mean, variance, _), fits, too_much = self._totals(uses), 0.0, max(money, 0.0)
        for _ in range(12):
            middle = (fits + too_much) / 2
            spread = variance + doubt**2 + middle * self._span
            if self._bound(mean + middle, spread, math.inf, 0) <= money:
                fits = middle
            else:
                too_much = middle
        return fits

    def room_on_average(self, uses: np.ndarray, money: float) -> int:
        """The same, with no allowance for luck or doubt."""
        left = money - self.likely(uses)
        return int(min(max(left, 0) / max(self._mean_of_one, 1e-200), 2**40))

    def _totals(self, uses: np.ndarray) -> tuple[float, float, float]:
        variance = uses @ self._variances + np.square(uses * self._doubts).sum()
        return float(uses @ self.means), float(variance), float(uses @ self._high)

    def _bound(self, mean: float, variance: float, worst: float, more: int) -> float:
        mean, variance = mean + more * self._mean_of_one, variance + more * self._variance_of_one
        step = self._log * self._span / 3
        luck = step + math.sqrt(step**2 + 2 * self._log * (variance + (self._shared * mean) ** 2))
        return min(mean + luck, worst + more * self._worst)
