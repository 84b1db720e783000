"""Checking what callers report about decisions, and packing it into outcomes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from quietarm._checks import number, shown
from quietarm._values import (
    Arm,
    by_arm,
    check_rows,
    is_gap,
    is_mapping,
    listed,
    number_column,
    numbers,
)
from quietarm.errors import InvalidInput
from quietarm.live.chooser import Chooser
from quietarm.store.batches import checked_ids

# A batch's rewards or costs: a mapping for each decision, or an array with a row for each.
Column = list[Any] | np.ndarray
_NO_BUDGET = "This bandit has no budget and no declared costs, so it takes none. Leave them out."


def check_costs_wanted(chooser: Chooser, costs: Any) -> None:
    """Refuse costs where there is no budget."""
    if costs is not None and chooser.costs is None:
        raise InvalidInput(_NO_BUDGET)


def outcome_of(
    chooser: Chooser, ticket: bytes, reward: Any, cost: Any, rewards: Any, costs: Any
) -> bytes:
    """A decision's outcome, from the arguments of `feedback`."""
    if rewards is not None and reward is None and cost is None:
        return _named_outcome(chooser, ticket, rewards, costs)
    if reward is None or rewards is not None or costs is not None:
        raise InvalidInput(
            "Pass reward=, a finite number, with any cost=; or else rewards=, with any costs=."
        )
    places = chooser.tickets.places(ticket)
    if len(places) > 1:
        raise InvalidInput(
            f"This decision has the arms {shown(tuple(chooser.arms[place] for place in places))}. "
            "Pass rewards=, with the reward of each."
        )
    paid = None if cost is None else number(cost, "cost")
    return _outcome(chooser, places, [number(reward, "reward") + 0.0], [paid], False)


def _named_outcome(chooser: Chooser, ticket: bytes, rewards: Any, costs: Any) -> bytes:
    """The outcome of a decision, from {arm: reward} and {arm: cost}."""
    names, places = chooser.arms, chooser.tickets.places(ticket)
    if not places:  # Its arms are forgotten, so take the caller's word, to recognise a repeat.
        if not is_mapping(rewards):
            raise InvalidInput(f"rewards must map each arm to its reward, not {shown(rewards)}.")
        given = by_arm(rewards, names, "rewards", rest=None) if names else []
        places = [place for place, reward in enumerate(given) if reward is not None]
        places = places[: chooser.tickets.slots] if names else list(rewards)[:1]
    arms = [names[place] for place in places] if names else places
    paid: Sequence[float | None] = (
        [None] * len(arms) if costs is None else _by_arm(costs, arms, "costs")
    )
    return _outcome(chooser, places, _by_arm(rewards, arms, "rewards"), paid, named=True)


def _by_arm(given: Any, arms: Sequence[Arm], place: str) -> list[float]:
    if type(given) is dict and len(given) == len(arms):
        try:
            return [number(given[arm], place) + 0.0 for arm in arms]
        except (KeyError, InvalidInput):  # which the long way explains, or gets past
            pass
    pairs = zip(arms, by_arm(given, arms, place), strict=True)
    return [number(value, f"{place}[{shown(arm)}]") + 0.0 for arm, value in pairs]


def _outcome(
    chooser: Chooser,
    places: Sequence[int],
    rewards: list[float],
    paid: Sequence[float | None],
    named: bool,
) -> bytes:
    if (costs := chooser.costs) is None:
        if paid.count(None) != len(paid):
            raise InvalidInput(_NO_BUDGET)
        return chooser.tickets.outcome(rewards, [], [], named)
    due, reported = [], []
    for slot, cost in enumerate(paid):
        if places:
            due.append(costs.checked(places[slot], rewards[slot], cost))
        reported.append(math.nan if cost is None or costs.prices is not None else cost + 0.0)
    return chooser.tickets.outcome(rewards, reported, due, named)


def batch_columns(
    chooser: Chooser, ids: Any, rewards: Any, costs: Any
) -> tuple[list[int], Column, Column | None]:
    """The arguments of `feedback_many`, checked as far as they can be without the tickets."""
    check_costs_wanted(chooser, costs)
    check_rows(ids=ids, rewards=rewards, costs=costs)
    ids = checked_ids(listed(ids, "ids") if hasattr(ids, "columns") else ids)
    earned = _column(rewards, chooser, "rewards")
    paid = None if costs is None else _column(costs, chooser, "costs")
    for place, given in (("rewards", earned), ("costs", paid)):
        if given is not None and len(given) != len(ids):
            raise InvalidInput(
                f"There are {len(ids)} ids, {len(given)} {place}. Give equally many of each."
            )
    return ids, earned, paid


def _column(given: Any, chooser: Chooser, place: str) -> Column:
    if hasattr(given, "columns"):  # a table has a column for each arm, or else just one
        names = list(given.columns)
        if len(names) != 1 or str(names[0]) in map(str, chooser.arms):
            rows = zip(*(listed(given[name], place) for name in names), strict=True)
            return [
                {k: x for k, x in zip(names, row, strict=True) if not is_gap(x)} for row in rows
            ]
    elif getattr(getattr(given, "dtype", None), "kind", "O") == "O" and not hasattr(
        given, "toarray"
    ):
        given = listed(given, place)
        if not set(map(type, given)) <= {float, int, bool} and any(map(is_mapping, given)):
            return given
    if chooser.constraint is None:
        return number_column(given, place, gaps=True)[:, None]
    values = numbers(given, place)
    if values.ndim not in (1, 2):
        raise InvalidInput(f"{place} has shape {values.shape}. Give a row for each decision.")
    return values[:, None] if values.ndim == 1 else values


def batch_outcomes(
    chooser: Chooser, tickets: list[bytes], rewards: Column, costs: Column | None
) -> list[Any]:
    """Each decision's outcome, or the error that refuses it."""
    outcomes: list[Any] = [b""] * len(tickets)
    doubtful: Sequence[int] = range(len(tickets))
    if tickets and isinstance(rewards, np.ndarray) and not isinstance(costs, list):
        outcomes, doubtful = _array_outcomes(chooser, tickets, rewards, costs)
    for row in doubtful:
        try:
            paid = None if costs is None else costs[row]
            outcomes[row] = _row_outcome(chooser, tickets[row], rewards[row], paid, row)
        except InvalidInput as error:
            outcomes[row] = error.with_traceback(None)
    return outcomes


def _array_outcomes(
    chooser: Chooser, tickets: list[bytes], rewards: np.ndarray, costs: np.ndarray | None
) -> tuple[list[Any], list[int]]:
    """Every row's outcome, and the rows that need a closer look."""
    known, places = chooser.costs, np.zeros((len(tickets), 1), np.int64)
    if known or chooser.tickets.slots > 1:
        places = chooser.tickets.places_of_many(tickets)
    (count, width), played = places.shape, places >= 0
    table, doubtful = np.full((2, count, width), np.nan), ~played[:, 0]
    for cells, given in zip(table, (rewards, costs), strict=True):
        if given is not None:
            cells[:, : given.shape[1]] = given[:, :width] + 0.0
            doubtful |= ~np.isnan(given[:, width:]).all(axis=1)
            doubtful |= (np.isinf(cells) | ~(played | np.isnan(cells))).any(axis=1)
    doubtful |= (played & np.isnan(table[0])).any(axis=1)
    earned, reported, due = table[0], np.where(np.isnan(table[1]), np.nan, table[1]), table[1]
    if known:
        with np.errstate(invalid="ignore", over="ignore"):
            due = known.of_many(places, earned, reported) + 0.0
            doubtful |= (played & known.doubtful(places, earned, reported, due)).any(axis=1)
        if known.prices is not None:
            reported[:] = np.nan
    outcomes = chooser.tickets.outcomes(places, earned, reported, due)
    return outcomes, np.flatnonzero(doubtful).tolist()


def _row_outcome(chooser: Chooser, ticket: bytes, rewards: Any, costs: Any, row: int) -> bytes:
    if isinstance(rewards, int | float) and isinstance(costs, int | float | None):
        return outcome_of(chooser, ticket, rewards, costs, None, None)  # a number among mappings
    places = chooser.tickets.places(ticket)
    if type(costs) is np.ndarray and type(rewards) is not np.ndarray:
        with suppress(InvalidInput):
            arms = [chooser.arms[place] for place in places]
            costs = dict(zip(arms, _in_order(costs, places, chooser, "costs"), strict=True))
    if type(rewards) is not np.ndarray:
        return _named_outcome(chooser, ticket, rewards, costs)
    earned = _in_order(rewards, places, chooser, "rewards")
    if not all(map(math.isfinite, earned)):
        raise InvalidInput(f"rewards[{row}] is not a finite number. Fix or drop it.")
    paid: Sequence[float | None] = [None] * len(earned)
    if type(costs) is np.ndarray:
        given = _in_order(costs, places or range(len(earned)), chooser, "costs")
        paid = [None if math.isnan(x) else number(x, f"costs[{row}]") for x in given]
    elif costs is not None:
        paid = _by_arm(costs, [chooser.arms[place] for place in places], "costs")
    return _outcome(chooser, places, earned, paid, named=False)


def _in_order(row: np.ndarray, places: Sequence[int], chooser: Chooser, place: str) -> list[float]:
    """The numbers of a row that is filled up with NaN: one for each arm, if those are known."""
    found = int(np.count_nonzero(~np.isnan(row)))
    count = len(places) or min(max(found, 1), chooser.tickets.slots)
    if len(row) < count or not np.isnan(row[count:]).all():
        arms = tuple(chooser.arms[each] if chooser.arms else each for each in places)
        raise InvalidInput(
            f"A row of {place} has {found} numbers, for the arms {shown(arms)}. Give one for each "
            "in that order, and fill a longer row with NaN."
        )
    return (row[:count] + 0.0).tolist()
