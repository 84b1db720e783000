"""Taking each decision's feedback exactly once."""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import is_not
from typing import Any

from quietarm._checks import shown
from quietarm.errors import Conflict, InvalidInput, UnknownDecision
from quietarm.store.absorbing import Absorber
from quietarm.store.batches import checked_id, checked_ids, partial_refusal, sort_out
from quietarm.store.clock import Timekeeper
from quietarm.store.records import NO_ANSWER, DecisionRecords, TrackedEngine
from quietarm.store.transaction import RECORDING, Transactions


class AnswerIntake:
    """Tells a new answer from a repeat, a conflict and a late one, and passes the new ones on."""

    def __init__(
        self,
        engine: TrackedEngine,
        records: DecisionRecords,
        transactions: Transactions,
        absorber: Absorber,
        time: Timekeeper,
        window: int,
    ) -> None:
        self._engine, self._records, self._transactions = engine, records, transactions
        self._absorber, self._time, self._window = absorber, time, window
        self._deadline = time.deadline

    def ticket(self, id: int) -> bytes:
        """A decision's ticket, which is empty if it has been deleted."""
        id = id if type(id) is int else checked_id(id)
        ticket = self._records.waiting(id)
        return self._answered(id)[1] if ticket is None else ticket

    def tickets(self, ids: Any) -> list[bytes]:
        """The ticket of each of a sequence or array of ids. A forgotten decision's is empty."""
        ids = checked_ids(ids)
        found: list[Any] = self._records.waiting_many(ids)
        if not all(found):
            self.check_issued(ids)
            for place, id in enumerate(ids):
                if found[place] is None:
                    found[place] = (self._records.answered(id) or (0, b""))[1]
        return found

    def settle(self, id: int, outcome: bytes) -> bool:
        """Take a decision's feedback. The same again gives False, and another is refused."""
        records, transactions = self._records, self._transactions
        id = id if type(id) is int else checked_id(id)
        ticket = records.waiting(id)
        if ticket is None or (self._deadline and self._late((id,))):
            self._check_repeat(id, outcome)
            return False
        risk, transactions.risk = transactions.risk, RECORDING
        if self._deadline:
            self._absorber.hold((id,), (ticket,), (outcome,))
        elif self._absorber.needs_owners or not outcome:
            self._absorber.absorb((id,), [ticket], [outcome])
        else:
            records.close(id, outcome, ticket if self._absorber.public_tickets else b"")
            self._engine.absorb_many((ticket,), (outcome,), (id,), records.closed)
        transactions.risk = risk
        return True

    def cancel(self, id: int) -> bool:
        """Settle a decision to the engine's default."""
        return self.settle(id, NO_ANSWER)

    def settle_many(self, ids: Any, outcomes: Sequence[bytes | InvalidInput]) -> int:
        """Settle each decision that can be, and give the number that were not repeats.

        One person's answer must not cost others theirs. So an answer that is late, conflicts or is
        given as an error is left out, and reported after the rest are taken.
        """
        ids = checked_ids(ids)
        if len(ids) != len(outcomes):
            raise InvalidInput(f"There are {len(ids)} ids but feedback for {len(outcomes)}.")
        tickets: list[Any] = self._records.waiting_many(ids)
        answers: Sequence[Any] = outcomes
        refused: dict[int, InvalidInput] = {}
        late = self._deadline and self._late(
            list(compress(ids, map(is_not, tickets, repeat(None))))
        )
        if (
            late
            or not all(tickets)
            or len(set(ids)) < len(ids)
            or set(map(type, answers)) - {bytes}
        ):
            self.check_issued(ids)
            waiting = {id for id, ticket in zip(ids, tickets, strict=True) if ticket is not None}
            fresh, refused = sort_out(ids, outcomes, waiting - (late or set()), self._check_repeat)
            ids, answers = list(fresh), list(fresh.values())
            tickets = self._records.waiting_many(ids)
        if ids:
            risk, self._transactions.risk = self._transactions.risk, RECORDING
            (self._absorber.hold if self._deadline else self._absorber.absorb)(
                ids, tickets, answers
            )
            self._transactions.risk = risk
        if refused:
            raise partial_refusal(refused)
        return len(ids)

    def _late(self, ids: Sequence[int]) -> set[int]:
        now = self._time.now()
        return self._records.late(ids, now) if self._records.next_due <= now else set()

    def check_issued(self, ids: Sequence[int]) -> None:
        """Refuse an id that no decision has."""
        for id in (min(ids), max(ids)) if ids else ():
            if not 1 <= id <= self._records.issued:
                raise UnknownDecision(
                    f"No decision has the id {shown(id)}. Use an id from decide()."
                )

    def _answered(self, id: int) -> tuple[int, bytes]:
        self.check_issued((id,))
        if record := self._records.answered(id):
            return record
        raise UnknownDecision(
            f"Decision {id} closed more than {self._window:,} decisions ago, and is forgotten."
        )

    def _check_repeat(self, id: int, answer: bytes) -> None:
        """Refuse an answer to a decision that takes no more, unless it changes nothing."""
        none = self._records.fingerprint(NO_ANSWER, id)
        overdue = self._records.waiting(id) is not None
        first = none if overdue else self._answered(id)[0]
        if first == self._records.fingerprint(answer, id):
            return
        if first != none:
            cause = "already has different feedback" if answer else "already has feedback"
        elif self._deadline and (overdue or id <= self._records.closed):
            cause = f"was not answered within its deadline of {self._deadline:g} s"
        else:
            cause = "was cancelled"
        raise Conflict(f"Decision {id} {cause}, and cannot be changed.")
