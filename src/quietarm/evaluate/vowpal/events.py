"""Vowpal Wabbit's JSON (--json) and the Decision Service's (--dsjson): an object a decision."""

import math
from collections.abc import Iterator
from typing import Any

from quietarm._checks import number
from quietarm.errors import InvalidInput
from quietarm.evaluate.vowpal.examples import Example, parsed_label


def _features(value: Any, key: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for inner, item in value.items():
            if inner == "_text":
                yield from ((f"{key}.{word}", 1.0) for word in str(item).split())
            elif not inner.startswith("_"):
                yield from _features(item, f"{key}.{inner}")
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from _features(item, key if isinstance(item, dict) else f"{key}.{place}")
    elif isinstance(value, str):
        yield f"{key}={value}", 1.0
    elif value is not None and abs(value) < math.inf:
        yield key, float(value)


def _label_of(record: dict[str, Any], place: str) -> dict[str, Any] | None:
    """The label as text, as an object or as keys such as _label_cost, in any letter case."""
    given = record.get("_label", {})
    if isinstance(given, str):
        label, offered = parsed_label(given.split(), place)
        return label and label._asdict() | {"offered": offered}
    parts = {key.lower(): value for key, value in given.items()}
    parts |= {key[7:].lower(): value for key, value in record.items() if key[:7] == "_label_"}
    placeholder = parts.get("action") == parts.get("probability") == 0
    return None if parts.get("cost", "NaN") == "NaN" or placeholder else parts


def _example(event: dict[str, Any], line: int, place: str) -> Example | None:
    inner = event.get("c")
    is_service = isinstance(inner, dict) and ("_multi" in inner or isinstance(event.get("a"), list))
    context = event["c"] if is_service else event
    ranking = event.get("a", []) if is_service or "p" in event else []
    actions = context.get("_multi", [])
    labels = [(event.get("_labelIndex"), _label_of(event, place))]
    labels += [(index, _label_of(action, place)) for index, action in enumerate(actions)]
    found = [(index, label) for index, label in labels if label]
    if not found or event.get("_skipLearn"):
        return None
    ((index, label),) = found
    tags = [action.get("_tag") for action in actions]
    offered: list[str] | None = [str(i + 1) for i in range(len(actions) or len(ranking))]
    if tags and all(tags) and len(set(tags)) == len(tags):
        offered = [str(tag) for tag in tags]
    if offered:
        index = int(label.get("action") or ranking[0]) - 1 if index is None else index
        action = offered[range(len(offered)).index(index)]
    else:
        offered, action = label.get("offered"), str(label["action"])
    probability = label["probability"] if "probability" in label else event["p"][0]
    dropped = number(event.get("pdrop", 0.0), f"{place}: pdrop")
    if not 0 <= dropped < 1:
        raise InvalidInput(f"{place}: pdrop is {dropped:g}. It must be at least 0 and below 1.")
    cost = number(label["cost"], f"{place}: the cost")
    probability = number(probability, f"{place}: the probability")
    features = {} if ranking and not is_service else dict(_features(context))
    return Example(line, offered, action, cost, probability, features, 1 - dropped)


def json_example(event: dict[str, Any], line: int, name: str) -> Example | None:
    """One event's decision, or None if it has no label."""
    place = f"{name}, line {line}"
    try:
        return _example(event, line, place)
    except InvalidInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise InvalidInput(
            f"{place}: a DSJSON event needs one label, with a cost and a probability, for one of "
            'its actions ("_labelIndex" among "_multi"), as does plain JSON. Fix or remove it.'
        ) from None
