"""Checking the names of arms, and the collections that hold them."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from quietarm._checks import shown
from quietarm.errors import InvalidInput

Arm = str | int


def listed(items: Any, place: str) -> list[Any]:
    """A collection as a list. A set is sorted, since its order changes between processes."""
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InvalidInput(f"{place} must be a list, not {shown(items)}.")
    if isinstance(items, set | frozenset):
        return sorted(items, key=lambda item: (0, item) if type(item) is int else (1, repr(item)))
    return list(items)


def mapping(items: Any, place: str, example: str) -> dict[Any, Any]:
    """A mapping as a dict."""
    if not isinstance(items, Mapping):
        raise InvalidInput(f"{place} must be a dict such as {example}, not {shown(items)}.")
    return dict(items)


def arm_names(arms: Any, place: str) -> tuple[Arm, ...]:
    """At least one name, each a string or an integer, and no two alike even as text."""
    names: dict[str, Arm] = {}
    for given in listed(arms, place):
        name = _plain(given)
        if name is None:
            raise InvalidInput(
                f"{place} holds {shown(given)}. Name each arm by a string or integer."
            )
        if str(name) in names:
            raise InvalidInput(f"Arm {shown(name)} is repeated in {place}. List each arm once.")
        names[str(name)] = name
    if not names:
        raise InvalidInput(f"{place} is empty, so no set is feasible. Give at least one arm.")
    return tuple(names.values())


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
    plain = [_plain(label) for label in labels]
    return list(range(len(plain))) if None in plain else plain


def _plain(name: Any) -> Arm | None:
    if isinstance(name, str):
        return str.__str__(name)
    return int(name) if isinstance(name, Integral) and not isinstance(name, bool) else None
