"""Distributions on [0, 1] as tables of equally likely values, with their means kept exact.

Each value is the mean of one slice of the distribution. The slices' sums come from the integral of
the quantile function, G(p) = E[X; X ≤ x] + x · (p − F(x)) at the p-th quantile x. The second term
is zero in theory; it repairs the cases where x rounds to 0 or 1.
"""

import numpy as np
from scipy import special

SLICES = 256
_EDGES = np.linspace(0, 1, SLICES + 1)


def _slice_means(quantiles: np.ndarray, below: np.ndarray, mean_below: np.ndarray) -> np.ndarray:
    integral = mean_below + quantiles * (_EDGES - below)
    return np.clip(np.diff(integral) * SLICES, 0, 1)


def beta(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A row for each pair of shapes."""
    a, b = first[:, None], second[:, None]
    x = special.betaincinv(a, b, _EDGES)
    return _slice_means(x, special.betainc(a, b, x), a / (a + b) * special.betainc(a + 1, b, x))


def truncated_gaussian(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """A row for each Gaussian, conditioned on lying in [0, 1]."""
    centre, width = mean[:, None], np.sqrt(variance)[:, None]
    start, end = special.ndtr(-centre / width), special.ndtr((1 - centre) / width)
    x = np.clip(centre + width * special.ndtri(start + _EDGES * (end - start)), 0, 1)
    z = (x - centre) / width
    below = (special.ndtr(z) - start) / (end - start)
    density = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    return _slice_means(
        x, below, centre * below + width * (density[:, :1] - density) / (end - start)
    )


def truncated_exponential(mean: np.ndarray) -> np.ndarray:
    """A row for each exponential, conditioned on lying in [0, 1]."""
    scale = mean[:, None]
    mass = -np.expm1(-1 / scale)
    with np.errstate(divide="ignore"):
        x = np.minimum(-scale * np.log1p(-_EDGES * mass), 1)
    below = -np.expm1(-x / scale) / mass
    return _slice_means(x, below, scale * below - x * np.exp(-x / scale) / mass)
