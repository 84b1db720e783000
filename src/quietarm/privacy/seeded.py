"""Fast seeded noise with the live distributions, for simulation only."""

import math

import numpy as np

from quietarm._jit import kernel
from quietarm._random import uniform


@kernel
def discrete_laplace(stream: np.ndarray, scale: float) -> int:
    """The difference of two geometric draws."""
    return int(-scale * math.log(uniform(stream))) - int(-scale * math.log(uniform(stream)))


@kernel
def discrete_gaussian(stream: np.ndarray, scale: float) -> int:
    """Rejection from a discrete Laplace (Canonne, Kamath and Steinke, 2020)."""
    if scale == 0:
        return 0
    wider = math.floor(scale) + 1.0
    while True:
        draw = discrete_laplace(stream, wider)
        if uniform(stream) < math.exp(-0.5 * (abs(draw) / scale - scale / wider) ** 2):
            return draw


@kernel
def _draws(stream: np.ndarray, gaussian: bool, scale: float, size: int) -> np.ndarray:
    draws = np.empty(size, np.int64)
    for i in range(size):
        draws[i] = discrete_gaussian(stream, scale) if gaussian else discrete_laplace(stream, scale)
    return draws


class SeededNoise:
    """A `Noise` that draws what the kernels above would draw from the same stream."""

    def __init__(self, stream: np.ndarray) -> None:
        self.stream = stream

    def laplace(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-|z| / scale)."""
        return _draws(self.stream, False, float(scale), size)

    def gaussian(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-z² / 2 scale²)."""
        return _draws(self.stream, True, float(scale), size)
