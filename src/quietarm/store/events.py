"""Crediting events, such as orders, to the decisions of the people behind them.

All that is done for a person reads that person's events and decisions alone, and ends in an answer
that is held until its deadline. The guarantee rests on both.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from quietarm.store.absorbing import Absorber
from quietarm.store.clock import Timekeeper
from quietarm.store.records import EVENT_SIZE, DecisionRecords, History, Owner
from quietarm.store.transaction import RECORDING, Transactions

# What becomes of an event. `EventReceipt` explains each.
FATES = ("taken", "repeated", "strangers", "outside", "late", "answered")
TAKEN, REPEATED, STRANGER, OUTSIDE, LATE, ANSWERED = range(len(FATES))
_ROUNDING = 1e-6  # seconds

# From some tickets, and a row of totals for each, to their outcomes.
Outcomes = Callable[[list[bytes], np.ndarray], list[bytes]]


class Credited(NamedTuple):
    """Each event's fate, and the decisions that gained any, with their totals before and after."""

    fates: np.ndarray
    tickets: list[bytes]
    before: np.ndarray
    after: np.ndarray


class EventIntake:
    """Adds events up for each decision. Without a `window`, they count until the deadline."""

    def __init__(
        self,
        records: DecisionRecords,
        transactions: Transactions,
        absorber: Absorber,
        time: Timekeeper,
        window: float | None,
    ) -> None:
        self._records, self._transactions, self._absorber = records, transactions, absorber
        self._time, self._window = time, window

    def credit(
        self,
        people: Sequence[Owner],
        events: Sequence[bytes],
        at: np.ndarray,
        amounts: np.ndarray,
        outcomes: Outcomes,
    ) -> Credited:
        """Take the events that can be taken. Each has a hashed id, a time and a row of amounts."""
        records = self._records
        histories = records.histories(named := sorted(filter(None, set(people))))
        fates, ids = self._match(people, named, histories, at)
        found = records.with_totals(np.unique(ids[fates == TAKEN]).tolist())
        by_id = [
            id for id, (_, answer, totals) in found.items() if answer is not None and not totals
        ]
        fates[(fates == TAKEN) & np.isin(ids, by_id)] = ANSWERED
        seen = _mark_repeats(people, events, histories, fates)

        taken = fates == TAKEN
        gaining, places = np.unique(ids[taken], return_inverse=True)
        kept = [found[id] for id in gaining.tolist()]
        tickets, none = [each[0] for each in kept], np.zeros(amounts.shape[1]).tobytes()
        before = np.frombuffer(b"".join([each[2] or none for each in kept]))
        before = before.reshape(-1, amounts.shape[1])
        after = before.copy()
        np.add.at(after, places, amounts[taken])
        if tickets:
            answers, totals = outcomes(tickets, after), list(map(bytes, after))
            risk, self._transactions.risk = self._transactions.risk, RECORDING
            earlier = [each[1] for each in kept]
            self._absorber.revise(gaining.tolist(), tickets, earlier, answers, totals)
            records.set_events(seen)
            self._transactions.risk = risk
        return Credited(fates, tickets, before, after)

    def _match(
        self,
        people: Sequence[Owner],
        named: list[bytes],
        histories: dict[bytes, History],
        at: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each event's fate by its time alone, and the id of its person's latest decision before.

        A decision is known by when it is due, so an event's time is moved on by a deadline too.
        """
        deadline, codes = self._time.deadline or 0.0, dict[Owner, int](zip(named, count()))
        closed = [(0, person, due) for person, (due, _) in histories.items() if due is not None]
        rows = [(0, None, -np.inf), *closed, *self._records.open_of(named)]
        ids, owners, dues = zip(*rows, strict=True)
        id, due, owner = np.array(ids), np.array(dues), np.array([codes.get(x, -2) for x in owners])
        whose, when = np.array([codes.get(x, -1) for x in people], int), at + deadline
        latest = _latest_before(owner, due, id, whose, when)
        fates = np.where(np.isin(whose, owner), OUTSIDE, STRANGER)
        if self._window is None:  # closing then leaves no time behind, but visits are counted
            fates[(fates == STRANGER) & (np.array(self._records.visits(people)) > 0)] = LATE
        own = owner[latest] == whose
        fates[~own & np.isin(whose, owner[id == 0])] = LATE
        inside = own & (when - due[latest] <= (self._window or deadline) + _ROUNDING)
        in_time = (id[latest] > 0) & (due[latest] > self._time.now())
        fates[inside] = np.where(in_time[inside], TAKEN, LATE)
        return fates, id[latest]


def _latest_before(
    owner: np.ndarray, due: np.ndarray, id: np.ndarray, whose: np.ndarray, when: np.ndarray
) -> np.ndarray:
    """For each event, the decision that comes last before it in order of person, time and id."""
    ranks = np.concatenate([id, np.full(len(whose), id.max() + 1)])
    order = np.lexsort((ranks, np.concatenate([due, when]), np.concatenate([owner, whose])))
    is_decision = order < len(id)
    before = order[np.maximum.accumulate(np.where(is_decision, np.arange(len(order)), 0))]
    latest = np.empty(len(whose), int)
    latest[order[~is_decision] - len(id)] = before[~is_decision]
    return latest


def _mark_repeats(
    people: Sequence[Owner],
    events: Sequence[bytes],
    histories: dict[bytes, History],
    fates: np.ndarray,
) -> dict[bytes, bytes]:
    """Mark what a person has sent before, and give all the events of those who have a new one."""
    seen = {
        person + taken[start : start + EVENT_SIZE]
        for person, (_, taken) in histories.items()
        for start in range(0, len(taken), EVENT_SIZE)
    }
    new: dict[bytes, list[bytes]] = {}
    repeats = []
    for row, (person, event, fate) in enumerate(zip(people, events, fates.tolist(), strict=True)):
        if person is None:
            continue
        if (pair := person + event) in seen:
            repeats.append(row)
        elif fate == TAKEN:
            seen.add(pair)
            new.setdefault(person, []).append(event)
    fates[repeats] = REPEATED
    return {x: histories.get(x, (0, b""))[1] + b"".join(added) for x, added in new.items()}
