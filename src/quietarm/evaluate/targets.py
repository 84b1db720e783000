"""The policy to be judged, as its chance of each action in each logged row."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm._addresses import is_database_address
from quietarm._checks import ROUNDING, shown, suggestion
from quietarm._values import number_column
from quietarm.errors import InvalidInput
from quietarm.evaluate.logs import Log, as_chances, refuse_first


@dataclass(frozen=True)
class Target:
    """`logged` is the chance of the action that each row took.

    `chances(rows)` gives those of all the log's actions, with one row if they never vary. It is
    None for a target known only at the logged actions.
    """

    description: str
    logged: np.ndarray
    chances: Callable[[slice], np.ndarray] | None = None
    notes: Sequence[str] = ()


def uniform(log: Log, actions: int | None) -> Target:
    """Every action on offer alike. Where the log does not say, those on offer are `actions`."""
    count = actions or len(log.actions)
    # The wording goes by the header alone, so that no row shows through it.
    among = "the actions on offer" if log.table.find("allowed") else f"{count:,} actions"
    description = f"choosing at random among {among}"
    if log.choices is None:
        every = np.full((1, len(log.actions)), 1 / count)
        logged = np.broadcast_to(1 / count, log.rows)
        return Target(description, logged, lambda _: every)
    each = 1 / np.nan_to_num(log.choices, nan=count)

    def chances(part: slice) -> np.ndarray:
        return each[part, None] * log.offered(part)

    return Target(description, each, chances)


def _fixed(description: str, log: Log, picks: np.ndarray) -> Target:
    """A target that picks one action a row. A pick of -1 is an action that the log lacks."""
    every = np.arange(len(log.actions))
    logged = (picks == log.chosen).astype(float)
    return Target(description, logged, lambda part: (picks[part, None] == every).astype(float))


def _always(log: Log, action: str, private: bool) -> Target:
    if action not in log.actions and not private:  # Whether an action occurs is itself data.
        raise InvalidInput(
            f"{log.table.name} never has the action {shown(action)}, so it cannot say what that "
            f"earns. {suggestion(action, log.actions)}"
        )
    pick = log.actions.index(action) if action in log.actions else -1
    return _fixed(f"always choosing {shown(action)}", log, np.broadcast_to(pick, log.rows))


def _choice_column(log: Log, column: str) -> Target:
    names, codes = log.table.categories(column)
    places = {name: place for place, name in enumerate(log.actions)}
    picks = np.array([places.get(name, -1) for name in names])[codes]
    return _fixed(f"choosing the action in column {shown(column)}", log, picks)


def _probabilities(log: Log, column: str) -> np.ndarray:
    values = as_chances(log.table.numbers(column))
    cause = f"is not a probability. If the column names actions, use --target choice:{column}"
    refuse_first(log.table, column, values, (values < 0) | (values > 1), cause)
    return values


def _column_an_action(log: Log, pattern: str) -> Target:
    """A target from the columns that fit the pattern. An action with no column has no chance."""
    start, end = map(re.escape, pattern.split("*"))
    others = [column for column in log.table.columns if column not in log.columns.values()]
    fits = (re.fullmatch(f"{start}(.+){end}", column, re.IGNORECASE) for column in others)
    given = {fit[1]: _probabilities(log, fit[0]) for fit in fits if fit}
    if not given:
        raise InvalidInput(f"No column fits {shown(pattern)}. {log.table.listing()}")
    totals = np.sum(list(given.values()), axis=0)
    if (off := np.abs(totals - 1) > 0.02 + ROUNDING).any():
        place = log.table.place(int(off.argmax()), log.columns["action"]).rpartition(", column")[0]
        raise InvalidInput(
            f"{place}: the target's probabilities add up to {totals[off.argmax()]:g}, not 1. "
            f"Give one for each action, and let no other column fit {shown(pattern)}."
        )
    given = {action.casefold(): values for action, values in given.items()} | given
    chances = np.zeros((log.rows, len(log.actions)))
    for place_of_action, action in enumerate(log.actions):
        chances[:, place_of_action] = given.get(action, given.get(action.casefold(), 0.0))
    logged = chances[np.arange(log.rows), log.chosen]
    return Target(f"the policy in columns {shown(pattern)}", logged, chances.__getitem__)


def _from_array(log: Log, target: Any) -> Target:
    try:
        values = as_chances(number_column(target, "target"))
    except InvalidInput:
        values = np.empty(0)
    if values.shape != (log.rows,) or not ((values >= 0) & (values <= 1)).all():
        raise InvalidInput(
            f"A target given as values needs {log.rows:,} probabilities from 0 to 1: for each row "
            "in use, the chance that it takes the logged action."
        )
    return Target("the policy with the given probabilities", values)


def is_spec(target: Any) -> bool:
    """Whether the target names a spec, from which a policy is to be learnt."""
    return isinstance(target, str | os.PathLike) and str(target).lower().endswith(".toml")


def target_for(log: Log, target: Any, *, actions: int | None, private: bool) -> Target | None:
    """The target that the user's words or values stand for, or None for a bandit or a store."""
    if hasattr(target, "decide"):
        return None
    if not isinstance(target, str | os.PathLike):
        return _from_array(log, target)
    text = str(target)
    kind, _, rest = text.partition(":")
    if text == "uniform":
        return uniform(log, actions)
    if column := log.table.find(text):
        return Target(f"the policy in column {shown(column)}", _probabilities(log, column))
    if kind == "always" and rest:
        return _always(log, rest, private)
    if kind == "choice" and rest:
        return _choice_column(log, rest)
    if text.count("*") == 1:
        return _column_an_action(log, text)
    if is_database_address(text) or os.path.isfile(text):
        return None
    raise InvalidInput(
        f"The target {shown(text)} is no column of {log.table.name} and no file. "
        f"{log.table.listing()} Other targets are uniform, always:ACTION, choice:COLUMN, "
        "a spec ending in .toml, and a store."
    )
