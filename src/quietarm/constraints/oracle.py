"""Calling a user's independence oracle from compiled code."""

import itertools
import weakref
from collections.abc import Callable

import numba
import numpy as np

from quietarm._jit import callback

_ORACLES: dict[int, Callable[[list[int]], bool]] = {}
_HANDLES = itertools.count()


def lend(oracle: Callable[[list[int]], bool], owner: np.ndarray) -> int:
    """A handle by which kernels can call `oracle` for as long as `owner` lives."""
    handle = next(_HANDLES)
    _ORACLES[handle] = oracle
    weakref.finalize(owner, _ORACLES.pop, handle)
    return handle


def _call(handle: int, arms: np.ndarray) -> bool:
    return _ORACLES[handle](arms.tolist())


@callback
def ask(handle: int, arms: np.ndarray, count: int) -> bool:
    """Whether the oracle calls the first `count` of `arms` independent."""
    asked = arms[:count].copy()
    with numba.objmode(answer="boolean"):
        answer = _call(handle, asked)
    return answer  # noqa: RET504 (Numba cannot return from within objmode)
