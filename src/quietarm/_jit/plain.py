"""Kernels through Numba's public interface alone, for versions whose internals are untested.

Nothing is kept on disk, since Numba's own cache misses a change to a kernel in another file.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
from numba.extending import overload


def compile_kernel(function: Callable[..., Any], *, counts_references: bool) -> Any:
    """A kernel that always counts references, which is only slower."""
    return numba.njit(function, nogil=True, error_model="numpy")


def compile_callback(function: Callable[..., Any]) -> Any:
    """A function that may enter `numba.objmode`."""
    return numba.njit(function)


def make_generic(declaration: Callable[..., Any]) -> Any:
    """A function that passes each call on to the kernel for the type of its first argument."""
    kernels: dict[type, Any] = {}

    def call(*arguments: Any) -> Any:
        return kernels[type(arguments[0])](*arguments)

    @overload(call)
    def call_in_a_kernel(*arguments: Any) -> Any:
        chosen = kernels[arguments[0].instance_class]

        def pass_on(*arguments: Any) -> Any:
            return chosen(*arguments)

        return pass_on

    def register(state_type: type) -> Callable[[Any], Any]:
        def add(implementation: Any) -> Any:
            kernels[state_type] = implementation
            return implementation

        return add

    call.register = register  # type: ignore[attr-defined]
    return wraps(declaration)(call)
