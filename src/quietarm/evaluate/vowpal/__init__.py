"""Vowpal Wabbit's logs of contextual decisions, as tables: --cb, --cb_adf, --json and --dsjson.

Their labels are costs, so a reward is minus the cost. Shared features become context columns.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import counted
from quietarm.errors import InvalidInput
from quietarm.evaluate.vowpal.events import json_example
from quietarm.evaluate.vowpal.examples import Example
from quietarm.evaluate.vowpal.text import text_examples
from quietarm.tables import ReadOptions, Table
from quietarm.tables.records import json_records, skipped_lines

_MOST_FEATURES = 100
_JSON_KEY = re.compile(
    rb'"_multi"|"_label_(?:cost|probability)"|"_label"\s*:\s*(?:\{|"[^"]*:)', re.IGNORECASE
)
_FIRST_LINE = re.compile(rb"\s*(?:shared\s*|[^\s:]*:[^\s:]+:\S+\s+(?:\S+\s*)?|'\S+\s*)?\|")
_LABELLED_LINE = re.compile(rb"(?m)^(?:\d+ +)*\w+:[-+.\de]+:(?:0?\.\d+|1|1\.0*)\b[^|\n]*\|")


def vowpal_format(data: bytes) -> str | None:
    """Whether the start of a file is Vowpal Wabbit's "json" or "text", if either."""
    head = data.lstrip()
    if head.startswith((b"{", b"[")):
        return "json" if _JSON_KEY.search(head) else None
    lines = [line.rstrip() for line in head.splitlines()[:20] if line.strip()]
    if not lines or not all(b"|" in line for line in lines[:2]):
        return None
    starts_right = _FIRST_LINE.match(lines[0]) and not lines[0].endswith(b"|")
    return "text" if starts_right or _LABELLED_LINE.search(head) else None


def _examples(text: str, name: str, form: str, skipped: list[int] | None) -> list[Example | None]:
    """Given the list `skipped`, the lines of broken examples go there and are not refused."""
    readers: Iterator[tuple[int, Callable[[], Example | None]]]
    if form == "json":
        events = json_records(text, name, skipped)
        readers = ((line, partial(json_example, event, line, name)) for line, event in events)
    else:
        readers = text_examples(text, name)
    found = []
    for line, read in readers:
        try:
            found.append(read())
        except InvalidInput:
            if skipped is None:
                raise
            skipped.append(line)
    return found


def vowpal_table(text: str, name: str, form: str, options: ReadOptions, *, private: bool) -> Table:
    """The labelled examples, with columns as in the operator's log and "sampling weight"."""
    skipped = list[int]() if options.missing == "skip" else None
    found = _examples(text, name, form, skipped)
    rows = [row for row in found if row is not None]
    if private and len(rows) < len(found):
        raise InvalidInput(
            f"{name} has examples with no label. A private estimate cannot skip them, as their "
            "number would show. Give each a label, such as a cost of 0."
        )
    if not rows:
        raise InvalidInput(
            f"{name} has no example with a label, so it holds no rewards. In text, a space must "
            "stand between a label and the bar."
        )
    notes = [
        f"{name}: labels are costs, so each reward is minus the cost.",
        *skipped_lines(name, skipped),
    ]
    if unused := len(found) - len(rows):
        notes.append(f"{name}: left out {counted(unused, 'example')} with no label to learn from.")
    columns: dict[str, Any] = {
        "action": [row.action for row in rows],
        "reward": [0.0 - row.cost for row in rows],
        "propensity": [row.probability for row in rows],
    }
    if any(row.offered for row in rows):
        columns["allowed"] = pl.Series([row.offered for row in rows], dtype=pl.List(pl.String))
    if any(row.kept < 1 for row in rows):
        columns["sampling weight"] = [1 / row.kept for row in rows]
        notes.append(f"{name}: an event kept with chance 1 - pdrop counts 1 / (1 - pdrop) times.")
    common = Counter(key for row in rows for key in row.features).most_common(_MOST_FEATURES)
    for key, _ in common:
        columns[f"context.{key.lstrip('.')}"] = [row.features.get(key, 0.0) for row in rows]
    lines = np.array([row.line for row in rows])
    return Table(pl.DataFrame(columns), name, options, lines=lines, notes=notes)
