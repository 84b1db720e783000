"""Numbering the groups, nodes and slots of a constraint."""

from collections.abc import Iterable
from typing import Any

from quietarm._checks import shown
from quietarm._values import plain_name
from quietarm.errors import InvalidInput


def numbered(labels: Iterable[Any], place: str) -> dict[Any, int]:
    """Nodes or slots, numbered in order of first appearance."""
    numbers: dict[Any, int] = {}
    for label in labels:
        try:
            numbers.setdefault(label, len(numbers))
            usable = label is not None and bool(label == label)
        except TypeError:
            usable = False
        if not usable:
            raise InvalidInput(f"{shown(label)} cannot name {place}. Use a string or an integer.")
    return numbers


def json_labels(labels: Iterable[Any]) -> list[Any]:
    """Groups, nodes or slots as JSON values: themselves if all are plain, or else their numbers."""
    plain = [plain_name(label) for label in labels]
    return list(range(len(plain))) if None in plain else plain
