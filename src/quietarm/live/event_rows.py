"""The arguments of `feedback_events`, checked. `Client` shares this, so it imports no Numba."""

import warnings
from collections.abc import Callable, Iterable
from datetime import date, datetime
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import shown
from quietarm._values import check_rows, is_gap, listed, number_column, people_of
from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.live.metric_values import metric_columns
from quietarm.live.results import EventReceipt
from quietarm.settings.dates import zone_named
from quietarm.store.names import LONGEST_NAME

PIECE = 200_000  # events in one call, where a caller cuts them up
_LATEST = 1e11  # the year 5138 in seconds, but 1973 in milliseconds


class EventRows(NamedTuple):
    """Columns of equal length. `at` is in seconds since 1970."""

    people: list[Any]
    rewards: np.ndarray
    at: np.ndarray
    events: list[Any]
    costs: np.ndarray | None
    metrics: dict[str, np.ndarray]


def event_rows(zone: str | None, **given: Any) -> EventRows:
    """What a caller gave. A time that names no zone is in `zone`."""
    check_rows(**given)
    people = listed(given["people"], "people")
    count, events = len(people), listed(given["events"], "events")
    amounts = {
        name: number_column([values] * count if isinstance(values, Real) else values, name)
        for name in ("rewards", "costs")
        if (values := given[name]) is not None or name == "rewards"
    }
    at, metrics = _seconds(given["at"], zone), metric_columns(given["metrics"], count)
    others: dict[str, Any] = amounts | {"at": at, "events": events}
    for name, column in others.items():
        if len(column) != count:
            raise InvalidInput(
                f"There are {count} people, {len(column)} {name}. Give equally many of each."
            )
    people, events = (people_of(names, count) or [None] * count for names in (people, events))
    _check_names(people, "people", None)
    _check_names(events, "events")
    return EventRows(people, amounts["rewards"], at, events, amounts.get("costs"), metrics)


def _check_names(names: list[Any], place: str, *also: None) -> None:
    for row, name in enumerate(names):
        is_text = type(name) is str and 0 < len(name) <= LONGEST_NAME
        if not (is_text or type(name) is int or name in also):
            raise InvalidInput(
                f"{place}[{row}] is {shown(name)}. Give an integer, or text of 1 to "
                f"{LONGEST_NAME} characters{', or None for a stranger' * len(also)}."
            )


def _seconds(at: Any, zone: str | None) -> np.ndarray:
    cells = at if hasattr(at, "dtype") and np.ndim(at) == 1 else listed(at, "at")
    if all(isinstance(cell, Real) for cell in islice(cells, 1000)):
        seconds = number_column(cells, "at", gaps=True)
    elif isinstance(cells, list) and all(type(x) is datetime and x.tzinfo for x in cells):
        seconds = np.array([cell.timestamp() for cell in cells])
    else:
        seconds = _dated(cells, zone)
    if not (readable := np.abs(seconds) < _LATEST).all():
        row = int(readable.argmin())
        raise InvalidInput(
            f"at[{row}] is {shown(listed(cells, 'at')[row])}, which is not a time. Give a datetime,"
            ' a date, text such as "2030-06-30T18:00+02:00", or seconds since 1970.'
        )
    return seconds


def _dated(cells: Any, zone: str | None) -> np.ndarray:
    from quietarm.tables import ReadOptions, read_table
    from quietarm.tables.moments import moments

    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        cells = cells if cells.dtype == "datetime64[D]" else cells.astype("datetime64[us]")
    elif isinstance(cells, list) or str(cells.dtype) == "object":
        cells = [
            None if is_gap(x) else x.isoformat() if isinstance(x, date) else str(x) for x in cells
        ]
    frame = cells.to_frame("at") if hasattr(cells, "iloc") else {"at": cells}
    table = read_table(frame, ReadOptions(missing="zero"))
    found = moments(table, "at", zone_named(zone) if zone else None, gaps=True)
    if found.without_zone and zone is None:
        message = "at has no time zone, so it is read as UTC. Give it one, or start with timezone=."
        warnings.warn(message, QuietarmWarning, stacklevel=5)
    return found.seconds


def in_pieces(rows: EventRows, size: int, send: Callable[..., EventReceipt]) -> EventReceipt:
    """Give `send` the arguments for `size` events at a time, and add up its receipts."""
    starts = range(0, len(rows.people) or 1, size)
    columns = rows._replace(metrics=rows.metrics or None)._asdict()  # type: ignore[arg-type]
    return _joined([send(**_piece(columns, slice(at, at + size))) for at in starts], starts)


def _piece(columns: dict[str, Any], rows: slice) -> dict[str, Any]:
    given = ((name, column) for name, column in columns.items() if column is not None)
    return {name: _piece(x, rows) if isinstance(x, dict) else x[rows] for name, x in given}


def _joined(receipts: list[EventReceipt], starts: Iterable[int]) -> EventReceipt:
    rows: dict[str, tuple[int, ...]] = {}
    for receipt, start in zip(receipts, starts, strict=True):
        for fate, found in receipt.rows.items():
            rows[fate] = (*rows.get(fate, ()), *(row + start for row in found))
    names = vars(receipts[0]).keys() - {"rows"}
    return EventReceipt(**{x: sum(getattr(each, x) for each in receipts) for x in names}, rows=rows)
