"""What decisions will probably cost, from the user's guess and then from releases.

A *line* is something whose uses are public: an arm, or with features any funded decision.
"""

import math
from typing import NamedTuple

import numpy as np

# A release replaces the guess once its deviation is this share of the guess, or once it lies this
# many deviations above it.
_PRECISE, _CONTRADICTS = 0.25, 2.0


class Usage(NamedTuple):
    """Public facts and releases. Each array has an entry a line, and costs are in money."""

    uses: np.ndarray  # since the campaign began
    open: np.ndarray  # of those in the present term of the budget
    closed: np.ndarray  # the rest of those
    largest: np.ndarray  # in money units
    offered: np.ndarray  # whether new decisions may use it
    low: np.ndarray
    high: np.ndarray
    guess: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray  # of `mean`, and infinite before any release
    together: int = 1  # the most lines in one decision


def since(earlier: np.ndarray, uses: np.ndarray) -> np.ndarray:
    """The uses since an earlier count, which lacks the lines that have been added."""
    return uses - np.pad(earlier, (0, len(uses) - len(earlier)))


class Outlook:
    """Upper bounds that fail with at most `chance`, if each line's mean cost is as believed.

    They are Bernstein's, and count both the luck of the draw and the doubt about the means. A guess
    is taken for an upper bound on its mean.
    """

    def __init__(self, usage: Usage, chance: float) -> None:
        low, high, guess, deviation = usage.low, usage.high, usage.guess, usage.deviation
        known = (deviation <= _PRECISE * guess) | (usage.mean - _CONTRADICTS * deviation > guess)
        self.means = np.where(known, usage.mean, guess).clip(low, high)
        self._sure = np.where(known, self.means, low)
        self._doubts, self._high = np.where(known, deviation, 0.0), high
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

    def room_on_average(self, uses: np.ndarray, money: float) -> int:
        """The same, with no allowance for luck or doubt."""
        left = money - self.likely(uses)
        return int(min(max(left, 0) / max(self._mean_of_one, 1e-200), 2**40))

    def _totals(self, uses: np.ndarray) -> tuple[float, float, float]:
        variance = uses @ self._variances + np.square(uses * self._doubts).sum()
        return float(uses @ self.means), float(variance), float(uses @ self._high)

    def _bound(self, mean: float, variance: float, worst: float, more: int) -> float:
        variance += more * self._variance_of_one
        step = self._log * self._span / 3
        luck = step + math.sqrt(step * step + 2 * self._log * variance)
        return min(mean + more * self._mean_of_one + luck, worst + more * self._worst)
