"""Records that last as long as the process. `Records` documents each method."""

import math
import secrets
import zlib
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from itertools import compress, count, repeat
from typing import Any

from quietarm.store.closed import Closed
from quietarm.store.records import NO_ANSWER, Entry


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
        self._closed, self._closed_before = Closed(), Closed()
        self._replies: dict[bytes, tuple[int, int, bytes]] = {}
        self._replies_before: dict[bytes, tuple[int, int, bytes]] = {}
        self._visits: dict[bytes, int] = {}
        self._blobs: dict[str, bytes] = {}
        self._log: list[Entry] = []

    def _nothing(self, *_: object) -> None:
        """Memory has no transactions, no server and no copies."""

    begin = commit = rollback = disconnect = server_time = confirm_move = _nothing

    def set_time(self, now: float, latest_due: float = math.inf) -> None:
        self.time = now
        if self._deadlines and self._deadlines[-1][0] > latest_due:
            self._deadlines = deque((min(due, latest_due), id) for due, id in self._deadlines)
            self.next_due = self._deadlines[0][0]

    def add(self, tickets: Sequence[bytes], due: float | None) -> None:
        if self.issued >= self._next_turn:
            self._closed_before, self._closed = self._closed, Closed()
            self._replies_before, self._replies = self._replies, {}
            self._next_turn = self.issued + self._window
        if len(tickets) == 1:
            self._waiting[self.issued + 1] = tickets[0]
        else:
            self._waiting.update(enumerate(tickets, self.issued + 1))
        self.issued += len(tickets)
        if due is not None:
            self._deadlines.append((due, self.issued))
            self.next_due = self._deadlines[0][0]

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
        for id, answer in zip(ids, answers, strict=True):
            self._held[id] = self._waiting.pop(id), answer

    def held(self) -> tuple[list[bytes], list[bytes]]:
        held = self._held.values()
        return [ticket for ticket, _ in held], [answer for _, answer in held]

    def held_count(self) -> int:
        return len(self._held)

    def late(self, ids: Sequence[int], now: float) -> set[int]:
        passed = bisect_right(self._deadlines, (now, math.inf))
        last = self._deadlines[passed - 1][1] if passed else 0
        return {id for id in ids if id <= last}

    def overdue(self) -> tuple[range, list[bytes], list[bytes]]:
        last = self.closed
        while self._deadlines and self._deadlines[0][0] <= self.time:
            last = self._deadlines.popleft()[1]
        self.next_due = self._deadlines[0][0] if self._deadlines else math.inf
        ids = range(self.closed + 1, last + 1)
        tickets: list[Any] = self.waiting_many(ids)
        answers = [NO_ANSWER] * len(ids)
        for id in filter(self._held.__contains__, ids):
            tickets[id - ids.start], answers[id - ids.start] = self._held[id]
        return ids, tickets, answers

    def close(self, id: int, answer: bytes, stub: bytes) -> None:
        self.closed += 1
        del self._waiting[id]
        self._closed.singles[id] = zlib.crc32(answer, id), stub

    def close_many(self, ids: Sequence[int], answers: Sequence[bytes], keep: bool) -> None:
        self.closed += len(ids)
        tickets: list[Any] = list(map(self._waiting.pop, ids, repeat(None)))
        for place in compress(count(), map(self._held.__contains__, ids)) if self._held else ():
            tickets[place] = self._held.pop(ids[place])[0]
        self._closed.add(ids, map(zlib.crc32, answers, ids), tickets if keep else None)

    def unclosed(self) -> list[tuple[int, bytes]]:
        return [*self._waiting.items(), *((id, held[0]) for id, held in self._held.items())]

    def replace_open(self, id: int, ticket: bytes, keep_answer: bool) -> None:
        if id in self._held:
            self._held[id] = ticket, self._held[id][1] if keep_answer else NO_ANSWER
        else:
            self._waiting[id] = ticket

    def forget_answers(self, ids: Sequence[int]) -> None:
        gone = set(ids)
        self._log = [entry for entry in self._log if entry.id not in gone]
        for closed in (self._closed, self._closed_before):
            for id in gone:
                closed.blank(id, zlib.crc32(NO_ANSWER, id))

    def reply(self, key: bytes) -> tuple[int, int, bytes] | None:
        return self._replies.get(key) or self._replies_before.get(key)

    def keep_reply(self, key: bytes, request: int, id: int, reply: bytes) -> None:
        self._replies[key] = request, id, reply

    def visits(self, people: Sequence[bytes]) -> dict[bytes, int]:
        return {person: self._visits.get(person, 0) for person in people}

    def set_visits(self, visits: dict[bytes, int]) -> None:
        self._visits.update(visits)

    def blob(self, name: str) -> bytes | None:
        return self._blobs.get(name)

    def blob_names(self, prefix: str) -> list[str]:
        return sorted(name for name in self._blobs if name.startswith(prefix))

    def put_blob(self, name: str, data: bytes | None) -> None:
        if data is None:
            self._blobs.pop(name, None)
        else:
            self._blobs[name] = data

    def add_to_log(self, entries: Sequence[Entry]) -> None:
        self._log.extend(entries)

    def log(self) -> list[Entry]:
        return sorted(self._log)
