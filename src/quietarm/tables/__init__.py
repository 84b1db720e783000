"""The one reader of users' tables and networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quietarm.tables.options import ReadOptions

if TYPE_CHECKING:
    from quietarm.tables.networks import read_network
    from quietarm.tables.read import read_table
    from quietarm.tables.table import Table

__all__ = ["ReadOptions", "Table", "read_network", "read_table"]

# Loaded on first use, so that checking a spec does not wait for Polars.
_HOMES = {"Table": "table", "read_network": "networks", "read_table": "read"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
