"""Handing closed decisions to the engine, and running totals of the answers that wait for that."""

from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

from quietarm.store.records import ERASED, DecisionRecords, HeldTotals, LogEntry, TrackedEngine
from quietarm.store.tallies import Tallies

_BLOCK = 256  # decisions


class Absorber:
    """Closes decisions, at once or after holding their answers until the deadline.

    Held answers close in the order of their ids. The records' running totals leave out the block of
    ids that is closing, which is added up when it is asked for. So the engine is asked for its
    books once a block, and not once a decision. In memory, new answers are counted in blocks too.
    """

    def __init__(
        self,
        engine: TrackedEngine,
        records: DecisionRecords,
        *,
        stored: bool,
        log: bool,
        public_tickets: bool,
        keeps_histories: bool,
        tallied: bool,
    ) -> None:
        self._engine, self._records = engine, records
        self._keeps_log, self.public_tickets = log, public_tickets
        self._stored, self._tallied = stored, tallied
        self.needs_owners = log or tallied
        self._keeps_histories = keeps_histories
        self._new_tickets: list[bytes] = []  # of held answers that the totals do not have yet
        self._new_answers: list[bytes] = []

    def absorb(self, ids: Sequence[int], tickets: list[bytes], answers: Sequence[bytes]) -> None:
        """Close decisions, log them, and add them to the engine's sums."""
        records, outcomes = self._records, self._outcomes(tickets, answers)
        if self._keeps_log:
            entries = map(LogEntry, ids, tickets, outcomes, map(bool, answers))
            owned = zip(entries, records.owners(ids), strict=True)
            records.add_to_log([(entry, owner) for entry, owner in owned if owner != ERASED])
        more = {"tallies": Tallies(records, records.owners(ids))} if self._tallied else {}
        records.close_many(ids, answers, self.public_tickets)
        self._engine.absorb_many(tickets, outcomes, ids, records.closed, **more)

    def absorb_overdue(self) -> None:
        """The same for the decisions whose deadlines have passed."""
        records = self._records
        ids, tickets, answers = records.overdue(self._keeps_histories)
        before, after = _end_of_block(records.closed), _end_of_block(records.closed + len(ids))
        if before < after:
            self._count_new()
            self._count(*records.held(before, after), sign=-1)
        self.absorb(ids, tickets, answers)

    def hold(self, ids: Sequence[int], tickets: Sequence[bytes], answers: Sequence[bytes]) -> None:
        """Keep the answers of waiting decisions until their deadlines."""
        records = self._records
        records.hold(ids, answers)
        end = _end_of_block(records.closed)
        if min(ids) <= end:
            later = [id > end for id in ids]
            tickets, answers = list(compress(tickets, later)), list(compress(answers, later))
        if self._stored:
            self._count(tickets, answers)
            return
        self._new_tickets += tickets
        self._new_answers += answers
        if len(self._new_tickets) >= _BLOCK:
            self._count_new()

    def revise(
        self,
        ids: Sequence[int],
        tickets: Sequence[bytes],
        earlier: Sequence[Any],
        answers: Sequence[bytes],
        totals: Sequence[bytes],
    ) -> None:
        """Hold answers that events add up to, in place of `earlier` ones that are not None."""
        end = _end_of_block(self._records.closed)
        later = [id > end for id in ids]
        had = [counted and old is not None for counted, old in zip(later, earlier, strict=True)]
        self._count_new()
        self._count(list(compress(tickets, had)), list(compress(earlier, had)), sign=-1)
        self._count(list(compress(tickets, later)), list(compress(answers, later)))
        self._records.hold_with_totals(ids, answers, totals)

    def erase(self, id: int, ticket: bytes, answer: bytes | None) -> None:
        """Blank an open decision, and the answer that is held for it, if any."""
        records, blank = self._records, self._engine.blank(ticket)
        left = answer and self._engine.erased(ticket, answer)
        if answer is not None and left is not None and id > _end_of_block(records.closed):
            self._count_new()
            self._count([ticket], [answer], sign=-1)
            self._count([blank], [left])
        records.replace_open(id, blank, left)

    def held_totals(self) -> HeldTotals:
        """How many answers are held, and the units that they reserve and will cost."""
        records = self._records
        end = _end_of_block(records.closed)
        if (totals := records.held_totals) is None:
            totals = self._added((0, 0, 0), *records.held(end, records.issued))
            records.set_held_totals(totals)
        tickets, answers = records.held(records.closed, end)
        return self._added(totals, tickets + self._new_tickets, answers + self._new_answers)

    def _count_new(self) -> None:
        self._count(self._new_tickets, self._new_answers)
        self._new_tickets, self._new_answers = [], []

    def _count(self, tickets: Sequence[bytes], answers: Sequence[bytes], *, sign: int = 1) -> None:
        if tickets and (totals := self._records.held_totals) is not None:
            self._records.set_held_totals(self._added(totals, tickets, answers, sign))

    def _added(
        self,
        totals: HeldTotals,
        tickets: Sequence[bytes],
        answers: Sequence[bytes],
        sign: int = 1,
    ) -> HeldTotals:
        if not tickets:
            return totals
        reserved, cost = self._engine.books(tickets, self._outcomes(tickets, answers))
        return (
            totals[0] + sign * len(tickets),
            totals[1] + sign * int(reserved),
            totals[2] + sign * int(cost),
        )

    def _outcomes(self, tickets: Sequence[bytes], answers: Sequence[bytes]) -> list[bytes]:
        if all(answers):
            return list(answers)
        default = self._engine.default
        if self.public_tickets and len(tickets) > 1:  # these are few, and repeat
            default = cache(default)
        return [answer or default(ticket) for ticket, answer in zip(tickets, answers, strict=True)]


def _end_of_block(closed: int) -> int:
    return (closed // _BLOCK + 1) * _BLOCK
