"""A running total of one bounded value a person, released in batches with Laplace noise.

A value y in [0, 1] is rounded to a whole number from 0 to GRID. Beside Σy, the total keeps
Σy(1 - y), which tells how much the values vary.

Claim: the second sum is free. Replacing y by y' moves it by |y - y'|·|1 - y - y'|, which is at most
d(1 - d) where d = |y - y'|. So both sums together move by at most d(2 - d) <= 1, and by one more
step of the grid for rounding. Each value is in one batch, which is noised once.
"""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from quietarm._jit import lean
from quietarm.privacy.calibration import laplace
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.noise import Noise

GRID = 2**20
_WAITING, _PENDING, _COUNT, _SUMS, _BATCHES = 0, slice(1, 3), 3, slice(4, 6), 6


class Mean(NamedTuple):
    """A released mean over some `people`, with the deviations that sampling and noise give it."""

    people: int
    value: float
    sampling: float
    noise: float
    draws: int = 1  # of Laplace noise, which add up to that


def total_mechanism(purpose: str, epsilon: float, visits: float) -> Mechanism:
    """The noise that gives a total this ε, where one person moves it as so many visits can."""
    return laplace(purpose, (GRID + 1) * visits, epsilon)


@lean
def values_seen(array: np.ndarray) -> int:
    """How many values a total has been given."""
    return array[_WAITING] + array[_COUNT]


@lean
def add_value(array: np.ndarray, value: float, reach: float) -> int:
    """Add a value to a total's batch, and say how many it has seen."""
    steps = round(min(max(value, -reach), 1 + reach) * GRID)
    array[_WAITING] += 1
    array[_WAITING + 1] += steps
    array[_WAITING + 2] += steps * (GRID - steps) // GRID
    return values_seen(array)


@lean
def _add(array: np.ndarray, values: np.ndarray, reach: float) -> None:
    for value in values:
        add_value(array, value, reach)


class Total:
    """`array` is all its state. Without a `mechanism` there is no noise.

    Values are clipped to [0, 1], or to `reach` beyond that if they already hold noise of their own.
    The second sum is not free for a person whose many values are bounded only in all. So without
    `spread` it is never released.
    """

    def __init__(
        self, mechanism: Mechanism | None, reach: float = 0.0, *, spread: bool = True
    ) -> None:
        self._released_sums = np.array([1, spread or mechanism is None])
        self.mechanism, self.reach = mechanism, 0.0 if mechanism else reach
        self.array = np.zeros(_BATCHES + 1, np.int64)

    @property
    def seen(self) -> int:
        """How many values have been added. The number is public."""
        return self.array.item(_WAITING) + self.array.item(_COUNT)

    @property
    def released(self) -> int:
        """How many values the releases cover."""
        return self.array.item(_COUNT)

    @property
    def batches(self) -> int:
        """How many releases there have been."""
        return self.array.item(_BATCHES)

    @property
    def noise(self) -> float:
        """The deviation of the noise in one release of the sum."""
        return math.sqrt(2) * self.mechanism.scale / GRID if self.mechanism else 0.0

    def add(self, values: np.ndarray) -> None:
        """Add some values to the batch."""
        _add(self.array, values, self.reach)

    def release(self, noise: Noise) -> None:
        """Publish the batch, unless it is empty."""
        array = self.array
        if array[_WAITING]:
            draws = noise.laplace(self.mechanism.scale, 2) if self.mechanism else 0
            array[_SUMS] += (array[_PENDING] + draws) * self._released_sums
            array[[_COUNT, _BATCHES]] += array[_WAITING], 1
            array[:3] = 0

    def since(self, earlier: np.ndarray) -> Self:
        """The releases that have been made since `array` was this, to be read only."""
        later = copy.copy(self)
        later.array = self.array - earlier
        return later

    def mean(self) -> Mean | None:
        """What the releases say, if there are any. The variance errs on the high side."""
        if not (count := self.released):
            return None
        total, spread = self.array[_SUMS].tolist()
        value, spread = total / (GRID * count), spread / (GRID * count)
        noise = self.noise * math.sqrt(self.batches) / count
        if self.reach:
            variance = max(value * (1 - value) - spread, 0.0)
        else:
            # Two made-up values at each end keep a rare reward from looking certain.
            middle = min(max(min(value, 1 - value), 0.0) + noise / 2, 0.5)
            variance = max(middle * (1 - middle) - max(spread - 2 * noise, 0.0), 0.0)
        variance += 2 / (count + 4)
        return Mean(count, value, math.sqrt(variance / count), noise, self.batches)
