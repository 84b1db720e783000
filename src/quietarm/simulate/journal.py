"""Finished runs on disk, so that an interrupted sweep goes on where it stopped.

The file has a line a run: its key, then JSON. The key is a digest of the package's source and of
all the run's inputs, so a result is never reused after either has changed, and a sweep that only
gains values keeps what it had.
"""

import dataclasses
import hashlib
import json
import pickle
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from quietarm.constraints import Constraint
from quietarm.privacy.guarantee import Guarantee

# What a run gives back: JSON values, NumPy arrays and guarantees.
Record = dict[str, Any]


@cache
def source_digest() -> str:
    """A digest of the package's code."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"), key=Path.as_posix)
    return digest([path.read_text(encoding="utf-8") for path in sources])


def digest(value: Any) -> str:
    """A digest of a value's content, the same in every process."""
    total = hashlib.sha256()
    for part in _parts(value):
        total.update(len(part).to_bytes(8, "big") + part)
    return total.hexdigest()[:32]


def _parts(value: Any) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    if isinstance(value, Constraint):
        value = value.describe()
    elif isinstance(value, BaseModel):  # its pickle holds a set, whose order varies
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        yield str(len(value)).encode()
        for item in value:
            yield from _parts(item)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif value is None or isinstance(value, str | int | float):
        yield repr(value).encode()
    else:
        yield pickle.dumps(value)


class Journal:
    """An append-only file of records. A line cut short by a crash is passed over."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def find(self, keys: set[str]) -> dict[str, Record]:
        """The records that are stored under any of these keys."""
        found = {}
        with self._path.open("rb") as lines:
            for line in lines:
                key, _, text = line.decode(errors="replace").partition(" ")
                if key in keys:
                    try:
                        found[key] = json.loads(text, object_hook=_decoded)
                    except ValueError:
                        continue
        return found

    def add(self, key: str, record: Record) -> None:
        """Store a record."""
        # The newline goes first, to end any line that a crash left open.
        with self._path.open("ab") as file:
            file.write(f"\n{key} {json.dumps(record, default=_encoded)}".encode())


def _encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"@array": value.ravel().tolist(), "type": value.dtype.str, "shape": value.shape}
    if isinstance(value, Guarantee):
        return {"@guarantee": value.as_dict()}
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a run's record cannot hold {type(value).__name__}")


def _decoded(value: dict[str, Any]) -> Any:
    if "@array" in value:
        return np.array(value["@array"], value["type"]).reshape(value["shape"])
    return Guarantee.from_dict(value["@guarantee"]) if "@guarantee" in value else value
