"""Where live noise comes from: OpenDP's exact samplers, with no seed."""

import os
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

_POOL = 256


class Noise(Protocol):
    """A source of independent integer noise."""

    def laplace(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-|z| / scale)."""

    def gaussian(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-z² / 2 scale²)."""


class SecureNoise:
    """Exact discrete noise from OpenDP.

    A call to OpenDP costs as much as ten samples, so a scale that keeps being asked for is drawn
    ahead. Each sample is handed out once: a forked child and a copy both start with none in hand.
    Callers hold their own lock.
    """

    def __init__(self) -> None:
        self._process = os.getpid()
        self._ahead: dict[tuple[str, float], tuple[np.ndarray, int]] = {}

    def laplace(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-|z| / scale)."""
        return self._take("laplace", float(scale), size)

    def gaussian(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-z² / 2 scale²)."""
        return self._take("gaussian", float(scale), size)

    def _take(self, kind: str, scale: float, size: int) -> np.ndarray:
        if self._process != os.getpid() or len(self._ahead) > 64:
            self._process, self._ahead = os.getpid(), {}
        samples, extra = self._ahead.pop((kind, scale), (np.empty(0, np.int64), 0))
        if len(samples) < size:
            zeros = np.zeros(size + extra, np.int64)
            samples = np.array(_measurement(kind, scale)(zeros), np.int64)
            extra = min(2 * extra + 8, _POOL)
        self._ahead[kind, scale] = samples[size:], extra
        return samples[:size]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SecureNoise, ()


@lru_cache(maxsize=256)
def _measurement(kind: str, scale: float) -> Any:
    # Imported here because OpenDP takes seconds to load, and simulation never needs it.
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    if kind == "laplace":
        return measurements.make_laplace(integers, metrics.l1_distance(T="i64"), scale=scale)
    return measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), scale=scale)
