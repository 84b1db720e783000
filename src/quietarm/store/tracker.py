"""The front that every live bandit shares: ids, open decisions, deadlines, retries and storage."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress, repeat
from operator import is_not
from typing import Any

from quietarm._checks import positive, shown, whole
from quietarm.errors import (
    Conflict,
    InvalidInput,
    LimitReached,
    UnknownDecision,
)
from quietarm.store.batches import checked_id, checked_ids, partial_refusal, sort_out
from quietarm.store.memory import MemoryRecords
from quietarm.store.names import Name as Name
from quietarm.store.names import Recognising
from quietarm.store.records import NO_ANSWER, WINDOW, Engine, Entry, Records, Upgrade
from quietarm.store.tags import ERASED, untagged
from quietarm.store.transaction import RECORDING

MAX_OPEN = 1_000_000

Store = str | os.PathLike[str]


class DecisionTracker(Recognising):
    """Keeps a bandit's decisions, and hands each to its `Engine` exactly once.

    A *ticket* is what the engine needs to know about a decision, and an *outcome* is its feedback.
    Both are bytes of the bandit's own design, and an outcome is never empty.

    Every method, and every use of the engine, belongs inside a re-entrant transaction, which starts
    by bringing the engine up to date. There are three kinds:

    - `with tracker:` is a change. It first absorbs, in id order, the decisions that are overdue.
    - `with tracker.reading:` must leave the engine alone. It absorbs them too, unless this tracker
      has a store and has made no change to it: an onlooker's clock must close nothing.
    - `with tracker.untimed:` never does. Feedback uses it, as its time is not public.

    A transaction commits when its body ends, also by a deliberate error, since a refusal may rest
    on noise just drawn. So a bandit validates before it changes anything. After any other error a
    store rolls back, and restores the engine before its next use. Memory cannot, so there a change
    that is cut short makes every later call fail::

        with tracker:
            if key is not None and (known := tracker.replay(key, request)):
                return decision_from(*known)
            tracker.check_room(1)
            covered = person is None or tracker.covered([person])[0]
            ...                                     # choose, and change the engine
            id = tracker.open(ticket)
            if person is not None:
                tracker.count_visits([person])
            if key is not None:
                tracker.remember(key, request, id, reply)

        with tracker.untimed:
            outcome = validated(feedback, tracker.ticket(id))
            tracker.settle(id, outcome)

    With a `deadline` in seconds, answers and cancellations are held until it passes, so neither
    the engine nor `closed` nor `open_count` depends on whether or when they came.

    `settings` are JSON values. A store keeps them with `kind`, `deadline`, `max_open` and `log`,
    and refuses to reopen with others. Before they are compared, `upgrade` gives the kept ones the
    keys that an earlier version lacked; the store's own copy stays as it is.

    `visits` is None without privacy. A closed decision's ticket is deleted, unless `public_tickets`
    says that it holds nothing private. Keys and answers are recognised until `window` more
    decisions have been made. `Timekeeping` says how far the `clock` is believed. It is read
    if there is a deadline, or if the bandit is `timed` for another reason.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        kind: str,
        settings: Mapping[str, Any],
        visits: int | None,
        store: Store | None = None,
        deadline: float | None = None,
        max_open: int | None = None,
        log: bool = False,
        public_tickets: bool = False,
        clock: Callable[[], float] = time.time,
        timed: bool = False,
        window: int = WINDOW,
        upgrade: Upgrade = dict,
    ) -> None:
        if not isinstance(log, bool):
            raise InvalidInput(f"log must be True or False, not {shown(log)}.")
        self.engine, self.kind, self.keeps_log = engine, kind, log
        self.deadline = None if deadline is None else positive(deadline, "deadline")
        self.max_open = MAX_OPEN if max_open is None else whole(max_open, "max_open")
        own = {"deadline": self.deadline, "max_open": self.max_open, "log": log}
        self.settings = {"kind": kind, **settings, **own}
        self._visits, self._public_tickets, self._window = visits, public_tickets, window
        records: Records
        if store is None:
            records = MemoryRecords(window)
        else:
            from quietarm.store.sql import SqlRecords

            records = SqlRecords(store, engine, self.settings, window, upgrade)
        self.records, private = records, visits is not None
        super().__init__(
            records, clock, self.deadline, stored=store is not None, private=private, timed=timed
        )

    @property
    def restored(self) -> bool:
        """Whether the store is a copy or has been set back, as far as can be told."""
        return self._records.restored

    def confirm_move(self) -> None:
        """Take the operator's word that the store was moved whole, and its original retired."""
        self._records.confirm_move()

    @property
    def issued(self) -> int:
        """The number of decisions made. Ids count from 1, so it is also the latest id."""
        return self._records.issued

    @property
    def closed(self) -> int:
        """The number of decisions that the engine has absorbed."""
        return self._records.closed

    @property
    def open_count(self) -> int:
        """The number of decisions not yet absorbed, which with a deadline includes held ones."""
        return self._records.issued - self._records.closed

    def check_room(self, count: int) -> None:
        """Refuse if `count` more decisions would pass `max_open`."""
        if self._records.issued - self._records.closed + count > self.max_open:
            remedy = "Wait for deadlines to pass" if self.deadline else "Answer or cancel some"
            raise LimitReached(
                f"{self.open_count:,} decisions are open, and {count:,} more would pass "
                f"max_open={self.max_open:,}. {remedy}."
            )

    def open(self, ticket: bytes) -> int:
        """Record a decision, and give its id."""
        if self._timed:
            return self.open_many((ticket,)).start
        risk, self._risk = self._risk, RECORDING
        self._records.add((ticket,), None)
        self._risk = risk
        return self._records.issued

    def open_many(self, tickets: Sequence[bytes]) -> range:
        """Record decisions, and give their ids."""
        records, first = self._records, self._records.issued + 1
        if tickets:
            risk, self._risk = self._risk, RECORDING
            if self._timed:
                records.set_time(self._now)
            records.add(tickets, self.deadline and self._now + self.deadline)
            self._risk = risk
        return range(first, records.issued + 1)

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
        id = id if type(id) is int else checked_id(id)
        ticket = self._records.waiting(id)
        if ticket is None or (self.deadline and self._late((id,))):
            self._check_repeat(id, outcome)
            return False
        risk, self._risk = self._risk, RECORDING
        if self.deadline:
            self._records.hold((id,), (outcome,))
        elif self.keeps_log or not outcome:
            self._absorb((id,), [ticket], [outcome])
        else:
            self._records.close(id, outcome, ticket if self._public_tickets else b"")
            self.engine.absorb(ticket, outcome)
        self._risk = risk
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
        late = self.deadline and self._late(list(compress(ids, map(is_not, tickets, repeat(None)))))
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
            risk, self._risk = self._risk, RECORDING
            if self.deadline:
                self._records.hold(ids, answers)
            else:
                self._absorb(ids, tickets, answers)
            self._risk = risk
        if refused:
            raise partial_refusal(refused)
        return len(ids)

    def _late(self, ids: Sequence[int]) -> set[int]:
        now = self.now()
        return self._records.late(ids, now) if self._records.next_due <= now else set()

    def held_count(self) -> int:
        """How many answers and cancellations wait for their deadline. For the operator only."""
        return self._records.held_count() if self.deadline else 0

    def held_columns(self) -> tuple[list[bytes], list[bytes]]:
        """The tickets and the outcomes of the same, in any order."""
        tickets, answers = self._records.held() if self.deadline else ([], [])
        return tickets, self._outcomes(tickets, answers)

    def log(self) -> list[Entry]:
        """Every closed decision, in id order. For the operator only."""
        if not self.keeps_log:
            raise InvalidInput("This bandit keeps no log. Start one with log=True.")
        return [each._replace(ticket=untagged(each.ticket)) for each in self._records.log()]

    def blob(self, name: str) -> bytes | None:
        """What `put_blob` last wrote under this name."""
        return self._records.blob(name)

    def blob_names(self, prefix: str = "") -> list[str]:
        """The names of the blobs that start with `prefix`, in order."""
        return self._records.blob_names(prefix)

    def put_blob(self, name: str, data: bytes | None) -> None:
        """Keep bytes that commit with the engine's state. None deletes them."""
        self._records.put_blob(name, data)

    def _absorb_overdue(self) -> None:
        self._absorb(*self._records.overdue())

    def _absorb(self, ids: Sequence[int], tickets: list[bytes], answers: Sequence[bytes]) -> None:
        self._records.close_many(ids, answers, self._public_tickets)
        outcomes = self._outcomes(tickets, answers)
        if self.keeps_log:
            entries = map(Entry, ids, tickets, outcomes, map(bool, answers))
            self._records.add_to_log([each for each in entries if not each.ticket.endswith(ERASED)])
        self.engine.absorb_many(tickets, outcomes)

    def _outcomes(self, tickets: Sequence[bytes], answers: Sequence[bytes]) -> list[bytes]:
        if all(answers):
            return list(answers)
        default = self.engine.default
        if self._public_tickets:  # these are few, and repeat
            default = cache(default)
        return [answer or default(ticket) for ticket, answer in zip(tickets, answers, strict=True)]

    def check_issued(self, ids: Sequence[int]) -> None:
        """Refuse an id that no decision has."""
        for id in (min(ids), max(ids)) if ids else ():
            if not 1 <= id <= self.issued:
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
        elif self.deadline and (overdue or id <= self.closed):
            cause = f"was not answered within its deadline of {self.deadline:g} s"
        else:
            cause = "was cancelled"
        raise Conflict(f"Decision {id} {cause}, and cannot be changed.")


def stored_settings(store: Store | None) -> dict[str, Any] | None:
    """The `settings` that a store was made with, or None if it has not been made yet."""
    if store is None:
        return None
    from quietarm.store.opening import read_settings

    return read_settings(store)
