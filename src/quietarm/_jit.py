"""Compiling kernels with Numba, and caching them safely."""

import hashlib
import inspect
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload
from platformdirs import user_cache_dir

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from quietarm((?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile `function` on first use, free of the GIL, and keep the result on disk.

    Numba notices changes to a kernel's own file only, and would keep a stale callee. So the cache
    folder is named after the sources of every module that the kernel's module imports, however
    indirectly. Division by zero follows NumPy: it gives an infinity or NaN.
    """
    return _compiled(function, counts_references=True)


def lean(function: F) -> F:
    """A `kernel` that neither makes nor returns arrays, and so need not count references to them.

    That counting can be most of a small kernel's time. Views are allowed; `a[:] = b` is not.
    """
    return _compiled(function, counts_references=False)


def _compiled(function: F, *, counts_references: bool) -> F:
    source = Path(inspect.getfile(function))
    root = _cache_root() if source.is_relative_to(_PACKAGE) else None
    config: Any = numba.config
    usual = config.CACHE_DIR
    if root is not None:
        config.CACHE_DIR = str(root / _fingerprint(source))
    try:
        result = numba.njit(  # type: ignore[call-overload]
            nogil=True,
            error_model="numpy",
            cache=root is not None,
            no_cfunc_wrapper=True,
            _nrt=counts_references,
        )(function)
    finally:
        config.CACHE_DIR = usual
    if hasattr(result, "get_call_template"):
        # Numba would compile a kernel, and all that it calls, again for each constant argument.
        template = result.get_call_template
        result.get_call_template = lambda arguments, named: template(
            tuple(map(numba.types.unliteral, arguments)), named
        )
    return cast(F, result)


def generic(declaration: F) -> Any:
    """A function whose kernel is picked by the NamedTuple type of its first argument.

    `@name.register(SomeTuple)` above a kernel adds one. The call works from Python and from other
    kernels; passing kernels as arguments instead would defeat the cache.
    """
    kernels: dict[type, Any] = {}

    def dispatch(*arguments: Any) -> Any:
        return kernels[type(arguments[0])](*arguments)

    def compiled(*arguments: Any) -> Any:
        chosen = kernels[arguments[0].instance_class]
        return lambda *arguments: chosen(*arguments)

    def register(state_type: type) -> Callable[[F], F]:
        return lambda implementation: kernels.setdefault(state_type, implementation)

    overload(dispatch, strict=False, jit_options={"forceinline": True})(compiled)
    result: Any = wraps(declaration)(dispatch)
    result.register, result.kernels = register, kernels
    return result


@cache
def _cache_root() -> Path | None:
    root = Path(os.environ.get("QUIETARM_CACHE") or user_cache_dir("quietarm"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return None
    return root


@cache
def _fingerprint(source: Path) -> str:
    seen, waiting = set(), [source]
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            waiting += _read(path)[1]
    return hashlib.sha256(b"".join(_read(path)[0] for path in sorted(seen))).hexdigest()[:20]


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A module's digest, and the files of this package that it imports at the top level."""
    text = source.read_text(encoding="utf-8")
    # A registry imports its neighbours by listing its folder.
    imported = list(source.parent.glob("*.py")) if source.name == "registry.py" else []
    for module, names in _IMPORT.findall(text):
        base = _PACKAGE.joinpath(*module.split("."))
        for stem in (base, *(base / name for name in re.findall(r"\w+", names))):
            if stem != _PACKAGE:
                imported += [stem.with_suffix(".py"), stem / "__init__.py"]
    return hashlib.sha256(text.encode()).digest(), [path for path in imported if path.is_file()]
