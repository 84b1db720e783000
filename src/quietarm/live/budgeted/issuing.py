"""Who gets the policy's choice and who the control, and the tickets that say so."""

import math
from typing import NamedTuple

import numpy as np

from quietarm.errors import HorizonReached, InvalidInput, QuietarmError
from quietarm.live.budgeted.choosing import Choice
from quietarm.live.budgeted.engine import BudgetedEngine
from quietarm.live.budgeted.log import with_note
from quietarm.live.budgeted.tickets import with_role
from quietarm.live.engine import HELD_OUT, UNCOVERED, UNFUNDED


class Crowd(NamedTuple):
    """The people of one call, from the id `first` on. All of this is public."""

    first: int
    covered: np.ndarray  # by the guarantee, for one more visit
    held: np.ndarray  # in the holdout
    masks: np.ndarray | None  # the arms that each may be given


def issue_one(engine: BudgetedEngine, id: int) -> Choice:
    """The choice for one person of whom nothing special is known."""
    _check_horizon(engine, id)
    if engine.admit(1):
        return engine.chooser.one(id, engine.stream)
    if not len(engine.control):
        raise engine.limits.refusal(engine.budget)
    engine.limits.count_unfunded(1, engine.budget)
    return _control(engine, UNFUNDED)


def check_allowed(engine: BudgetedEngine, masks: np.ndarray) -> None:
    """Refuse if somebody could be given nothing."""
    if not len(engine.control) and not (able := (masks & engine.playable).any(axis=1)).all():
        raise InvalidInput(
            f"allowed leaves no arm{f' in row {able.argmin()}' if len(able) > 1 else ''}. "
            "Allow at least one that is not paused or at its cap, or start with control=."
        )


def issue(engine: BudgetedEngine, crowd: Crowd, time: float | None) -> np.ndarray:
    """A row for each person until the money or the horizon ends: a ticket, and its arms' names.

    With a `time`, each ticket gets a note for the operator's log.
    """
    first, covered, held, _ = crowd
    _check_horizon(engine, first)
    count = min(len(covered), (engine.limits.horizon or 2**62) - first + 1)
    table = np.empty((count, 2), object)
    if not len(engine.control):
        if not (done := _choose(engine, crowd, np.arange(count), table, time)):
            raise engine.limits.refusal(engine.budget)
        for row in np.flatnonzero(~covered[:done]).tolist():  # free visits, which reach no sum
            table[row, 0] = with_role(table[row, 0], UNCOVERED)
        return table[:done]
    roles = np.where(covered, np.where(held, HELD_OUT, UNFUNDED), UNCOVERED)[:count]
    rows = np.flatnonzero(roles == UNFUNDED)
    done = _choose(engine, crowd, rows, table, time)
    engine.limits.count_unfunded(len(rows) - done, engine.budget)
    # From this row on there is no money, so the control is certain on both sides of the coin.
    dry = (rows.item(done - 1) if done else 0) if time is not None and engine.refuses() else count
    rest = np.flatnonzero(~table[:, 0].astype(bool))
    for role in set(roles[rest].tolist()):
        table[rest[roles[rest] == role]] = np.fromiter(_control(engine, role), object)
    for row in rest.tolist() if time is not None else ():
        sure = roles[row] != HELD_OUT or row >= dry or not _able(engine, crowd, row)
        chances = np.ones(len(engine.active)) if sure else _chances(engine, crowd, row)
        table[row, 0] = with_note(table[row, 0], time or 0.0, chances[engine.control])
    return table


def _choose(
    engine: BudgetedEngine, crowd: Crowd, rows: np.ndarray, table: np.ndarray, time: float | None
) -> int:
    """Write the policy's choices for these rows, and count those before the money ran out."""
    chooser, masks, done, admitted = engine.chooser, crowd.masks, 0, 0
    try:
        while done < len(rows):
            row = rows.item(done)
            if masks is not None and not _able(engine, crowd, row):
                if not len(engine.control):  # their last arm has just reached its cap
                    check_allowed(engine, masks[row : row + 1])
                done += 1
                continue
            admitted = admitted or engine.admit(len(rows) - done if masks is None else 1)
            if not admitted:
                break
            round_number = _round_of(engine, crowd.first + row)
            if time is None and admitted > 1:
                count = len(chosen := chooser.many(round_number, admitted, engine.stream))
                table[rows[done : done + count]] = chosen
            else:
                mask, count = None if masks is None else masks[row], 1
                ticket, table[row, 1] = chooser.one(round_number, engine.stream, mask)
                if time is not None:
                    places = engine.tickets.read(ticket).table[0, 1:]
                    ticket = with_note(ticket, time, _chances(engine, crowd, row)[places])
                table[row, 0] = ticket
            done, admitted = done + count, admitted - count
    except QuietarmError:  # the rounds before it have reserved their money
        if not done:
            raise
    return done


def _able(engine: BudgetedEngine, crowd: Crowd, row: int) -> bool:
    """Whether the policy has anything that this person may be given."""
    if crowd.masks is not None and engine.settings.arm_caps:
        engine.within_caps()
    return crowd.masks is None or bool((crowd.masks[row] & engine.playable).any())


def _chances(engine: BudgetedEngine, crowd: Crowd, row: int) -> np.ndarray:
    """The chance that this person gets each arm, counting the holdout's coin."""
    mask = None if crowd.masks is None else crowd.masks[row]
    chances = engine.in_campaign * engine.chooser.chances(
        _round_of(engine, crowd.first + row), mask
    )
    chances[engine.control] += 1 - engine.in_campaign
    return chances


def _round_of(engine: BudgetedEngine, id: int) -> int:
    """The policy's rounds leave the holdout out."""
    return math.ceil(id * engine.in_campaign)


def _control(engine: BudgetedEngine, role: int) -> Choice:
    ticket = engine.tickets.write(role, engine.control)
    return Choice(ticket, engine.tickets.read(ticket).arms)


def _check_horizon(engine: BudgetedEngine, id: int) -> None:
    if (horizon := engine.limits.horizon) and id > horizon:
        raise HorizonReached(f"All {horizon:,} rounds of the horizon have been used.")
