"""What Vowpal Wabbit's formats share: a decision, and the label that records it."""

from typing import NamedTuple

from quietarm._checks import number, shown
from quietarm.errors import InvalidInput


class Example(NamedTuple):
    """A labelled decision. `offered` is None where the log does not list the actions."""

    line: int
    offered: list[str] | None
    action: str
    cost: float
    probability: float
    features: dict[str, float]
    kept: float = 1.0


class Label(NamedTuple):
    """The action that was taken, what it cost, and how likely it was."""

    action: str
    cost: float
    probability: float


def _float(text: str, place: str) -> float:
    try:
        return number(float(text), place)
    except ValueError:
        raise InvalidInput(f"{place}: {shown(text)} is not a number. Fix the line.") from None


def parsed_label(words: list[str], place: str) -> tuple[Label | None, list[str] | None]:
    """The label among words such as 1 2:0.5:0.25 3, and the actions on offer if they list some."""
    labels, offered = [], []
    for word in words:
        action, *values = word.split(":")
        if len(values) == 2:
            labels.append(Label(action, *(_float(value, place) for value in values)))
        elif values:
            raise InvalidInput(f"{place}: write {shown(word)} as action:cost:probability.")
        if values or action.isdecimal():
            offered.append(action)
    if len(labels) > 1:
        raise InvalidInput(f"{place} has costs for several actions. Keep that of the one taken.")
    return labels[0] if labels else None, offered if len(offered) > 1 else None
