"""Noise added on a person's own device, before anyone else sees a value.

A value is clipped to its range and rounded at random to one of STEPS + 1 levels, which keeps its
mean. Any two values then differ by at most STEPS, so discrete Laplace noise of scale STEPS / ε
gives ε-DP whichever way the rounding fell. The result is not clipped, since that would bias it.
"""

import math
from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

import numpy as np

from quietarm._checks import interval, number, shown
from quietarm._values import is_mapping
from quietarm.errors import InvalidInput
from quietarm.privacy.calibration import laplace
from quietarm.privacy.guarantee import Mechanism
from quietarm.privacy.noise import Noise, SecureNoise
from quietarm.privacy.settings import Privacy

Arm = TypeVar("Arm", bound=Hashable)

STEPS = 2**16


def value_mechanism(epsilon: float, values: int = 1) -> Mechanism:
    """The noise, in grid steps, for this many bounded values that share one ε evenly."""
    return laplace("values noised on the device", STEPS * values, epsilon)


def noise_variance(epsilon: float, values: int = 1) -> float:
    """The variance of the noise on each value, in units of its range's width squared."""
    return 0.5 / (STEPS * math.sinh(min(0.5 / value_mechanism(epsilon, values).scale, 50))) ** 2


def noised(
    values: np.ndarray,
    low: Any,
    high: Any,
    scale: float,
    noise: Noise,
    rounding: np.random.Generator,
) -> np.ndarray:
    """Each value with its own noise of `scale` grid steps. `low` and `high` broadcast."""
    width = np.asarray(high, float) - low
    shares = (np.clip(values, low, high) - low) / np.where(width > 0, width, 1.0)
    levels = np.minimum(np.floor(shares * STEPS + rounding.random(shares.shape)), STEPS)
    levels = levels.astype(np.int64) + noise.laplace(scale, levels.size).reshape(levels.shape)
    return low + width * (levels / STEPS)


def noise_rewards(
    rewards: Mapping[Arm, float], *, reward_range: Any, epsilon: float
) -> dict[Arm, float]:
    """One round's rewards, made ε-DP together. Call it on the device, once for a round.

    Args:
        rewards: The reward of every arm of the decision. To send again, send the same result: a
            second call spends ε a second time.
        reward_range: The bandit's own: one pair, or a pair for each arm.
        epsilon: That of the bandit's `LocalPrivacy`.

    >>> noise_rewards({"a": 1.0, "b": 0.0}, reward_range=(0, 1), epsilon=4.0).keys()
    dict_keys(['a', 'b'])
    """
    if not is_mapping(rewards) or not (rewards := dict(rewards.items())):
        raise InvalidInput(f"rewards must map each played arm to a number, not {shown(rewards)}.")
    scale = value_mechanism(Privacy(epsilon).epsilon, len(rewards)).scale
    values = np.array([number(rewards[arm], f"The reward of {shown(arm)}") for arm in rewards])
    low, high = np.array([_range_of(arm, reward_range) for arm in rewards]).T
    reports = noised(values, low, high, scale, SecureNoise(), np.random.default_rng())
    return dict(zip(rewards, reports.tolist(), strict=True))


def _range_of(arm: Hashable, ranges: Any) -> tuple[float, float]:
    if not is_mapping(ranges):
        return interval(ranges, "reward_range")
    if arm not in ranges:
        raise InvalidInput(f"reward_range has no pair for arm {shown(arm)}. Add one.")
    return interval(ranges[arm], f"reward_range[{shown(arm)}]")
