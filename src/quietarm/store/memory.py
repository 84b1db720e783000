"""Records that last as long as the process. `DecisionRecords` documents each method."""

import math
import secrets
import zlib
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, count, islice, repeat
from operator import indexOf
from typing import Any

from quietarm.store.closed import ClosedDecisions
from quietarm.store.records import (
    ERASED,
    NO_ANSWER,
    HeldTotals,
    History,
    LogEntry,
    OpenRecord,
    OpenWithTotals,
    Owner,
)


class MemoryRecords:
    """Dictionaries. What must be forgotten lives in two generations, of which the older is dropped
    whole after every `window` decisions."""

    fingerprint = staticmethod(zlib.crc32)
    restored = False

    def __init__(self, window: int) -> None:
        self.secret = secrets.token_bytes(32)
        self.issued = self.closed = 0
        self.time, self.next_due = -math.inf, math.inf
        self._window = self._next_turn = window
        self._waiting: dict[int, bytes] = {}
        self._held: dict[int, tuple[bytes, bytes]] = {}
        self._deadlines: deque[tuple[float, int]] = deque()  # each with the last id that it covers
        self._closed, self._closed_before = ClosedDecisions(), ClosedDecisions()
        self._replies: dict[bytes, tuple[int, int, bytes]] = {}
        self._replies_before: dict[bytes, tuple[int, int, bytes]] = {}
        self._visits: dict[Owner, int] = {}
        self._blobs: dict[str, bytes] = {}
        self._log: dict[int, LogEntry] = {}
        self._owners: dict[int, bytes] = {}  # of the decisions that are not closed
        self._log_owners: dict[int, bytes] = {}
        self._event_totals: dict[int, bytes] = {}
        self._last_due: dict[bytes, float] = {}
        self._events: dict[bytes, bytes] = {}
        self.held_totals: HeldTotals | None = (0, 0, 0)

    def _nothing(self, *_: object) -> None:
        """Memory has no transactions, no server and no copies."""

    begin = commit = rollback = disconnect = server_time = confirm_move = _nothing

    def set_time(self, now: float, latest_due: float = math.inf) -> None:
        self.time = now
        if self._deadlines and self._deadlines[-1][0] > latest_due:
            self._deadlines = deque((min(due, latest_due), id) for due, id in self._deadlines)
            self.next_due = self._deadlines[0][0]

    def add(self, ticket: bytes, due: float | None, owner: Owner) -> int:
        if self.issued >= self._next_turn:
            self._turn()
        id = self.issued = self.issued + 1
        self._waiting[id] = ticket
        if owner:
            self._owners[id] = owner
        if due is not None:
            self._deadlines.append((due, id))
            self.next_due = self._deadlines[0][0]
        return id

    def add_many(
        self, tickets: Sequence[bytes], due: float | None, owners: Sequence[Owner]
    ) -> None:
        if self.issued >= self._next_turn:
            self._turn()
        self._waiting.update(enumerate(tickets, self.issued + 1))
        owned: Any = compress(enumerate(owners, self.issued + 1), owners)
        self._owners.update(owned)
        self.issued += len(tickets)
        if due is not None:
            self._deadlines.append((due, self.issued))
            self.next_due = self._deadlines[0][0]

    def _turn(self) -> None:
        self._closed_before, self._closed = self._closed, ClosedDecisions()
        self._replies_before, self._replies = self._replies, {}
        self._next_turn = self.issued + self._window

    def waiting(self, id: int) -> bytes | None:
        return self._waiting.get(id)

    def waiting_many(self, ids: Sequence[int]) -> list[bytes | None]:
        return list(map(self._waiting.get, ids))

    def answered(self, id: int) -> tuple[int, bytes] | None:
        if id in self._held:
            ticket, answer = self._held[id]
            return zlib.crc32(answer, id), ticket
        return self._closed.get(id) or self._closed_before.get(id)

    def hold(self, ids: Sequence[int], answers: Sequence[bytes]) -> None:
        waiting, held = self._waiting, self._held
        for place, id in enumerate(ids):
            held[id] = waiting.pop(id), answers[place]

    def held(self, after: int, last: int) -> tuple[list[bytes], list[bytes]]:
        held = list(filter(None, map(self._held.get, range(after + 1, last + 1))))
        return [ticket for ticket, _ in held], [answer for _, answer in held]

    def set_held_totals(self, totals: HeldTotals) -> None:
        self.held_totals = totals

    def late(self, ids: Sequence[int], now: float) -> set[int]:
        passed = bisect_right(self._deadlines, (now, math.inf))
        last = self._deadlines[passed - 1][1] if passed else 0
        return {id for id in ids if id <= last}

    def overdue(self, into_histories: bool) -> tuple[range, list[bytes], list[bytes]]:
        last = self.closed
        while self._deadlines and self._deadlines[0][0] <= self.time:
            first, (due, last) = last + 1, self._deadlines.popleft()
            if into_histories:
                owners = filter(None, map(self._owners.get, range(first, last + 1)))
                self._last_due.update(zip(owners, repeat(due)))
        self.next_due = self._deadlines[0][0] if self._deadlines else math.inf
        ids = range(self.closed + 1, last + 1)
        tickets: list[Any] = self.waiting_many(ids)
        answers = [NO_ANSWER] * len(ids)
        for id in filter(self._held.__contains__, ids):
            tickets[id - ids.start], answers[id - ids.start] = self._held[id]
        return ids, tickets, answers

    def open_of(self, people: Sequence[bytes]) -> list[tuple[int, bytes, float]]:
        theirs = map(set(people).__contains__, self._owners.values())
        dues, lasts = [due for due, _ in self._deadlines], [id for _, id in self._deadlines]
        return [
            (id, owner, dues[bisect_left(lasts, id)])
            for id, owner in compress(self._owners.items(), theirs)
        ]

    def with_totals(self, ids: Sequence[int]) -> dict[int, OpenWithTotals]:
        held, totals = self._held, self._event_totals.get
        return {
            id: (*held[id], totals(id)) if id in held else (self._waiting[id], None, None)
            for id in ids
        }

    def hold_with_totals(
        self, ids: Sequence[int], answers: Sequence[bytes], totals: Sequence[bytes]
    ) -> None:
        for id, answer in zip(ids, answers, strict=True):
            ticket = self._held[id][0] if id in self._held else self._waiting.pop(id)
            self._held[id] = ticket, answer
        self._event_totals.update(zip(ids, totals, strict=True))

    def histories(self, people: Sequence[bytes]) -> dict[bytes, History]:
        due, events = self._last_due, self._events
        return {x: (due.get(x), events.get(x, b"")) for x in people if x in due or x in events}

    def set_events(self, events: dict[bytes, bytes]) -> None:
        self._events.update(events)

    def forget_history(self, person: bytes) -> None:
        self._last_due.pop(person, None)
        self._events.pop(person, None)

    def close(self, id: int, answer: bytes, stub: bytes) -> None:
        self.closed += 1
        del self._waiting[id]
        self._owners.pop(id, None)
        self._closed.singles[id] = zlib.crc32(answer, id), stub

    def close_many(self, ids: Sequence[int], answers: Sequence[bytes], keep: bool) -> None:
        self.closed += len(ids)
        tickets: list[Any] = list(map(self._waiting.pop, ids, repeat(None)))
        for place in compress(count(), map(self._held.__contains__, ids)) if self._held else ():
            tickets[place] = self._held.pop(ids[place])[0]
        links: list[dict[int, Any]] = [self._owners, self._event_totals]
        for linked in links:
            if linked:
                deque(map(linked.pop, ids, repeat(None)), maxlen=0)
        self._closed.add(ids, map(zlib.crc32, answers, ids), tickets if keep else None)

    def unclosed(self, ids: Sequence[int]) -> dict[int, OpenRecord]:
        waiting, held, owner = self._waiting, self._held, self._owners.get
        found = {id: OpenRecord(waiting[id], None, owner(id)) for id in ids if id in waiting}
        return found | {id: OpenRecord(*held[id], owner(id)) for id in ids if id in held}

    def owners(self, ids: Sequence[int]) -> list[Owner]:
        return list(map(self._owners.get, ids))

    def owned(self, person: bytes) -> tuple[list[int], list[int]]:
        # A search is quick enough for so rare a call, and an index would slow every decision.
        return _keys_of(self._owners, person), _keys_of(self._log_owners, person)

    def logged(self, ids: Sequence[int]) -> list[int]:
        return [id for id in ids if id in self._log]

    def replace_open(self, id: int, ticket: bytes, answer: bytes | None) -> None:
        self._owners[id] = ERASED
        self._event_totals.pop(id, None)
        if answer is None:
            self._waiting[id] = ticket
        else:
            self._held[id] = ticket, answer

    def forget_answers(self, ids: Sequence[int]) -> None:
        for id in ids:
            self._log.pop(id, None)
            self._log_owners.pop(id, None)
            for closed in (self._closed, self._closed_before):
                closed.replace(id, zlib.crc32(NO_ANSWER, id))

    def reply(self, key: bytes) -> tuple[int, int, bytes] | None:
        return self._replies.get(key) or self._replies_before.get(key)

    def keep_reply(self, key: bytes, request: int, id: int, reply: bytes) -> None:
        self._replies[key] = request, id, reply

    def visits(self, people: Sequence[Owner]) -> list[int]:
        return list(map(self._visits.get, people, repeat(0)))

    def set_visits(self, visits: dict[bytes, int]) -> None:
        self._visits.update(visits)  # type: ignore[arg-type]

    def blob(self, name: str) -> bytes | None:
        return self._blobs.get(name)

    def blob_names(self, prefix: str) -> list[str]:
        return sorted(name for name in self._blobs if name.startswith(prefix))

    def put_blob(self, name: str, data: bytes | None) -> None:
        if data is None:
            self._blobs.pop(name, None)
        else:
            self._blobs[name] = data

    def add_to_log(self, entries: Sequence[tuple[LogEntry, Owner]]) -> None:
        for entry, owner in entries:
            self._log[entry.id] = entry
            if owner:
                self._log_owners[entry.id] = owner

    def log(self) -> list[LogEntry]:
        return sorted(self._log.values())


def _keys_of(owners: dict[int, bytes], person: bytes) -> list[int]:
    ids, people, found = iter(owners), iter(owners.values()), []
    with suppress(ValueError):  # `indexOf` is three times as quick as a loop
        while True:
            found.append(next(islice(ids, indexOf(people, person), None)))
    return found
