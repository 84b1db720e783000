"""What decisions hold where their arms are private, as far as the public may know it.

Funded decisions fall into *blocks*. A block's hold is first forecast from made-up people. Where
that leaves too much in doubt, its total is released with noise, once. All of the table is public.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.privacy.noise import Noise
from quietarm.privacy.totals import Total, add_value, total_mechanism

# The columns of the table, whose first row is the newest. A block begins at a count of funded
# decisions. MEAN and its DOUBT are for one decision, and so is DEAREST, which stands for the share
# that was not MEASURED.
START, OPEN, MEAN, DOUBT, MEASURED, DEAREST = range(6)
_ROWS = 24
(
    _UNIT,  # the hold that counts as 1 in the total. Anything above it is clipped.
    _COMPLETE,  # whether the newest block is a list whose total has been released already
    _PART,  # the part of ε that each visit pays for the newest block's total
    _FORECAST,
    _NEXT_DEAREST,
    _OFF_FORECAST,  # the deviation of a block from its forecast, as a share of it
    _RECENT,  # recent blocks' holds, and then their forecasts
    _RECENT_FORECAST,
) = range(8)
# The last columns of a table of rates. Those before weigh a decision's features.
OFFSET, BASE, SLOPE, FLOOR, CEILING = range(-5, 0)
_FAR_BELOW, _FAR_ABOVE = 4.0, 2.0  # deviations from the forecast, at which that is given up


class HoldForecast(NamedTuple):
    """An arm holds BASE, plus SLOPE times the logistic of its weighted features, within bounds."""

    rates: np.ndarray
    mean: float  # of made-up people, at the present price of money
    dearest: float  # their mean if each got the dearest choice
    unit: float  # about the most that anyone holds
    doubt: float  # how far real people may be from `mean`, as a share of it


class BlockArrays(NamedTuple):
    """Blocks as kernels take them. Where arms are public, all are empty."""

    table: np.ndarray
    marks: np.ndarray
    rates: np.ndarray
    total: np.ndarray


NO_BLOCKS = BlockArrays(np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0)), np.zeros(0, np.int64))

_STORED_AS = [f"blocks.{name}" for name in BlockArrays._fields]


def holds_at(rates: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """What each arm holds, where its logistic is known. The last axis is the arms."""
    return (rates[:, BASE] + rates[:, SLOPE] * outcomes).clip(rates[:, FLOOR], rates[:, CEILING])


@lean
def hold_of(rates: np.ndarray, arm: int, values: np.ndarray, end: int) -> float:
    """The same for one arm, and the features that come just before `end` among `values`."""
    rate, count = rates[arm], rates.shape[1] + OFFSET
    logit = rate[OFFSET]
    for j in range(count if rate[SLOPE] else 0):
        logit += rate[j] * values[end - count + j]
    hold = rate[BASE] + rate[SLOPE] / (1 + math.exp(min(-logit, 50.0)))
    return min(max(hold, rate[FLOOR]), rate[CEILING])


@lean
def add_hold(blocks: BlockArrays, hold: float) -> None:
    """Add a decision's hold to the newest block's total, unless that has been released."""
    if not blocks.marks[_COMPLETE]:
        add_value(blocks.total, hold / blocks.marks[_UNIT], 0.0)


@lean
def close_in_block(table: np.ndarray, number: int) -> None:
    """Count the decision that was funded after this many others as closed."""
    for row in range(len(table)):
        if table[row, START] <= number or row == len(table) - 1:
            table[row, OPEN] -= 1
            return


class HoldBlocks:
    """`epsilon` pays for the totals. It is infinite without privacy, and 0 if none is released.

    A visit pays the `usual_part` of it, unless a list says otherwise.
    """

    def __init__(self, first: HoldForecast, epsilon: float, usual_part: float) -> None:
        self.epsilon, self.usual_part = epsilon, usual_part
        self.table, self._marks = np.zeros((_ROWS, DEAREST + 1)), np.zeros(_RECENT_FORECAST + 1)
        self._rates, self._total = first.rates.copy(), Total(None)
        self._marks[[_UNIT, _PART]] = first.unit, usual_part
        self.follow(first)

    def arrays(self) -> BlockArrays:
        """The arrays that kernels work on."""
        return BlockArrays(self.table, self._marks, self._rates, self._total.array)

    @property
    def unit(self) -> float:
        """The most that one visit adds to a total."""
        return self._marks.item(_UNIT)

    @property
    def part(self) -> float:
        """The part of ε that each visit pays for the newest block's total."""
        return self._marks.item(_PART)

    @property
    def correction(self) -> float:
        """How many times their forecasts recent blocks have held."""
        recent, forecast = self._marks[_RECENT:].tolist()
        return min(max((recent + 10 * self.unit) / (forecast + 10 * self.unit), 0.2), 5.0)

    def noise(self, part: float | None = None) -> float:
        """The deviation of the noise in a total, in money."""
        epsilon = self.epsilon * (part or self.part)
        return math.sqrt(2) * self.unit / epsilon if epsilon else math.inf

    def goes_on_with(self, forecast: HoldForecast) -> bool:
        """Whether the newest block can take further decisions under this forecast."""
        same = forecast.dearest == self._marks[_NEXT_DEAREST] and forecast.unit == self.unit
        same &= np.array_equal(forecast.rates, self._rates)
        same &= math.isclose(forecast.mean * self.correction, self.table[0, MEAN], rel_tol=0.05)
        return bool(same and self.epsilon and not self._marks[_COMPLETE])

    def follow(self, forecast: HoldForecast) -> None:
        """Take a forecast for the newest block, which must be empty."""
        self._rates[:] = forecast.rates
        marks = forecast.unit, forecast.mean, forecast.dearest, forecast.doubt
        self._marks[[_UNIT, _FORECAST, _NEXT_DEAREST, _OFF_FORECAST]] = marks
        self._expect()

    def _expect(self) -> None:
        forecast, dearest, off = self._marks[_FORECAST : _OFF_FORECAST + 1].tolist()
        mean = min(forecast * self.correction, dearest)
        self.table[0, MEAN:] = (
            mean,
            off * (max(mean, (mean + forecast) / 2) + dearest / 16),
            0.0,
            dearest,
        )

    def begin(self, funded: int, needed: int, part: float | None = None) -> None:
        """Begin a block. Closed decisions before the count `needed` no longer matter."""
        table = self.table
        if table[0, START] < funded:
            weights = np.maximum(self.sizes(needed, funded), table[:, OPEN]) + 1e-9
            at = _ROWS - 2 - int((weights[1:] + weights[:-1])[::-1].argmin())
            pair, shares = table[at : at + 2], weights[at : at + 2] / weights[at : at + 2].sum()
            joined = [pair[1, START], pair[:, OPEN].sum(), *(shares @ pair[:, MEAN:])]
            joined[DOUBT] = math.hypot(*(shares * pair[:, DOUBT]))
            table[1 : at + 1], table[at + 1] = table[:at].copy(), joined
            table[0, [START, OPEN]] = funded, 0
        self._total.array[:] = 0
        self._marks[[_COMPLETE, _PART]] = 0, part or self.usual_part
        self._expect()

    def sizes(self, start: float, end: float) -> np.ndarray:
        """How many of the decisions between two counts are in each block."""
        edges = np.minimum(np.maximum(self.table[:, START], start), end)
        return np.concatenate(([end], edges[:-1])) - edges

    def waiting(self) -> int:
        """How many holds the newest block's total has, if it is still to be released."""
        return 0 if self._marks[_COMPLETE] else self._total.seen

    def release(self, people: int, noise: Noise, *, foreseen: bool = True) -> None:
        """Publish the newest block's total, which stands for this many people.

        It is weighed against the forecast, if the price was `foreseen` by that.
        """
        total, marks, row = self._total, self._marks, self.table[0]
        epsilon, counted = self.epsilon * self.part, total.seen
        total.mechanism = total_mechanism("holds", epsilon, 1) if epsilon < math.inf else None
        total.release(noise)
        found = total.mean()
        assert found is not None
        mean = found.value * self.unit
        doubt = math.hypot(found.noise, found.sampling * (1 - counted / people) ** 0.5) * self.unit
        if foreseen:
            both = math.hypot(doubt, row[DOUBT]) or math.inf
            if -_FAR_BELOW < (mean - row[MEAN]) / both < _FAR_ABOVE:
                mean += (row[MEAN] - mean) * (doubt / both) ** 2
                doubt *= row[DOUBT] / both
            marks[_RECENT:] = 0.7 * marks[_RECENT:] + people * np.array([mean, marks[_FORECAST]])
        row[MEAN : MEASURED + 1] = min(max(mean, 0.0), self.unit), doubt, counted / people
        total.array[:], marks[_COMPLETE] = 0, 1

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return dict(zip(_STORED_AS, self.arrays(), strict=True))

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.table, self._marks, self._rates, self._total.array = map(state.__getitem__, _STORED_AS)
