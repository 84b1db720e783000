"""Lists that are remembered by name for good, so that deciding one again changes nothing.

Each is two of the tracker's blobs: whose each row is with its decision's id, and the reply.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.errors import Conflict, InvalidInput
from quietarm.live.engine import Engine
from quietarm.live.tickets import write_arms
from quietarm.store.tracker import DecisionTracker

_ROWS, _REPLY = "list/rows/", "list/reply/"
_ERASED = 0  # in place of a person


class NamedList:
    """One list of people under its name. Use it in one of the tracker's transactions."""

    def __init__(
        self, tracker: DecisionTracker, engine: Engine, name: Any, people: Sequence[bytes | None]
    ) -> None:
        if not people or None in people:
            raise InvalidInput("A list that has a name needs people=, with an id for every row.")
        self._tracker, self._tickets, self._name = tracker, engine.chooser.tickets, name
        self._key, self._people = tracker.hashed_list(name).hex(), _numbers(people)

    def decided(self) -> tuple[Sequence[int], np.ndarray] | None:
        """The ids and the rows that these people were given, if the list has been decided."""
        if (rows := _read_rows(self._tracker, self._key)) is None:
            return None
        kept, asked = rows[0], self._people
        ids, table = self._tickets.replayed(
            rows.item(1, 0), _read(self._tracker, _REPLY + self._key)
        )
        if len(kept) == len(asked) and ((kept == asked) | (kept == _ERASED)).all():
            return ids, table
        # A list that was exported again may be in another order, or lack some of its people.
        order = kept[: len(ids)].argsort(kind="stable")
        found = order[np.searchsorted(kept[order], asked).clip(max=len(ids) - 1)]
        if unknown := np.count_nonzero(kept[found] != asked):
            raise Conflict(
                f"The list {shown(self._name)} has been decided, and {unknown:,} of these people "
                "have no decision in it. Send it as it was, or give a new list a new name."
            )
        return rows[1, found].tolist(), table[found]

    def keep(self, ids: Sequence[int], table: np.ndarray) -> None:
        """Remember the decisions, of which there are fewer than people if the money ran out."""
        rows = np.zeros((2, len(self._people)), np.int64)
        rows[0], rows[1, : len(ids)] = self._people, ids
        _write(self._tracker, _ROWS + self._key, rows.tobytes())
        _write(self._tracker, _REPLY + self._key, self._tickets.reply(ids, table))


def has_lists(tracker: DecisionTracker) -> bool:
    """Whether any list has been given a name."""
    return bool(tracker.blob_names(_ROWS))


def lists_with(tracker: DecisionTracker, person: Any) -> int:
    """How many named lists a person is on."""
    return sum(1 for _ in _holding(tracker, person, ()))


def erase_from_lists(
    tracker: DecisionTracker, engine: Engine, person: Any, ids: Sequence[int]
) -> int:
    """Take a person, and these decisions, off every named list, and say how many had any.

    Their rows stay, so that the others keep their places. An arm that is private gives way to the
    control, or else the first arm, with a probability of 0.
    """
    tickets, layout, count = engine.chooser.tickets, engine.chooser.tickets.layout, 0
    stand_in = engine.control if len(engine.control) else np.zeros(1, np.int64)
    for key, rows, theirs in _holding(tracker, person, ids):
        rows[0, theirs], count = _ERASED, count + 1
        _write(tracker, _ROWS + key, rows.tobytes())
        if engine.chooser.private_arms:
            kept, table = tickets.replayed(rows.item(1, 0), _read(tracker, _REPLY + key))
            for row in theirs[theirs < len(table)]:
                table[row] = 0
                write_arms(layout, table[row], stand_in)
            _write(tracker, _REPLY + key, tickets.reply(kept, table))
    return count


def _holding(
    tracker: DecisionTracker, person: Any, ids: Sequence[int]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each list that has the person or any of the ids: its key, its rows, and which are meant."""
    number = _numbers(list(filter(None, tracker.hashed_people([person]))))
    for name in tracker.blob_names(_ROWS):
        rows = _read_rows(tracker, key := name.removeprefix(_ROWS))
        assert rows is not None
        meant = (np.isin(rows[0], number) | np.isin(rows[1], ids)) & (rows[0] != _ERASED)
        if meant.any():
            yield key, rows, np.flatnonzero(meant)


def _numbers(people: Sequence[Any]) -> np.ndarray:
    """The first half of each hash."""
    return np.frombuffer(b"".join(people), np.int64)[::2].copy()


def _read_rows(tracker: DecisionTracker, key: str) -> np.ndarray | None:
    data = _read(tracker, _ROWS + key)
    return np.frombuffer(bytearray(data), np.int64).reshape(2, -1) if data else None


def _read(tracker: DecisionTracker, name: str) -> bytes:
    return zlib.decompress(data) if (data := tracker.blob(name)) else b""


def _write(tracker: DecisionTracker, name: str, data: bytes) -> None:
    tracker.put_blob(name, zlib.compress(data, 1))
