"""What a tracker needs from an engine, and from the place that keeps its records."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from quietarm.privacy.guarantee import Guarantee

# Keys and closed decisions are remembered until at least this many more decisions have been made.
WINDOW = 100_000

# Seconds for which a call waits for its turn at a store, or for any one reply from it.
LONGEST_WAIT = 25.0

# The answer of a decision that was cancelled, or that reached its deadline unanswered.
NO_ANSWER = b""

# A decision's owner is a person's keyed hash, None for a stranger, or this once it has been erased.
ERASED = b""
Owner = bytes | None

# A number of held answers, and the units of money that they reserve and will cost.
HeldTotals = tuple[int, int, int]

# Of one person: when their latest closed decision was due, if that was kept, and the hashes of
# their events that have been taken, each of this many bytes.
History = tuple[float | None, bytes]
EVENT_SIZE = 8

# An open decision's ticket, any answer that is held, and any totals of the events behind that.
OpenWithTotals = tuple[bytes, bytes | None, bytes | None]

# From the settings that a store keeps, to the same in the form that this version writes.
Upgrade = Callable[[dict[str, Any]], dict[str, Any]]


class TrackedEngine(Protocol):
    """The sums, releases and money of one bandit. The tracker calls it inside a transaction."""

    @property
    def guarantee(self) -> Guarantee:
        """What is promised now. A store keeps each version in its ledger."""

    @property
    def releases_made(self) -> int:
        """How many releases there have been, for the ledger."""

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes, as plain arrays. They are read at once, so need no copy.

        A store is quickest if it is given the same objects each time, which must then keep their
        shapes. A read-only array must never change, and a store skips it.
        """

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on a state, whose arrays are fresh and writable, and drop anything cached."""

    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""

    def absorb_many(
        self,
        tickets: Sequence[bytes],
        outcomes: Sequence[bytes],
        ids: Sequence[int],
        closed: int,
        tallies: Any = None,
    ) -> None:
        """Sum up some of the `closed` decisions, and release what is due. Never refuses.

        It is given their people's `Tallies` if it asked for them.
        """

    def books(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> tuple[int, int]:
        """The units that some decisions reserve and will cost. A decision's part never changes."""

    def blank(self, ticket: bytes) -> bytes:
        """The ticket that replaces an open decision's when it is erased, perhaps again."""

    def erased(self, ticket: bytes, outcome: bytes) -> bytes:
        """What is left of a held outcome when its decision is erased. Empty means no answer."""

    def set_time(self, now: float) -> None:
        """Take in that the operator has set the campaign's time, perhaps back."""


class LogEntry(NamedTuple):
    """A decision with its outcome, which is the default unless `answered`."""

    id: int
    ticket: bytes
    outcome: bytes
    answered: bool


class OpenRecord(NamedTuple):
    """A decision that is not closed. `answer` is None unless one is held."""

    ticket: bytes
    answer: bytes | None
    owner: Owner


class DecisionRecords(Protocol):
    """A tracker's records. A decision is waiting, then held (only with a deadline), then closed."""

    secret: bytes
    issued: int  # also the latest id
    closed: int
    time: float  # when a decision was last made or closed, which is public
    next_due: float  # the earliest deadline of a decision that is not closed, or infinity
    restored: bool  # whether the records are a copy, or have been set back
    held_totals: HeldTotals | None  # as `Absorber` keeps them; None until it has worked them out

    def begin(self, until: float) -> None:
        """Lock the records by this `time.monotonic()`, and bring the engine up to date."""

    def commit(self, only_reading: bool) -> None:
        """Make the records and the engine's state durable together."""

    def rollback(self) -> None:
        """Forget the transaction. The next `begin` restores the engine."""

    def disconnect(self) -> None:
        """Let go of the database until the next `begin`."""

    def server_time(self) -> float | None:
        """The time by the database server's clock, if there is a server."""

    def set_time(self, now: float, latest_due: float = math.inf) -> None:
        """Record the time, and bring any deadline that is later forward to `latest_due`."""

    def confirm_move(self) -> None:
        """Stop counting as `restored`."""

    def fingerprint(self, data: bytes, id: int, /) -> int:
        """A short hash by which a repeated call about decision `id` is recognised."""

    def add(self, ticket: bytes, due: float | None, owner: Owner) -> int:
        """Record a new waiting decision under the next id, and give that."""

    def add_many(
        self, tickets: Sequence[bytes], due: float | None, owners: Sequence[Owner]
    ) -> None:
        """The same for several. `owners` has one for each, or is empty."""

    def waiting(self, id: int) -> bytes | None:
        """The ticket of a waiting decision."""

    def waiting_many(self, ids: Sequence[int]) -> list[bytes | None]:
        """The same for each id."""

    def answered(self, id: int) -> tuple[int, bytes] | None:
        """The answer's fingerprint and what is left of the ticket, if held or lately closed."""

    def hold(self, ids: Sequence[int], answers: Sequence[bytes]) -> None:
        """Keep the answers of waiting decisions until their deadlines."""

    def held(self, after: int, last: int) -> tuple[list[bytes], list[bytes]]:
        """The tickets and the answers of the held decisions in a stretch of ids, in any order."""

    def set_held_totals(self, totals: HeldTotals) -> None:
        """Record `held_totals`."""

    def late(self, ids: Sequence[int], now: float) -> set[int]:
        """Which of these decisions, none of them closed, would be overdue at `now`."""

    def overdue(self, into_histories: bool) -> tuple[range, list[bytes], list[bytes]]:
        """The ids, tickets and answers of the decisions now due, which the caller must close.

        When each was due may go into its owner's history.
        """

    def open_of(self, people: Sequence[bytes]) -> list[tuple[int, bytes, float]]:
        """The id, the owner and the deadline of these people's decisions that are not closed."""

    def with_totals(self, ids: Sequence[int]) -> dict[int, OpenWithTotals]:
        """These distinct decisions, none of them closed, by id."""

    def hold_with_totals(
        self, ids: Sequence[int], answers: Sequence[bytes], totals: Sequence[bytes]
    ) -> None:
        """Hold answers in place of any others. Closing or erasing a decision drops its totals."""

    def histories(self, people: Sequence[bytes]) -> dict[bytes, History]:
        """Those of these distinct people who have one."""

    def set_events(self, events: dict[bytes, bytes]) -> None:
        """Record all the events of some people in their histories."""

    def forget_history(self, person: bytes) -> None:
        """Delete a person's history."""

    def close(self, id: int, answer: bytes, stub: bytes) -> None:
        """Replace a waiting decision's ticket by `stub`, and keep its answer's fingerprint."""

    def close_many(self, ids: Sequence[int], answers: Sequence[bytes], keep: bool) -> None:
        """Close waiting or held decisions, and drop their tickets unless told to `keep` them."""

    def unclosed(self, ids: Sequence[int]) -> dict[int, OpenRecord]:
        """Those of these distinct decisions that are waiting or held, by id."""

    def owners(self, ids: Sequence[int]) -> list[Owner]:
        """The owner of each of these decisions, none of them closed. Closing drops the link."""

    def owned(self, person: bytes) -> tuple[list[int], list[int]]:
        """The ids of a person's decisions that are not closed, and of those in the log."""

    def logged(self, ids: Sequence[int]) -> list[int]:
        """Those of these distinct ids that are in the log."""

    def replace_open(self, id: int, ticket: bytes, answer: bytes | None) -> None:
        """Mark a decision ERASED, and give it another ticket and, if it is held, another answer."""

    def forget_answers(self, ids: Sequence[int]) -> None:
        """Take decisions, all of them closed, out of the log, and remember them as cancelled."""

    def reply(self, key: bytes) -> tuple[int, int, bytes] | None:
        """The request's fingerprint, the id and the reply kept under a hashed key."""

    def keep_reply(self, key: bytes, request: int, id: int, reply: bytes) -> None:
        """Keep a reply under a new hashed key."""

    def visits(self, people: Sequence[Owner]) -> list[int]:
        """The number kept for each hashed person, or 0."""

    def set_visits(self, visits: dict[bytes, int]) -> None:
        """Record numbers of visits."""

    def blob(self, name: str) -> bytes | None:
        """A named blob."""

    def blob_names(self, prefix: str) -> list[str]:
        """The names that start with `prefix`, in order."""

    def put_blob(self, name: str, data: bytes | None) -> None:
        """Write a named blob, or delete it."""

    def add_to_log(self, entries: Sequence[tuple[LogEntry, Owner]]) -> None:
        """Append to the operator's log."""

    def log(self) -> list[LogEntry]:
        """The operator's log, in id order."""
