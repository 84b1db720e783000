"""What callers report of metrics, checked. `Client` shares this, so it imports no Numba."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from quietarm._checks import number, shown
from quietarm._values import is_gap, is_mapping, listed, mapping, number_column
from quietarm.errors import InvalidInput
from quietarm.settings.trials import check_declared

_EXAMPLE = '{"revenue": 83.2}'


def packed(given: Any, declared: Mapping[str, Any] | None) -> bytes:
    """One decision's metrics, as they follow its outcome. One that is left out is 0."""
    values = {} if given is None else mapping(given, "metrics", _EXAMPLE)
    check_declared(values, declared, "metrics")
    row = [number(values.get(name, 0), f"metrics[{shown(name)}]") + 0.0 for name in declared or ()]
    return np.array(row).tobytes()


def metric_columns(given: Any, count: int, *, gaps: bool = False) -> dict[str, np.ndarray]:
    """A column for each metric: from a table, {name: column or number}, or a dict for each row."""
    if given is None:
        return {}
    if hasattr(given, "columns"):
        given = {name: given[name] for name in given.columns}
    elif not isinstance(given, Mapping):
        rows: list[Any] = [{} if is_gap(row) else row for row in listed(given, "metrics")]
        if not all(map(is_mapping, rows)):
            raise InvalidInput('metrics must name its columns, as in {"revenue": [83.2, 0]}.')
        names = dict.fromkeys(name for row in rows for name, _ in row.items())
        given = {name: [row.get(name, 0) for row in rows] for name in names}
    columns = {}
    for name, values in given.items():
        place = f"metrics[{shown(name)}]"
        values = [values] * count if isinstance(values, Real) else values
        columns[name] = column = number_column(values, place, gaps=gaps)
        if len(column) != count:
            raise InvalidInput(f"{place} has {len(column)} values for {count} rows. Give one each.")
    return columns


def metric_table(
    columns: Mapping[str, np.ndarray], declared: Mapping[str, Any] | None, count: int
) -> np.ndarray:
    """The same, with a column for each declared metric."""
    check_declared(columns, declared, "metrics")
    table = np.zeros((count, len(declared or ())))
    for place, name in enumerate(declared or ()):
        table[:, place] += columns.get(name, 0.0)
    return table


def with_metrics(outcomes: list[Any], table: np.ndarray, declared: Any) -> list[Any]:
    """Outcomes with their rows of a `metric_table`. A row that has a gap is refused."""
    if not table.size:
        return outcomes
    joined = [
        outcome + row.tobytes() if type(outcome) is bytes else outcome
        for outcome, row in zip(outcomes, table, strict=True)
    ]
    for row in np.flatnonzero(~np.isfinite(table).all(axis=1)).tolist():
        name = next(x for x, y in zip(declared, table[row], strict=True) if not math.isfinite(y))
        joined[row] = InvalidInput(
            f"metrics[{shown(name)}][{row}] is not a finite number. Give 0 where there was none."
        )
    return joined
