"""Vowpal Wabbit's text: a line for each decision (--cb), or for each action (--cb_adf)."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from quietarm.errors import InvalidInput
from quietarm.evaluate.vowpal.examples import Example, parsed_label


class _Line(NamedTuple):
    number: int
    words: list[str]
    features: str | None

    @property
    def is_labelled(self) -> bool:
        return any(":" in word for word in self.words)


def _split(number: int, text: str) -> _Line:
    """Vowpal Wabbit takes a last word that touches the bar, or starts with ', for a tag."""
    head, bar, features = text.partition("|")
    words = head.split()
    if words and (words[-1].startswith("'") or not head[-1].isspace()):
        words.pop()
    return _Line(number, words, features if bar else None)


def _features(text: str) -> dict[str, float]:
    features = {}
    for section in text.split("|"):
        space, *words = re.split(r"\s+", section.rstrip())
        for word in words:
            key, colon, written = word.partition(":")
            try:
                value = float(written) if colon else 1.0
            except ValueError:
                key, value = f"{key}={written}", 1.0
            if math.isfinite(value):
                features[f"{space.partition(':')[0]}.{key}"] = value
    return features


def _place(line: _Line, name: str) -> str:
    place = f"{name}, line {line.number}"
    if line.features is None:
        raise InvalidInput(f'{place} has no "|", so it is not Vowpal Wabbit text. Fix the line.')
    return place


def _from_line(line: _Line, name: str) -> Example | None:
    label, offered = parsed_label(line.words, _place(line, name))
    return label and Example(line.number, offered, *label, _features(line.features or ""))


def _from_lines(lines: list[_Line], name: str) -> Example | None:
    features: dict[str, float] = {}
    labelled, count = [], 0
    for line in lines:
        place = _place(line, name)
        if line.words[:1] == ["shared"]:
            features = _features(line.features or "")
            continue
        if label := parsed_label(line.words, place)[0]:
            labelled.append((line.number, label._replace(action=str(count))))
        count += 1
    if len(labelled) > 1:
        raise InvalidInput(
            f"{name}, line {labelled[1][0]}: a second label in one example. In cb_adf text each "
            "action has a line, and an empty line ends the example."
        )
    if not labelled:
        return None
    return Example(labelled[0][0], [str(i) for i in range(count)], *labelled[0][1], features)


def _has_line_a_decision(blocks: list[list[_Line]]) -> bool:
    lines = [line for block in blocks for line in block]
    if any(line.words[:1] == ["shared"] for line in lines):
        return False
    labelled = [line for line in lines if line.is_labelled]
    counts_from_one = not any(line.words[0].startswith("0:") for line in labelled)
    unbroken = len(blocks) == 1 and len(labelled) > 1 and counts_from_one
    return unbroken or len(labelled) > len(lines) / 2


def text_examples(text: str, name: str) -> Iterator[tuple[int, Callable[[], Example | None]]]:
    """Each example's first line, and a function that reads it: None if it has no label."""
    runs = groupby(enumerate(text.split("\n"), 1), lambda line: bool(line[1].strip()))
    blocks = [[_split(*line) for line in run] for filled, run in runs if filled]
    if _has_line_a_decision(blocks):
        return ((line.number, partial(_from_line, line, name)) for run in blocks for line in run)
    return ((block[0].number, partial(_from_lines, block, name)) for block in blocks)
