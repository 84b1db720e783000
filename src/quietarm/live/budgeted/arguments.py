"""Checking what callers report about arms: a decision's feedback, and past rows."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from quietarm._checks import number, shown
from quietarm._values import Arm, by_arm, columns, is_gap, is_mapping, listed, numbers, place_of
from quietarm.errors import InvalidInput
from quietarm.live.budgeted.tickets import Tickets, outcomes_of
from quietarm.settings.costs import Costs

_PLAIN = frozenset([float, int, bool])
Column = list[Any] | np.ndarray


def outcome_of(ticket: bytes, rewards: Any, costs: Any, tickets: Tickets) -> bytes:
    """A decision's feedback, checked and packed. Equal feedback gives equal bytes."""
    arms, table, declared = tickets.read(ticket)
    if (values := _plain_values(declared, rewards, costs)) is None:
        earned = _values(rewards, arms, "rewards")
        paid = [None] * len(arms) if costs is None else _values(costs, arms, "costs")
        rows = zip(table[0, 1:].tolist(), earned, paid, strict=True)
        values = earned + [tickets.costs.checked(*row) + 0.0 for row in rows]
    return array("d", values).tobytes()


def _plain_values(declared: list[Any], rewards: Any, costs: Any) -> list[float] | None:
    """The same for dicts of floats in their ranges, which are usual and need no message."""
    if type(rewards) is not dict or len(rewards) != len(declared):
        return None
    if costs is not None and (type(costs) is not dict or len(costs) != len(declared)):
        return None
    earned, paid = [], []
    for arm, low, high, price in declared:
        reward: Any = rewards.get(arm)
        if type(reward) not in _PLAIN or not -1e300 < reward < 1e300:
            return None
        cost: Any = costs.get(arm) if costs else low if low == high else None
        if price is not None:
            cost = price * reward if reward >= 0 and (not costs or cost == price * reward) else None
        if type(cost) not in _PLAIN or not low <= cost <= high:
            return None
        earned.append(reward + 0.0)
        paid.append(cost + 0.0)
    return earned + paid


def _values(given: Any, arms: Sequence[Arm], place: str) -> list[float]:
    pairs = zip(arms, by_arm(given, arms, place), strict=True)
    return [number(value, f"{place}[{shown(arm)}]") + 0.0 for arm, value in pairs]


def feedback_columns(ids: Any, rewards: Any, costs: Any) -> tuple[list[Any], Column, Column | None]:
    """The arguments of `feedback_many`: lists of mappings, or arrays with a row a decision."""
    ids, rewards = listed(ids, "ids"), _column(rewards, "rewards")
    costs = None if costs is None else _column(costs, "costs")
    for place, given in (("rewards", rewards), ("costs", costs)):
        if given is not None and len(given) != len(ids):
            columns(ids=ids, **{place: list(given)})  # which refuses them
    return ids, rewards, costs


def _column(given: Any, place: str) -> Column:
    if type(given) is not np.ndarray or given.dtype.kind == "O":
        given = records(given, place)
        if not given or any(map(is_mapping, given)):
            return given
    values = numbers(given, place)
    if values.ndim not in (1, 2):
        raise InvalidInput(f"{place} has shape {values.shape}. Give a row for each decision.")
    return values[:, None] if values.ndim == 1 else values


def outcomes(
    tickets: list[bytes], rewards: Column, costs: Column | None, reader: Tickets
) -> list[Any]:
    """Each decision's outcome, or the error that refuses it."""
    results: list[Any] = [b""] * len(tickets)
    doubtful: Iterable[int] = range(len(tickets))
    if tickets and isinstance(rewards, np.ndarray) and not isinstance(costs, list):
        results, doubtful = _array_outcomes(
            reader.table(tickets)[:, 1:], rewards, costs, reader.costs
        )
    for row in doubtful:
        if ticket := tickets[row]:  # or else the tracker has forgotten it, and will say so
            try:
                arms = reader.read(ticket).arms
                earned = _by_name(rewards[row], arms, "rewards")
                paid = None if costs is None else _by_name(costs[row], arms, "costs")
                results[row] = outcome_of(ticket, earned, paid, reader)
            except InvalidInput as error:
                results[row] = error
    return results


def _array_outcomes(
    places: np.ndarray, rewards: np.ndarray, costs: np.ndarray | None, declared: Costs
) -> tuple[list[Any], list[int]]:
    """Every row's outcome, and the rows that need a closer look."""
    (count, width), played = places.shape, places >= 0
    table, doubtful = np.full((count, 2, width), np.nan), np.zeros(count, bool)
    for row, given in enumerate([rewards] if costs is None else [rewards, costs]):
        table[:, row, : given.shape[1]] = given[:, :width]
        doubtful |= np.where(played, ~np.isfinite(table[:, row]), ~np.isnan(table[:, row])).any(1)
        doubtful |= ~np.isnan(given[:, width:]).all(axis=1)
    with np.errstate(invalid="ignore", over="ignore"):
        cells = places.ravel(), table[:, 0].ravel(), table[:, 1].ravel()
        unfit = declared.doubtful(*cells)
        table[:, 1] = declared.of_many(*cells).reshape(count, width)
    doubtful[unfit[played.ravel()[unfit]] // max(width, 1)] = True
    return outcomes_of(table + 0.0, places), np.flatnonzero(doubtful).tolist()


def _by_name(given: Any, arms: Sequence[Arm], place: str) -> Any:
    """A row of an array as a mapping."""
    if type(given) is not np.ndarray:
        return given
    if len(given) < len(arms) or not np.isnan(given[len(arms) :]).all():
        raise InvalidInput(
            f"A row of {place} has {np.count_nonzero(~np.isnan(given))} numbers, for the arms "
            f"{shown(arms)}. Give one for each in that order, and fill a longer row with NaN."
        )
    return dict(zip(arms, given.tolist(), strict=False))


def records(given: Any, place: str) -> list[Any]:
    """A mapping for each decision, from a list of them or from a table with a column an arm."""
    if not hasattr(given, "columns"):
        return listed(given, place)
    table = zip(*(listed(given[arm], place) for arm in given.columns), strict=True)
    return [
        {arm: value for arm, value in zip(given.columns, row, strict=True) if not is_gap(value)}
        for row in table
    ]


def past_rows(
    rows: Sequence[Sequence[Any]],
    places: Mapping[Arm, int],
    declared: Costs,
) -> tuple[np.ndarray, np.ndarray]:
    """From lists of arms, rewards and costs: each row's position, and values shaped (2, rows)."""
    if not rows[0]:
        raise InvalidInput("There are no past rows. Give at least one.")
    positions, values = [], []
    for row, (given, reward, cost) in enumerate(zip(*rows, strict=True), 1):
        try:
            positions.append(place_of(given, places))
            earned = number(reward, "The reward")
            paid = None if cost is None else number(cost, "The cost")
            values.append((earned, declared.checked(positions[-1], earned, paid)))
        except InvalidInput as error:
            raise InvalidInput(f"Row {row}: {error}") from None
    return np.array(positions), np.array(values).T
