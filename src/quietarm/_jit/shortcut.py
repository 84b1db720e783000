"""Calling a kernel without working out the types of its arguments each time."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numba

_WORTH_IT = 30  # calls with one key, which together take about as long as finding the types


class Shortcut:
    """Numba takes longer to type a few NamedTuples than a small kernel takes to run.

    The caller promises that the arguments of `call` keep their types, array layouts included, until
    it calls `start`. Nothing checks that. `key` is for whatever tells the caller when to.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.key: object = None
        self.call = self._counted
        self._calls = 0

    def start(self, key: object) -> Callable[..., Any]:
        """Take a new key, and give `call`. It is a plain attribute, to spare a Python call."""
        self.key, self.call, self._calls = key, self._counted, 0
        return self.call

    def _counted(self, *arguments: Any) -> Any:
        self._calls += 1
        if self._calls == _WORTH_IT and hasattr(self._kernel, "compile"):
            self.call = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self._kernel(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shortcut_to, (self._kernel.__module__, self._kernel.__name__)


def _shortcut_to(module: str, name: str) -> Shortcut:
    return Shortcut(getattr(import_module(module), name))
