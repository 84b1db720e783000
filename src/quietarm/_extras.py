"""Importing optional dependencies."""

from importlib import import_module
from typing import Any

from quietarm.errors import MissingExtra


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f'This needs {module}, from the "{extra}" extra. Run: pip install "quietarm[{extra}]"'
        ) from error
