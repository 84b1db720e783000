"""How much noise a guarantee needs.

Discrete Laplace noise of scale Δ₁/ε gives ε-DP. Discrete Gaussian noise of scale Δ₂/√(2ρ) gives
ρ-zCDP, which composes by addition and converts to (ε, δ)-DP; both facts are from Canonne, Kamath
and Steinke (2020). They need integer values, so rounding must happen before the sensitivity is
measured. `exact_gaussian` needs about 7% less noise than zCDP, where it applies.
"""

import math
from functools import lru_cache

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.privacy.exact import composed_delta, ends_of
from quietarm.privacy.guarantee import ROUNDING_WIDTH, ExactGaussian, Mechanism

LARGEST_SCALE = 2.0**56
# Scales are rounded up by this factor, so that floating point never errs towards less noise.
_ROUND_UP = 1 + 1e-12
# Every Rényi order gives a valid bound; a fine grid loses under 0.001% to the best one.
_ORDERS = 1 + np.geomspace(1e-4, 1e9, 20_000)


def _conversion_cost(delta: float) -> np.ndarray:
    """What turning Rényi DP into (ε, δ)-DP adds to ε, at each order."""
    return np.log1p(-1 / _ORDERS) - (math.log(delta) + np.log(_ORDERS)) / (_ORDERS - 1)


@lru_cache(maxsize=256)
def zcdp_rho(epsilon: float, delta: float) -> float:
    """The largest ρ for which ρ-zCDP gives (ε, δ)-DP."""
    if delta <= 0:
        raise InvalidInput("delta is 0, but Gaussian noise needs one above 0, such as 1e-6.")
    return float(np.max((epsilon - _conversion_cost(delta)) / _ORDERS))


def zcdp_epsilon(rho: float, delta: float) -> float:
    """The ε that ρ-zCDP gives at this δ."""
    return max(0.0, float(np.min(rho * _ORDERS + _conversion_cost(delta))))


def checked_scale(scale: float) -> float:
    """A noise scale, refused if sums of such noise could overflow 64 bits."""
    if not scale < LARGEST_SCALE:
        raise InvalidInput(
            "This privacy needs more noise than 64-bit sums can hold. "
            "Raise epsilon or delta, or lower visits."
        )
    return scale


def laplace(purpose: str, sensitivity: float, epsilon: float, *, on_grid: bool = True) -> Mechanism:
    """Discrete Laplace noise for this ℓ₁ sensitivity, which counts integers if it is `on_grid`."""
    scale = sensitivity / epsilon * _ROUND_UP
    if on_grid:
        checked_scale(scale)
    return Mechanism(
        purpose=purpose, noise="laplace", scale=scale, sensitivity=sensitivity, epsilon=epsilon
    )


def gaussian(purpose: str, sensitivity: float, epsilon: float, delta: float) -> Mechanism:
    """Discrete Gaussian noise for integer values with this ℓ₂ sensitivity."""
    scale = checked_scale(sensitivity / math.sqrt(2 * zcdp_rho(epsilon, delta)) * _ROUND_UP)
    return Mechanism(
        purpose=purpose,
        noise="gaussian",
        scale=scale,
        sensitivity=sensitivity,
        epsilon=epsilon,
        delta=delta,
    )


def exact_gaussian(purpose: str, sensitivity: float, epsilon: float, delta: float) -> Mechanism:
    """The least discrete Gaussian noise, by the continuous Gaussian's exact privacy curve.

    It applies when, given the earlier outputs, one unit moves integer sums whose noise nobody has
    seen yet, by at most `sensitivity` in the ℓ₂ norm. The proof is in docs/explanation/privacy.md.
    """
    scale = math.hypot(sensitivity / gaussian_shift(epsilon, delta), ROUNDING_WIDTH)
    return ExactGaussian(
        purpose=purpose,
        noise="gaussian",
        scale=checked_scale(scale),
        sensitivity=sensitivity,
        epsilon=epsilon,
        delta=delta,
    )


@lru_cache(maxsize=256)
def gaussian_shift(epsilon: float, delta: float) -> float:
    """The most deviations by which a normal can be moved with (ε, δ)-DP (Balle and Wang, 2018)."""
    low = math.sqrt(2 * zcdp_rho(epsilon, delta))  # which is always allowed
    fits = ends_of(lambda shift: composed_delta(epsilon, shift, ()) <= delta, low, 4 * low)[0]
    return fits * (1 - 1e-9)


@lru_cache(maxsize=256)
def gaussian_epsilon(shift: float, delta: float) -> float:
    """The least ε at which a normal can be moved by this many deviations."""
    low, high = 0.0, zcdp_epsilon(shift**2 / 2, delta)  # which always holds
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (low, middle) if gaussian_shift(middle, delta) >= shift else (middle, high)
    return high
