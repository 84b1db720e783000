"""The front that every live bandit shares: ids, open decisions, deadlines, retries and storage."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from quietarm._checks import positive, shown, whole
from quietarm.errors import InvalidInput, LimitReached
from quietarm.store.absorbing import Absorber
from quietarm.store.answers import AnswerIntake
from quietarm.store.batches import checked_ids
from quietarm.store.clock import Timekeeper, checked_reading
from quietarm.store.events import EventIntake
from quietarm.store.memory import MemoryRecords
from quietarm.store.names import Name as Name
from quietarm.store.names import NameHasher, Retries
from quietarm.store.people import Found, Visitors
from quietarm.store.records import (
    WINDOW,
    DecisionRecords,
    HeldTotals,
    LogEntry,
    Owner,
    TrackedEngine,
    Upgrade,
)
from quietarm.store.tallies import Tallies
from quietarm.store.transaction import (
    CHANGE,
    READING,
    RECORDING,
    UNTIMED,
    Exit,
    TransactionBlock,
    Transactions,
)

MAX_OPEN = 1_000_000

Store = str | os.PathLike[str]


class DecisionTracker:
    """Keeps a bandit's decisions, and hands each to its engine exactly once.

    A *ticket* is what the engine needs to know about a decision, and an *outcome* is its feedback.
    Both are bytes of the bandit's own design, and an outcome is never empty.

    Every method, and every use of the engine, belongs inside a re-entrant transaction, which starts
    by bringing the engine up to date. There are three kinds:

    - `with tracker:`, or the quicker `with tracker.changing:`, is a change.
      It first absorbs, in id order, the decisions that are overdue.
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
            people = tracker.hashed_people([person])
            covered = tracker.covered(people)[0]
            ...                                     # choose, and change the engine
            id = tracker.open(ticket, people[0])
            tracker.count_visits(people)
            if key is not None:
                tracker.remember(key, request, id, reply)

        with tracker.untimed:
            outcome = validated(feedback, tracker.ticket(id))
            tracker.settle(id, outcome)

    With a `deadline` in seconds, answers and cancellations are held until it passes, so neither
    the engine nor `closed` nor `open_count` depends on whether or when they came.

    `settings` are JSON values. A store keeps them with `kind`, `deadline`, `max_open` and `log`,
    and refuses to reopen with others. Before they are compared, `upgrade` gives the kept ones the
    keys that an earlier version lacked; the store's own copy stays as it is. Those in
    `opening.CHANGEABLE` may differ, and the store then takes the new value.

    `visits` is None without privacy. A closed decision's ticket is deleted, unless `public_tickets`
    says that it holds nothing private. Keys and answers are recognised until `window` more
    decisions have been made. `Timekeeper` says how far the `clock` is believed. It is read
    if there is a deadline, or if the bandit is `timed` for another reason.

    Many calls are those of its parts, where they are described:

    - `AnswerIntake`: `ticket`, `tickets`, `settle`, `settle_many` and `cancel`
    - `EventIntake`: `credit`, for events within `event_window` seconds of a decision
    - `Retries`: `replay` and `remember`
    - `NameHasher`: `hashed_people`, `hashed_events`, `hashed_list` and `campaign_id`
    - `Visitors`: `covered`, `count_visits`, `offers`, `keep_offers` and `events_taken`
    - `Timekeeper`: `now` and `clock_trouble`
    - `Transactions`: `close` and `check_copy`
    """

    def __init__(
        self,
        engine: TrackedEngine,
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
        tallied: bool = False,
        window: int = WINDOW,
        event_window: float | None = None,
        upgrade: Upgrade = dict,
    ) -> None:
        if not isinstance(log, bool):
            raise InvalidInput(f"log must be True or False, not {shown(log)}.")
        self.engine, self.kind, self.keeps_log = engine, kind, log
        self.deadline = None if deadline is None else positive(deadline, "deadline")
        self.max_open = MAX_OPEN if max_open is None else whole(max_open, "max_open")
        own = {"deadline": self.deadline, "max_open": self.max_open, "log": log}
        self.settings = {"kind": kind, **settings, **own}
        self._timed, stored = timed or bool(deadline), store is not None
        if self._timed or log:
            checked_reading(clock())
        records: DecisionRecords
        if store is None:
            records = MemoryRecords(window)
        else:
            from quietarm.store.sql import SqlRecords

            records = kept = SqlRecords(store, engine, self.settings, window, upgrade)
            store = kept.path or store  # which a change of directory leaves as it is
        self._store, self._records, self._hasher = store, records, NameHasher(records.secret)
        self._transactions = transactions = Transactions(
            records, stored=stored, private=visits is not None
        )
        self._absorber = absorber = Absorber(
            engine,
            records,
            stored=stored,
            log=log,
            public_tickets=public_tickets,
            keeps_histories=event_window is not None,
            tallied=tallied,
        )
        self._time = Timekeeper(
            records, transactions, absorber.absorb_overdue, clock, self.deadline, timed=self._timed
        )
        self._visitors = visitors = Visitors(records, absorber, visits)
        self._answers = answers = AnswerIntake(
            engine, records, transactions, absorber, self._time, window
        )
        self.ticket, self.tickets = answers.ticket, answers.tickets
        self.settle, self.settle_many, self.cancel = (
            answers.settle,
            answers.settle_many,
            answers.cancel,
        )
        self.credit = EventIntake(records, transactions, absorber, self._time, event_window).credit
        retries = Retries(records, self._hasher)
        self.replay, self.remember = retries.replay, retries.remember
        self.hashed_people, self.hashed_events = self._hasher.people, self._hasher.events
        self.hashed_list, self.events_taken = self._hasher.list_name, visitors.events_taken
        self.campaign_id = self._hasher.campaign_id
        self.covered, self.count_visits = visitors.covered, visitors.count_visits
        self.offers, self.keep_offers = visitors.offers, visitors.keep_offers
        self.now, self.clock_trouble = self._time.now, self._time.trouble
        self.close, self.check_copy = transactions.close, transactions.check_copy
        self._make_blocks()

    def _make_blocks(self) -> None:
        transactions, pass_time = self._transactions, self._time.pass_time if self._timed else None
        self.changing = TransactionBlock(self, transactions, CHANGE, pass_time)
        self.reading = TransactionBlock(self, transactions, READING, pass_time)
        self.untimed = TransactionBlock(self, transactions, UNTIMED, None)

    def __enter__(self) -> Self:
        self.changing.__enter__()
        return self

    @property
    def __exit__(self) -> Exit:
        return self.changing.__exit__

    def __getstate__(self) -> dict[str, Any]:
        self.check_copy()
        return vars(self) | dict.fromkeys(("changing", "reading", "untimed"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_blocks()

    @property
    def stored(self) -> bool:
        """Whether the records are in a database."""
        return self._transactions.stored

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
                f"max_open={self.max_open:,}. {remedy}, or raise max_open, which a store allows."
            )

    def open(self, ticket: bytes, owner: Owner = None) -> int:
        """Record a decision, and give its id. `owner` is kept while it is open or logged."""
        records, transactions, due = self._records, self._transactions, None
        risk, transactions.risk = transactions.risk, RECORDING
        if self._timed:
            records.set_time(now := self._time.latest)
            due = self.deadline and now + self.deadline
        id = records.add(ticket, due, owner)
        transactions.risk = risk
        return id

    def open_many(self, tickets: Sequence[bytes], owners: Sequence[Owner] = ()) -> range:
        """The same for several. Owners past the last ticket are left out."""
        if len(tickets) == 1:
            return range(id := self.open(tickets[0], owners[0] if owners else None), id + 1)
        records, transactions, now = self._records, self._transactions, self._time.latest
        first = records.issued + 1
        if tickets:
            risk, transactions.risk = transactions.risk, RECORDING
            if self._timed:
                records.set_time(now)
            records.add_many(tickets, self.deadline and now + self.deadline, owners[: len(tickets)])
            transactions.risk = risk
        return range(first, records.issued + 1)

    def tallies(self, people: Sequence[Owner]) -> Tallies:
        """Their running totals. An engine that is `tallied` is given them as decisions close."""
        return Tallies(self._records, people)

    def held_totals(self) -> HeldTotals:
        """How many answers and cancellations wait for their deadline, and the engine's `books` of
        them. For the operator only."""
        return self._absorber.held_totals() if self.deadline else (0, 0, 0)

    def held_about(self, person: Name) -> Found:
        """A person's visits, open decisions and logged decisions. It is a transaction."""
        hashed = self._hasher.hashed(person, "person")
        with self.untimed:
            return self._visitors.find(hashed, [])

    def erase(self, person: Name | None, ids: Iterable[int] = ()) -> Found:
        """Erase a person's decisions and those named, and say what there was. It is a transaction.

        The open ones still close when they would have, and the count of visits stays.
        """
        named = sorted(set(checked_ids(ids)))
        if person is None and not named:
            raise InvalidInput("Say whom to erase: pass person, or the ids of their decisions.")
        (hashed,) = self.hashed_people([person])
        with self.untimed:
            self._answers.check_issued(named)
            risk, self._transactions.risk = self._transactions.risk, RECORDING
            found = self._visitors.erase(hashed, named)
            self._transactions.risk = risk
        return found

    def confirm_clock(self) -> None:
        """Make the clock's reading the campaign's time. It is a transaction."""
        if self._timed:
            with self.untimed:
                self._time.confirm(self.engine.set_time)

    def backup(self, path: Store) -> None:
        """Copy a SQLite store to a new file, while other calls wait. It is a transaction."""
        if self._store is None:
            raise InvalidInput('This bandit is in memory. Start one with store="campaign.db".')
        from quietarm.store.backup import back_up

        back_up(self._store, path)

    def log(self) -> list[LogEntry]:
        """Every closed decision, in id order. For the operator only."""
        if not self.keeps_log:
            raise InvalidInput("This bandit keeps no log. Start one with log=True.")
        return self._records.log()

    def blob(self, name: str) -> bytes | None:
        """What `put_blob` last wrote under this name."""
        return self._records.blob(name)

    def blob_names(self, prefix: str = "") -> list[str]:
        """The names of the blobs that start with `prefix`, in order."""
        return self._records.blob_names(prefix)

    def put_blob(self, name: str, data: bytes | None) -> None:
        """Keep bytes that commit with the engine's state. None deletes them."""
        self._records.put_blob(name, data)


def stored_settings(store: Store | None) -> dict[str, Any] | None:
    """The `settings` that a store was made with, or None if it has not been made yet."""
    if store is None:
        return None
    from quietarm.store.opening import read_settings

    return read_settings(store)
