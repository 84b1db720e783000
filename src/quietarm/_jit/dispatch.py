"""Kernels that are turned into machine code once, where Python calls them.

Numba would give every kernel a wrapper for Python, and optimise it and emit its machine code again
inside each of its callers. Here a kernel that another kernel calls is only translated and linked.
"""

import gc
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, cast

import numba
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher
from numba.core.typing import make_concrete_template

from quietarm._jit.cache import IMPLEMENTATIONS, KernelCache


def compile_kernel(function: Callable[..., Any], *, counts_references: bool) -> Any:
    """A kernel that is kept on disk."""
    return Kernel(function, counts_references=counts_references)


def compile_callback(function: Callable[..., Any]) -> Any:
    """A function that counts references even when a kernel that does not calls it."""
    return cast(Any, numba).njit(function, _nrt=True)


def make_generic(declaration: Callable[..., Any]) -> Any:
    """A function whose kernels are linked into its callers."""
    return Generic(declaration)


class _CalleeLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """That is left to the kernel that this one is linked into."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Kernel(CPUDispatcher):
    """A function that is compiled for each set of argument types that it meets."""

    def __init__(self, function: Callable[..., Any], *, counts_references: bool) -> None:
        options = {
            "nopython": True,
            "nogil": True,
            "error_model": "numpy",
            "no_cfunc_wrapper": True,
            "_nrt": counts_references,
        }
        super().__init__(function, targetoptions=options)
        self._cache: Any = KernelCache(self)
        self._callees: dict[tuple[Any, ...], Any] = {}

    def compile(self, sig: Any) -> Any:
        """Compiling makes so many objects that collecting garbage would take a tenth of it."""
        if not gc.isenabled():
            return super().compile(sig)
        try:
            gc.disable()
            return super().compile(sig)
        finally:
            gc.enable()

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba asks this when another kernel calls this one."""
        # Without `unliteral`, each constant argument would be a type of its own.
        named = {name: types.unliteral(kind) for name, kind in dict(kws).items()}
        pysig, args = self.fold_argument_types(tuple(map(types.unliteral, args)), named)
        if args not in self._callees:
            self._callees[args] = self._translate(args)
        name, signatures = self.py_func.__name__, [self._callees[args].signature]
        return make_concrete_template(name, key=name, signatures=signatures), pysig, args, {}

    def get_overload(self, sig: Any) -> Any:
        """The key under which Numba finds the code to link."""
        return self._callees[tuple(sig)].library

    def _translate(self, arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _CalleeLibrary(cast(Any, self.targetctx).codegen(), self.py_func.__qualname__)
        result = compiler.compile_extra(
            self.typingctx, self.targetctx, self.py_func, arguments, None, flags, {}, library
        )
        self.targetctx.insert_user_function(library, result.fndesc, [library])
        return result


class Generic:
    """Passes each call on to the kernel registered for the type of its first argument."""

    is_compiling = False

    def __init__(self, declaration: Callable[..., Any]) -> None:
        update_wrapper(self, declaration)
        self.kernels: dict[type, Any] = {}
        self._numba_type_ = types.Dispatcher(cast(Any, self))

    def register(self, state_type: type) -> Callable[[Any], Any]:
        """A decorator that makes a kernel the one for `state_type`."""

        def add(implementation: Any) -> Any:
            self.kernels[state_type] = implementation
            IMPLEMENTATIONS.setdefault(state_type, []).append(implementation)
            return implementation

        return add

    def __call__(self, *arguments: Any) -> Any:
        return self.kernels[type(arguments[0])](*arguments)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return self.kernels[args[0].instance_class].get_call_template(args, kws)

    def get_overload(self, sig: Any) -> Any:
        return self.kernels[sig[0].instance_class].get_overload(sig)
