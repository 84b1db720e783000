"""Compiling kernels with Numba. This package alone relies on Numba's internals."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

import numba

# The versions whose internals `dispatch` and `cache` were tested with. Any other runs `plain`.
TESTED_VERSIONS = ("0.68",)
KEEPS_KERNELS = ".".join(numba.__version__.split(".")[:2]) in TESTED_VERSIONS
_compiler = import_module(f"{__name__}.{'dispatch' if KEEPS_KERNELS else 'plain'}")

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


def callback(function: F) -> F:
    """A function for kernels to call, which takes the GIL back with `numba.objmode`.

    Python's exceptions pass through it.
    """
    return cast(F, _compiler.compile_callback(function))


def generic(declaration: Callable[..., Any]) -> Any:
    """A function whose kernel is picked by the NamedTuple type of its first argument.

    `@name.register(SomeTuple)` above a kernel adds one. The call works from Python and from other
    kernels; passing kernels as arguments instead would defeat the cache.
    """
    return _compiler.make_generic(declaration)


def _compiled(function: F, *, counts_references: bool) -> F:
    if cast(Any, numba.config).DISABLE_JIT:
        return function
    return cast(F, _compiler.compile_kernel(function, counts_references=counts_references))
