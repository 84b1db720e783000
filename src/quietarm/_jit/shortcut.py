"""Calling a kernel without working out the types of its arguments each time."""

from importlib import import_module
from typing import Any

import numba

_WORTH_IT = 30  # calls with one key, which together take about as long as finding the types


class Shortcut:
    """Numba takes longer to type a few NamedTuples than a small kernel takes to run.

    The caller promises that the arguments keep their types, array layouts included, for as long as
    it passes the same object as `key`. Nothing checks that.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = self._call = kernel
        self._key: object = None
        self._calls = 0

    def __call__(self, key: object, *arguments: Any) -> Any:
        if key is not self._key:
            self._key, self._call, self._calls = key, self._kernel, 0
        elif self._call is self._kernel:
            self._calls += 1
            if self._calls == _WORTH_IT and hasattr(self._kernel, "compile"):
                self._call = self._kernel.compile(tuple(map(numba.typeof, arguments)))
        return self._call(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shortcut_to, (self._kernel.__module__, self._kernel.__name__)


def _shortcut_to(module: str, name: str) -> Shortcut:
    return Shortcut(getattr(import_module(module), name))
