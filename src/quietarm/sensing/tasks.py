"""What a task asks of each person, how a device answers, and how the answers are added up."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from quietarm._checks import interval, shown, whole
from quietarm._values import listed, numbers
from quietarm.errors import InvalidInput
from quietarm.privacy.calibration import laplace
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.local import noised, value_mechanism
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy

MOST_BINS = 10_000


@dataclass(frozen=True)
class Sensor:
    """A request for one bounded reading, or a stream of them, at a total cost of `epsilon`.

    Args:
        range: The lowest and highest reading, declared beforehand. Readings are clipped to it.
        epsilon: The cost of all the reports together, however the readings change.
        bins: Report one noisy bit for each of this many equal bins, as RAPPOR does, which makes far
            better histograms. Without it, a report is the reading plus noise.
        reports: The length of the stream.
        refreshes: How many reports look at the reading. They are evenly spaced, start with the
            first and share ε evenly. The others repeat the latest, so averaging them finds nothing
            new.

    >>> Sensor((40, 200), epsilon=4.0).average([61.5, 112.0, 42.5])
    72.0
    """

    range: tuple[float, float]
    _: KW_ONLY
    epsilon: float
    bins: int | None = None
    reports: int = 1
    refreshes: int = 1

    def __post_init__(self) -> None:
        low, high = interval(self.range, "range")
        if low == high:
            raise InvalidInput(f"range is ({low:g}, {high:g}). Put its high end above its low end.")
        checked = {
            "range": (low, high),
            "epsilon": Privacy(self.epsilon).epsilon,
            "bins": None if self.bins is None else whole(self.bins, "bins", least=2),
            "reports": whole(self.reports, "reports"),
            "refreshes": whole(self.refreshes, "refreshes"),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.refreshes > self.reports:
            raise InvalidInput(
                f"refreshes is {self.refreshes}, but there are only {self.reports} reports. "
                "Raise reports, or lower refreshes."
            )
        if self.bins and self.bins > MOST_BINS:
            raise InvalidInput(f"bins is {self.bins}. Use at most {MOST_BINS}.")
        # Noise beyond 64-bit integers would saturate, and then no longer hide the reading.
        if self.mechanism.scale > 2.0**52:
            raise InvalidInput("epsilon is too small to share out. Lower refreshes.")

    @property
    def width(self) -> float:
        """The width of the range."""
        return self.range[1] - self.range[0]

    @property
    def mechanism(self) -> Mechanism:
        """The noise of the whole stream. A reading that changes bin changes two bits."""
        if self.bins:
            return laplace("bins noised on the device", 2 * self.refreshes, self.epsilon)
        return value_mechanism(self.epsilon, self.refreshes)

    @property
    def flip_chance(self) -> float:
        """With `bins`, the chance that a reported bit is wrong."""
        odds = math.exp(-1 / self.mechanism.scale)
        return odds / (1 + odds)

    def is_refresh(self, index: int) -> bool:
        """Whether the report with this index, counted from 0, looks at the reading.

        Args:
            index: The report's place in the stream.
        """
        return index * self.refreshes % self.reports < self.refreshes

    def bin_of(self, readings: np.ndarray) -> np.ndarray:
        """The bin of each reading. Readings outside the range fall in the end bins.

        Args:
            readings: Exact readings.
        """
        bins = self.bins or 1
        shares = (np.clip(readings, *self.range) - self.range[0]) / self.width
        return np.minimum((shares * bins).astype(np.int64), bins - 1)

    def respond(
        self, readings: np.ndarray, noise: Noise, rounding: np.random.Generator
    ) -> np.ndarray:
        """A fresh report for each reading, with no ledger. Devices use `Ledger.join` instead.

        Args:
            readings: Exact readings.
            noise: The source of the noise.
            rounding: The source of the random rounding.
        """
        scale = self.mechanism.scale
        if not self.bins:
            return noised(readings, *self.range, scale, noise, rounding)
        bits = self.bin_of(readings)[:, np.newaxis] == np.arange(self.bins)
        return (bits + noise.laplace(scale, bits.size).reshape(bits.shape) >= 1).astype(np.int8)

    def average(self, reports: Any) -> float:
        """The unbiased mean of the clipped readings, from one report a person.

        Args:
            reports: A number from each person.
        """
        if self.bins:
            raise InvalidInput("This sensor reports bins. Call histogram(), or leave out bins.")
        return float(_collected(reports, ()).mean())

    def histogram(self, reports: Any) -> np.ndarray:
        """The unbiased share of people in each bin. A share may fall outside 0 to 1.

        Args:
            reports: A list of bits from each person.
        """
        if not self.bins:
            raise InvalidInput("This sensor reports numbers. Give it bins to get a histogram.")
        bits = _collected(reports, (self.bins,))
        if ((bits != 0) & (bits != 1)).any():
            raise InvalidInput("A report of bins holds only 0 and 1. Drop the ones that do not.")
        return (bits.mean(axis=0) - self.flip_chance) / (1 - 2 * self.flip_chance)


def _collected(reports: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = numbers(reports if shape else listed(reports, "reports"), "reports")
    except InvalidInput:
        array = np.empty(0)
    if array.ndim == 0 or array.size == 0 or array.shape[1:] != shape:
        each = f"{shape[0]} bits" if shape else "a number"
        raise InvalidInput(f"reports must be a list with {each} a person, not {shown(reports)}.")
    if not np.isfinite(array).all():
        raise InvalidInput("reports holds NaN or infinity, which no device sends. Drop those.")
    return array


@dataclass(frozen=True)
class Task:
    """A named collection of data, and what it asks of each sensor. It can travel as JSON.

    Args:
        name: Tells it from other tasks in a ledger.
        sensors: A `Sensor`, or its arguments as a dict, for each sensor's name.

    >>> import dataclasses, json
    >>> task = Task("stress", {"pulse": Sensor((40, 200), epsilon=2.0)})
    >>> Task(**json.loads(json.dumps(dataclasses.asdict(task)))) == task
    True
    """

    name: str
    sensors: Mapping[str, Sensor]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InvalidInput(f"A task's name must be some text, not {shown(self.name)}.")
        try:
            asked = {
                name: sensor if isinstance(sensor, Sensor) else Sensor(**sensor)
                for name, sensor in self.sensors.items()
            }
        except (AttributeError, TypeError):
            asked = {}
        if not asked or not all(isinstance(name, str) for name in asked):
            raise InvalidInput(
                f"sensors must map each name to a Sensor, not {shown(self.sensors)}."
            )
        object.__setattr__(self, "sensors", asked)
