"""The live sampler against its exact distribution. The other checks use seeded noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from quietarm.privacy.noise import Noise

# Live noise has no seed, so the level is one at which a false alarm is negligible.
LEAST_P_VALUE = 1e-7
SCALES = (1.5, 3e6)
_EDGES = np.array([-3.0, -2.0, -1.2, -0.6, -0.1, 0.0, 0.7, 1.4, 2.0, 3.0])


@dataclass(frozen=True)
class SamplerOutcome:
    """Chi-squared tests of the draws' distribution, and of each draw against the next."""

    noise: str
    scale: float
    draws: int
    p_value: float

    @property
    def as_expected(self) -> bool:
        """Whether the draws fit."""
        return self.p_value >= LEAST_P_VALUE


def chance_at_most(kind: str, scale: float, points: np.ndarray) -> np.ndarray:
    """The exact distribution function at these integers."""
    if kind == "laplace":
        tail = np.exp(-np.where(points < 0, -points, points + 1) / scale) / (
            1 + math.exp(-1 / scale)
        )
        return np.where(points < 0, tail, 1 - tail)
    if scale > 1e3:  # the sum and the integral then agree to seven places
        return ndtr((points + 0.5) / scale)
    reach = math.ceil(12 * scale)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / scale) ** 2)
    return weights.cumsum()[points + reach] / weights.sum()


def check_sampler(noise: Noise, kind: str, scale: float, draws: int) -> SamplerOutcome:
    """Draw two at a time, as a release does, so that samples drawn ahead are tested too."""
    samples = np.concatenate([getattr(noise, kind)(scale, 2) for _ in range(draws // 4 * 2)])
    edges = np.unique(np.floor(_EDGES * scale)).astype(np.int64)
    p_values = [_fit(np.searchsorted(edges, samples), _cells(kind, scale, edges))]
    # Within one call, and from one call to the next.
    edges = np.floor(np.array([-0.6, 0.0, 0.7]) * scale).astype(np.int64)
    cell, chances = np.searchsorted(edges, samples), _cells(kind, scale, edges)
    for first, second in (cell.reshape(-1, 2).T, cell.reshape(-1, 4).T[::2]):
        p_values.append(_fit(first * len(chances) + second, np.outer(chances, chances).ravel()))
    return SamplerOutcome(kind, scale, len(samples), min(len(p_values) * min(p_values), 1.0))


def _cells(kind: str, scale: float, edges: np.ndarray) -> np.ndarray:
    return np.diff(chance_at_most(kind, scale, edges), prepend=0, append=1)


def _fit(cells: np.ndarray, chances: np.ndarray) -> float:
    expected = chances * len(cells)
    gaps = np.bincount(cells, minlength=len(chances)) - expected
    return float(chdtrc(len(chances) - 1, (gaps**2 / expected).sum()))
