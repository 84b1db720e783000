"""Errors that are known before anything is collected, and the smallest ε that meets each.

An error is the root-mean-square gap between the noisy answer and the exact answer for the same
people. It leaves out sampling error, and the age of a repeated report.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from quietarm._checks import interval, positive, whole
from quietarm.errors import InvalidInput
from quietarm.privacy.local import noise_variance
from quietarm.privacy.settings import EPSILON_RANGE
from quietarm.sensing.tasks import Sensor


def average_error(sensor: Sensor, *, people: int) -> float:
    """The error of `sensor.average`, in the reading's units.

    Args:
        sensor: One that reports numbers.
        people: How many report.

    >>> round(average_error(Sensor((40, 200), epsilon=1.0), people=10_000), 2)
    2.26
    """
    if sensor.bins:
        raise InvalidInput("This sensor reports bins. Call histogram_error(), or leave out bins.")
    variance = noise_variance(sensor.epsilon, sensor.refreshes)
    return sensor.width * math.sqrt(variance / whole(people, "people"))


def histogram_error(sensor: Sensor, *, people: int) -> float:
    """The error of each share in `sensor.histogram`. It is the same for every bin and any data.

    Args:
        sensor: One that reports bins.
        people: How many report.
    """
    if not sensor.bins:
        raise InvalidInput("This sensor reports numbers. Give it bins to get a histogram.")
    flip = sensor.flip_chance
    return math.sqrt(flip * (1 - flip) / whole(people, "people")) / (1 - 2 * flip)


def distance_ratio(sensors: Iterable[Sensor], *, class_distance: float) -> float:
    """The ℓ₂ distance that noise adds to a person's readings, over that between the classes.

    Both are measured with each range scaled to a width of 1. Liu and Li (12.8) expect
    classifiers to survive a ratio under 0.5.

    Args:
        sensors: All those that a classifier reads.
        class_distance: The mean distance between the classes' centres, from public or pilot data.
    """
    variance = sum(average_error(each, people=1) ** 2 / each.width**2 for each in sensors)
    return math.sqrt(variance) / positive(class_distance, "class_distance")


def epsilon_for_average(
    error: float, *, range: tuple[float, float], people: int, refreshes: int = 1
) -> float:
    """The smallest ε at which an average has this error, in the reading's units.

    Args:
        error: The root-mean-square error wanted.
        range: The lowest and highest reading.
        people: How many report.
        refreshes: As for `Sensor`.
    """
    low, high = interval(range, "range")
    once = (high - low) * math.sqrt(2 / whole(people, "people")) / positive(error, "error")
    return _usable(once, refreshes)


def epsilon_for_histogram(error: float, *, people: int, refreshes: int = 1) -> float:
    """The smallest ε at which each share of a histogram has this error.

    Args:
        error: The root-mean-square error wanted.
        people: How many report.
        refreshes: As for `Sensor`.
    """
    once = 4 * math.asinh(0.5 / (positive(error, "error") * math.sqrt(whole(people, "people"))))
    return _usable(once, refreshes)


def epsilon_for_classes(
    ratio: float = 0.5, *, sensors: int, class_distance: float, refreshes: int = 1
) -> float:
    """The smallest ε, for each of this many sensors, that gives this `distance_ratio`.

    Args:
        ratio: The distance that noise may add, over that between the classes.
        sensors: How many a classifier reads.
        class_distance: As for `distance_ratio`.
        refreshes: As for `Sensor`.
    """
    added = math.sqrt(2 * whole(sensors, "sensors"))
    once = added / positive(ratio, "ratio") / positive(class_distance, "class_distance")
    return _usable(once, refreshes)


def _usable(epsilon_of_one_report: float, refreshes: Any) -> float:
    # The margin outweighs the rounding up of the noise's scale.
    epsilon = epsilon_of_one_report * whole(refreshes, "refreshes") * (1 + 1e-9)
    if epsilon > EPSILON_RANGE[1]:
        raise InvalidInput(f"That needs ε = {epsilon:.3g}, which hides nothing. Allow more error.")
    return max(epsilon, EPSILON_RANGE[0])


def reconstruction_error(sensor: Sensor) -> float:
    """How far off the best guess of one person's steady reading stays, in the reading's units.

    The guesser sees the reports, and beforehand finds every value in the range equally likely;
    with no reports the error is 29% of the range. One who knows more beforehand does better. For a
    stream, this is the figure for one report with all of ε, which tells more than the refreshes do.

    Args:
        sensor: What is asked of the person.
    """
    if sensor.bins:
        return sensor.width * math.sqrt(_risk_from_bits(sensor.epsilon, sensor.bins))
    return sensor.width * math.sqrt(_risk_from_number(sensor.epsilon))


def _risk_from_number(epsilon: float) -> float:
    """The mean posterior variance of a uniform value under Laplace noise, by quadrature."""
    from scipy.special import gammainc

    # Reports mirror about 1/2, and every report below 0 tells the same as one at 0.
    report = np.concatenate([[0.0], np.geomspace(1e-9, 0.5, 2_000)])
    below, above = epsilon * report, epsilon * (1 - report)
    density = (gammainc(1, above) + gammainc(1, below)) / 2
    first = (gammainc(2, above) - gammainc(2, below)) / (2 * epsilon)
    second = (gammainc(3, above) + gammainc(3, below)) / epsilon**2
    risk = second - first**2 / density
    return float(2 * (np.trapezoid(risk, report) + risk[0] / epsilon))


def _risk_from_bits(epsilon: float, bins: int) -> float:
    """The same for noisy bits. Given how many are set, every choice of them is equally likely."""
    from scipy.stats import binom

    odds = math.exp(-min(epsilon, 60.0) / 2)
    flip, gain = odds / (1 + odds), odds**-2 - 1
    ones = np.arange(bins + 1)
    chance = flip * binom.pmf(ones, bins - 1, flip) + (1 - flip) * binom.pmf(
        ones - 1, bins - 1, flip
    )
    # The posterior mean is gain × (sum of the set bins' centred positions) / (bins + gain × ones).
    spread_of_sum = ones * (bins - ones) * (bins + 1) / (12 * bins**2)
    return float(1 / 12 - chance @ (spread_of_sum * (gain / (bins + gain * ones)) ** 2))
