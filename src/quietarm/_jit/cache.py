"""Compiled kernels on disk: one file each, named after all that its machine code depends on.

No path or time is part of the name, so a filled folder can be moved, shared or made read-only. A
file that is damaged, or cannot be read or written, only means compiling again.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps
from platformdirs import user_cache_dir

IMPLEMENTATIONS: dict[type, list[Any]] = {}  # the kernels that generics pick for each NamedTuple
_FORMAT = 1  # raise it when a change to this package changes the machine code
_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    return Path(os.environ.get("QUIETARM_CACHE") or user_cache_dir("quietarm"))


class KernelCache(NullCache):
    """One kernel's files, behind Numba's interface for caches."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig)
        try:
            stored = path.read_bytes() if path else b""
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        target_context.refresh()
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._path(sig)
        if path is None or cres.library.has_dynamic_globals:
            return
        payload = dumps(cres._reduce())
        partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()

    def _path(self, signature: Any) -> Path | None:
        """None if the kernel uses code from outside quietarm, which may not load by its name."""
        seen: dict[int, Any] = {}
        facts = list(_facts((self._kernel, *signature), seen))
        if any(not each.__module__.startswith("quietarm.") for each in seen.values()):
            return None
        machine = self._kernel.targetctx.codegen().magic_tuple()
        versions = _FORMAT, sys.implementation.cache_tag, numba.__version__, np.__version__
        checked = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        digest = hashlib.sha256(repr((facts, machine, versions, checked)).encode()).hexdigest()
        return cache_folder() / f"{self._kernel.__name__}-{digest[:32]}.kernel"


def _facts(value: Any, seen: dict[int, Any]) -> Iterator[object]:
    """All that compiled code takes from `value`, however indirectly. Numba itself would notice
    changes to a kernel's own file only, and keep a stale callee or constant."""
    if isinstance(value, Dispatcher):
        yield sorted(value.targetoptions.items())
        yield from _facts(value.py_func, seen)
    elif isinstance(value, types.Type):
        yield str(value)
        if isinstance(value, types.BaseTuple):
            yield from _facts((getattr(value, "instance_class", None), *cast(Any, value)), seen)
    elif isinstance(value, tuple):
        yield len(value)
        for item in value:
            yield from _facts(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, int | float | str | bytes | np.generic | None):
        yield value
    else:
        yield getattr(value, "__module__", None), getattr(value, "__name__", None)
        if id(value) not in seen and _is_followed(value):
            seen[id(value)] = value
            yield from _facts(_contents(value), seen)


def _is_followed(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return value.__module__.partition(".")[0] not in ("numpy", "numba")
    return isinstance(value, type) and hasattr(value, "_fields")


def _contents(value: Any) -> tuple[Any, ...]:
    """What a NamedTuple's class or a function consists of."""
    if isinstance(value, type):
        fields: Any = value
        return fields._fields, *fields._field_defaults.values(), *IMPLEMENTATIONS.get(value, ())
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return value.__defaults__, *cells, *_code_contents(value.__code__, value)


def _code_contents(code: CodeType, function: FunctionType) -> Iterator[Any]:
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_contents(constant, function)
        elif constant is None or constant is not function.__doc__:
            yield tuple(sorted(constant)) if isinstance(constant, frozenset) else constant
    for name in code.co_names:
        yield (used := function.__globals__.get(name))
        if isinstance(used, ModuleType) and used.__name__.startswith("quietarm."):
            yield tuple(vars(used).get(attribute) for attribute in code.co_names)
