"""Compiling kernels with Numba. This package alone relies on Numba's internals."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from quietarm._jit.dispatch import Generic, Kernel

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use, free of the GIL, and keep the result on disk.

    Division by zero follows NumPy: it gives an infinity or NaN. A kernel may not call itself.
    """
    return _compiled(function, counts_references=True)


def lean(function: F) -> F:
    """A `kernel` that neither makes nor returns arrays, and so need not count references to them.

    That counting can be most of a small kernel's time. Views are allowed; `a[:] = b` is not.
    """
    return _compiled(function, counts_references=False)


def generic(declaration: Callable[..., Any]) -> Any:
    """A function whose kernel is picked by the NamedTuple type of its first argument.

    `@name.register(SomeTuple)` above a kernel adds one. The call works from Python and from other
    kernels; passing kernels as arguments instead would defeat the cache.
    """
    return Generic(declaration)


def _compiled(function: F, *, counts_references: bool) -> F:
    if cast(Any, numba.config).DISABLE_JIT:
        return function
    return cast(F, Kernel(function, counts_references=counts_references))
