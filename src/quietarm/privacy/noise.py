"""Where live noise comes from: OpenDP's exact samplers, with no seed."""

import os
import threading
from collections import deque
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, Protocol

import numpy as np

_POOL = 256
# This many samples take OpenDP about a third of a second.
SLOW_DRAW = 20_000


class Noise(Protocol):
    """A source of independent integer noise."""

    def laplace(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-|z| / scale)."""

    def gaussian(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-z² / 2 scale²)."""


def geometric(noise: Noise, scale: float, size: int) -> np.ndarray:
    """Integers z >= 0 with chance proportional to exp(-z / scale), folded from Laplace draws."""
    draws = noise.laplace(scale, size)
    return np.where(draws >= 0, draws, -draws - 1)


class _Stock:
    """Gaussian samples of one scale, which a thread draws ahead. Each is handed out once."""

    def __init__(self, scale: float) -> None:
        self.scale, self.process, self._wanted, self._drawing = scale, os.getpid(), 0, False
        self._chunks: deque[np.ndarray] = deque()
        self._changed = threading.Condition()

    def fill(self, size: int) -> None:
        with self._changed:
            self._wanted = max(self._wanted, -(-size // SLOW_DRAW) + 1)
            if not self._drawing and len(self._chunks) < self._wanted:
                self._drawing = True
                threading.Thread(target=self._draw, name="quietarm-noise", daemon=True).start()

    def _draw(self) -> None:
        try:
            while len(self._chunks) < self._wanted:
                self._chunks.append(_samples("gaussian", self.scale, SLOW_DRAW))
                with self._changed:
                    self._changed.notify_all()
        finally:
            with self._changed:
                self._drawing = False
                self._changed.notify_all()

    def wait(self, size: int) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._chunks) * SLOW_DRAW >= size or not self._drawing
            )

    def take(self, size: int) -> np.ndarray:
        """Samples from the stock, and fresh ones where it runs out."""
        count, chunks = -(-size // SLOW_DRAW), self._chunks
        self._wanted = max(self._wanted - count, 0)
        parts = [
            chunks.popleft() if chunks else _samples("gaussian", self.scale, SLOW_DRAW)
            for _ in range(count)
        ]
        return np.concatenate(parts)[:size]


class SecureNoise:
    """Exact discrete noise from OpenDP.

    A call to OpenDP costs as much as ten samples, so a scale that keeps being asked for is drawn
    ahead. Each sample is handed out once: a forked child and a copy both start with none in hand.
    Callers hold their own lock.
    """

    def __init__(self) -> None:
        self._process = os.getpid()
        self._ahead: dict[tuple[str, float], tuple[np.ndarray, int]] = {}
        self._stock: _Stock | None = None

    def stock(self, scale: float, size: int, *, wait: bool) -> None:
        """Draw Gaussian samples ahead in a thread, until `size` are in hand. It needs no lock."""
        stock = self._stock_of(scale) or _Stock(scale)
        self._stock = stock
        stock.fill(size)
        if wait:
            stock.wait(size)

    def _stock_of(self, scale: float) -> _Stock | None:
        stock = self._stock
        return stock if stock and (stock.scale, stock.process) == (scale, os.getpid()) else None

    def laplace(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-|z| / scale)."""
        return self._take("laplace", float(scale), size)

    def gaussian(self, scale: float, size: int) -> np.ndarray:
        """Integers z with chance proportional to exp(-z² / 2 scale²)."""
        if size >= SLOW_DRAW and (stock := self._stock_of(scale)):
            return stock.take(size)
        return self._take("gaussian", float(scale), size)

    def _take(self, kind: str, scale: float, size: int) -> np.ndarray:
        if self._process != os.getpid() or len(self._ahead) > 64:
            self._process, self._ahead = os.getpid(), {}
        samples, extra = self._ahead.pop((kind, scale), (np.empty(0, np.int64), 0))
        if len(samples) < size:
            samples = _samples(kind, scale, size + extra)
            extra = min(2 * extra + 8, _POOL)
        self._ahead[kind, scale] = samples[size:], extra
        return samples[:size]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SecureNoise, ()


def _samples(kind: str, scale: float, size: int) -> np.ndarray:
    return np.array(_measurement(kind, scale)(np.zeros(size, np.int64)), np.int64)


@lru_cache(maxsize=256)
def _measurement(kind: str, scale: float) -> Any:
    return _maker(kind)(scale=scale)


@cache
def _maker(kind: str) -> Callable[..., Any]:
    # Imported here because OpenDP takes seconds to load, and simulation never needs it.
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    if kind == "laplace":
        return partial(measurements.make_laplace, integers, metrics.l1_distance(T="i64"))
    return partial(measurements.make_gaussian, integers, metrics.l2_distance(T="f64"))
