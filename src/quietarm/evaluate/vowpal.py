"""Vowpal Wabbit's logs of contextual decisions, cb_adf text and DSJSON, as tables.

Their labels are costs, so a reward is minus the cost. Shared features become context columns.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quietarm._checks import number, shown
from quietarm.errors import InvalidInput
from quietarm.tables import ReadOptions, Table
from quietarm.tables.records import json_records
from quietarm.tables.table import counted

_MOST_FEATURES = 100
_TEXT_LINE = re.compile(rb"\s*(?:shared\s*|\S*:\S+:\S+\s+(?:\S+\s*)?|'\S+\s*)?\|")


class _Decision(NamedTuple):
    line: int
    offered: list[str]
    chosen: int
    cost: float
    probability: float
    features: dict[str, float]
    kept: float = 1.0


def vowpal_format(data: bytes) -> str | None:
    """Which of the two formats this UTF-8 text is in, if either."""
    head = data[: 2**20].lstrip()
    if head.startswith((b"{", b"[")):
        return "dsjson" if re.search(rb'"_label_(?:cost|probability)"|"_multi"', head) else None
    lines = [line for line in head.split(b"\n", 20)[:20] if line.strip()]
    is_text = all(_TEXT_LINE.match(line) and not line.rstrip().endswith(b"|") for line in lines[:1])
    return "cb_adf" if is_text and all(b"|" in line for line in lines[:2]) else None


def _float(text: str, place: str) -> float:
    try:
        return number(float(text), place)
    except ValueError:
        raise InvalidInput(f"{place}: {shown(text)} is not a number. Fix the line.") from None


def _text_features(text: str, place: str) -> dict[str, float]:
    features = {}
    for section in text.split("|"):
        space, *words = re.split(r"\s+", section.rstrip())
        for word in words:
            key, colon, value = word.partition(":")
            features[f"{space.partition(':')[0]}.{key}"] = _float(value, place) if colon else 1.0
    return features


def _text_example(lines: list[tuple[int, str]], name: str) -> _Decision | None:
    features: dict[str, float] = {}
    labels, offered = [], 0
    for line, text in lines:
        place = f"{name}, line {line}"
        head, bar, rest = text.partition("|")
        if not bar:
            raise InvalidInput(f'{place} has no "|", so it is not cb_adf text. Fix the line.')
        word = next(iter(head.split()), "")
        if word == "shared":
            features = _text_features(rest, place)
            continue
        if ":" in word and not word.startswith("'"):
            if len(parts := word.split(":")) != 3:
                raise InvalidInput(f"{place}: write {shown(word)} as action:cost:probability.")
            labels.append((line, offered, _float(parts[1], place), _float(parts[2], place)))
        offered += 1
    if len(labels) > 1:
        raise InvalidInput(
            f"{name}, line {labels[1][0]}: a second label in one example. In cb_adf text each "
            "action has a line, and an empty line ends the example."
        )
    if not labels:
        return None
    line, chosen, cost, probability = labels[0]
    return _Decision(line, [str(i) for i in range(offered)], chosen, cost, probability, features)


def _text_decisions(text: str, name: str) -> Iterator[_Decision | None]:
    example: list[tuple[int, str]] = []
    for line, content in enumerate([*text.split("\n"), ""], 1):
        if content.strip():
            example.append((line, content))
        elif example:
            yield _text_example(example, name)
            example = []


def _json_features(value: Any, key: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for inner, item in value.items():
            if not inner.startswith("_"):
                yield from _json_features(item, f"{key}.{inner}")
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from _json_features(item, key if isinstance(item, dict) else f"{key}.{place}")
    elif isinstance(value, str):
        yield f"{key}={value}", 1.0
    elif value is not None and abs(value) < math.inf:
        yield key, float(value)


def _json_decision(event: dict[str, Any], line: int, name: str) -> _Decision | None:
    if "_label_cost" not in event or event.get("_skipLearn"):
        return None
    place = f"{name}, line {line}"
    try:
        context, ranking = event.get("c", {}), event.get("a", [])
        tags = [action.get("_tag") for action in context.get("_multi", [])]
        offered = [str(i + 1) for i in range(len(tags) or len(ranking))]
        if tags and all(tags) and len(set(tags)) == len(tags):
            offered = [str(tag) for tag in tags]
        chosen = event.get("_labelIndex")
        if chosen is None:
            chosen = (event.get("_label_Action") or ranking[0]) - 1
        probability = (
            event["_label_probability"] if "_label_probability" in event else event["p"][0]
        )
        chosen, features = range(len(offered)).index(chosen), dict(_json_features(context))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise InvalidInput(
            f'{place}: a DSJSON event needs its actions ("a" or "_multi"), the one chosen among '
            'them ("_labelIndex") and "_label_probability". Fix or remove the line.'
        ) from None
    dropped = number(event.get("pdrop", 0.0), f"{place}: pdrop")
    if not 0 <= dropped < 1:
        raise InvalidInput(f"{place}: pdrop is {dropped:g}. It must be at least 0 and below 1.")
    cost = number(event["_label_cost"], f"{place}: _label_cost")
    probability = number(probability, f"{place}: _label_probability")
    return _Decision(line, offered, chosen, cost, probability, features, 1 - dropped)


def vowpal_table(text: str, name: str, form: str, options: ReadOptions, *, private: bool) -> Table:
    """The labelled examples, with columns as in the operator's log and "sampling weight"."""
    if form == "dsjson":
        found = [_json_decision(event, line, name) for line, event in json_records(text, name)]
    else:
        found = list(_text_decisions(text, name))
    rows = [row for row in found if row is not None]
    if private and len(rows) < len(found):
        raise InvalidInput(
            f"{name} has examples with no label. A private estimate cannot skip them, as their "
            "number would show. Give each a label, such as a cost of 0."
        )
    if not rows:
        raise InvalidInput(f"{name} has no example with a label, so it holds no rewards.")
    notes = [f"{name}: labels are costs, so each reward is minus the cost."]
    if unused := len(found) - len(rows):
        notes.append(f"{name}: left out {counted(unused, 'example')} with no label to learn from.")
    columns: dict[str, Any] = {
        "action": [row.offered[row.chosen] for row in rows],
        "reward": [0.0 - row.cost for row in rows],
        "propensity": [row.probability for row in rows],
        "allowed": [row.offered for row in rows],
    }
    if any(row.kept < 1 for row in rows):
        columns["sampling weight"] = [1 / row.kept for row in rows]
        notes.append(f"{name}: an event kept with chance 1 - pdrop counts 1 / (1 - pdrop) times.")
    common = Counter(key for row in rows for key in row.features).most_common(_MOST_FEATURES)
    for key, _ in common:
        columns[f"context.{key.lstrip('.')}"] = [row.features.get(key, 0.0) for row in rows]
    lines = np.array([row.line for row in rows])
    return Table(pl.DataFrame(columns), name, options, lines=lines, notes=notes)
