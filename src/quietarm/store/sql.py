"""Records in SQLite or PostgreSQL. `Records` documents each method."""

import hashlib
import json
import math
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from quietarm.errors import StoreError
from quietarm.store import records as limits
from quietarm.store import schema, statements
from quietarm.store.address import database_at
from quietarm.store.database import Database
from quietarm.store.opening import open_store
from quietarm.store.records import NO_ANSWER, Engine, Entry, Upgrade
from quietarm.store.state import StoredState

SCRUB_EVERY = 60.0  # seconds
_FORGET_EVERY = 512  # decisions
_LONGEST_ARRAY = 20_000  # rows in one statement, so that each is answered soon
_LOCK_NOT_AVAILABLE = "55P03"
_RESTORED = "restored "  # put before the home of a copy when it is written to


class SqlRecords:
    """Every transaction locks the one row of `head`, so processes that share a store take turns."""

    def __init__(
        self,
        store: object,
        engine: Engine,
        settings: Mapping[str, Any],
        window: int,
        upgrade: Upgrade,
    ) -> None:
        self._database, self._engine, self._window = database_at(store), engine, window
        self.issued = self.closed = 0
        self.time, self.next_due = -math.inf, math.inf
        self.restored, self._home = False, ""
        self.secret = open_store(self._database, settings, self._fill, upgrade)
        self._state = StoredState(self._database)
        self._guarantee = engine.guarantee
        self._found: dict[int, Any] = {}  # the rows read in this transaction
        self._wrote = False
        self._identity: Any = None
        self._commits_seen = 0
        self._scrub_at = math.inf
        try:
            self.begin(time.monotonic() + limits.LONGEST_WAIT)
            self._database.end_reading()
        except BaseException:
            self._database.disconnect()
            raise

    def begin(self, until: float) -> None:
        row = self._lock_head(until)
        if not self._home or self.restored or row.home != self._home:
            self._home = self._home or self._database.home()
            set_back = row.commits < self._database.noted_commits(row.identity)
            self.restored = set_back or not _same_home(row.home, self._home)
        self._identity, self._commits_seen = row.identity, row.commits
        self.issued, self.closed = row.issued, row.closed
        self.time = -math.inf if row.time is None else row.time
        self.next_due = math.inf if row.next_due is None else row.next_due
        self._found, self._wrote = {}, False
        # An answer that is held is a commit too. It changes no state, and must drop no cache.
        if (
            row.commits != self._state.commits
            and (state := self._state.load(row.commits, row.checksum)) is not None
        ):
            self._engine.restore(state)
            self._guarantee = self._engine.guarantee

    def _lock_head(self, until: float) -> Any:
        database = self._database
        if not (was_connected := database.connected):
            self._home = ""  # the address may lead to another server by now
        database.begin(until)
        try:
            rows = database.run(statements.LOCK_HEAD)
        except StoreError as error:
            # A server may have restarted since the last call, which is worth one more try.
            waited = getattr(error.__cause__, "sqlstate", None) == _LOCK_NOT_AVAILABLE
            if database.path or waited or not was_connected or time.monotonic() >= until:
                raise
            return self._lock_head(until)
        if (
            len(rows) != 1
            or self._identity not in (None, rows[0].identity)
            or rows[0].commits < self._commits_seen
        ):
            raise StoreError(
                f"The store {database.name} was emptied, replaced or set back while in use. "
                "Going on could spend money or privacy twice. Find out why before you reopen it."
            )
        return rows[0]

    def commit(self, only_reading: bool) -> None:
        state, database = self._state, self._database
        if (self._wrote or not only_reading) and (state.save(self._engine.state()) or self._wrote):
            state.commits += 1
            database.run(statements.WRITE_HEAD, self._head(state))
            guarantee = self._engine.guarantee
            if guarantee is not self._guarantee and guarantee != self._guarantee:
                self._add_to_ledger(database, state)
            self._guarantee = guarantee
            self._scrub_at = min(self._scrub_at, time.monotonic() + SCRUB_EVERY)
            database.commit()
            database.note_commit(self._identity, state.commits)
        else:
            database.end_reading()
        self._commits_seen, self._found = state.commits, {}
        if time.monotonic() >= self._scrub_at:
            self._scrub_at = math.inf if database.scrub() else time.monotonic() + SCRUB_EVERY

    def rollback(self) -> None:
        self._state = StoredState(self._database)
        self._database.rollback()

    def disconnect(self) -> None:
        if self._scrub_at < math.inf:
            self._database.scrub()
        self._database.disconnect()

    def server_time(self) -> float | None:
        return self._database.server_time()

    def set_time(self, now: float, latest_due: float = math.inf) -> None:
        self.time, self._wrote = now, True
        if latest_due < math.inf and self.closed < self.issued:
            values = {"after": self.closed, "latest": latest_due, "due": latest_due}
            self._write(statements.BRING_FORWARD, values)
            self.next_due, self._found = min(self.next_due, latest_due), {}

    def confirm_move(self) -> None:
        self.restored, self._wrote = False, True

    def fingerprint(self, data: bytes, id: int, /) -> int:
        # With the id hashed in, equal answers cannot be matched by one who lacks the secret.
        digest = hashlib.blake2b(b"%d:%b" % (id, data), key=self.secret, digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)

    def add(self, tickets: Sequence[bytes], due: float | None) -> None:
        before, self.issued = self.issued, self.issued + len(tickets)
        if self._as_arrays(tickets):
            for start in range(0, len(tickets), _LONGEST_ARRAY):
                part = list(tickets[start : start + _LONGEST_ARRAY])
                self._write(statements.ADD_ARRAYS, {1: before + start, 2: due, 3: part})
        else:
            numbered = enumerate(tickets, before + 1)
            rows = [{"id": id, "ticket": ticket, "due": due} for id, ticket in numbered]
            self._write(statements.ADD, rows)
        self._found = {}
        if due is not None:
            self.next_due = min(self.next_due, due)
        if before // _FORGET_EVERY != self.issued // _FORGET_EVERY or self._window < _FORGET_EVERY:
            for statement in (statements.FORGET, statements.FORGET_REPLIES):
                self._write(statement, {"old": before - self._window})

    def waiting(self, id: int) -> bytes | None:
        return self.waiting_many((id,))[0]

    def waiting_many(self, ids: Sequence[int]) -> list[bytes | None]:
        return [row.ticket if row and row.fingerprint is None else None for row in self._find(ids)]

    def answered(self, id: int) -> tuple[int, bytes] | None:
        row = self._find((id,))[0]
        return (row.fingerprint, row.ticket) if row and row.fingerprint is not None else None

    def hold(self, ids: Sequence[int], answers: Sequence[bytes]) -> None:
        self._answer(ids, answers, held=True)

    def held(self) -> tuple[list[bytes], list[bytes]]:
        rows = self._database.run(statements.HELD, {"after": self.closed})
        return [row[0] for row in rows], [row[1] for row in rows]

    def held_count(self) -> int:
        return self._database.run(statements.HELD_COUNT, {"after": self.closed})[0].held

    def late(self, ids: Sequence[int], now: float) -> set[int]:
        return {row.id for row in self._find(ids) if row.due <= now}

    def overdue(self) -> tuple[range, list[bytes], list[bytes]]:
        # Deadlines rise with ids, so read ever longer stretches until one is not yet due.
        rows: list[Any] = []
        self.next_due, step = math.inf, 8
        while self.next_due == math.inf and (after := self.closed + len(rows)) < self.issued:
            stretch = self._database.run(statements.STRETCH, {"after": after, "last": after + step})
            if len(stretch) != min(step, self.issued - after):
                raise StoreError(f"The store {self._database.name} has lost rows. Use a backup.")
            rows += [row for row in stretch if row.due <= self.time]
            self.next_due = next((row.due for row in stretch if row.due > self.time), math.inf)
            step *= 8
        ids = range(self.closed + 1, self.closed + len(rows) + 1)
        return ids, [row.ticket for row in rows], [row.answer or NO_ANSWER for row in rows]

    def close(self, id: int, answer: bytes, stub: bytes) -> None:
        self.close_many((id,), (answer,), bool(stub))

    def close_many(self, ids: Sequence[int], answers: Sequence[bytes], keep: bool) -> None:
        erased: dict[str, Any] = {} if keep else {"ticket": b""}
        self._answer(ids, answers, closed_at=self.issued, **erased)
        self.closed += len(ids)

    def unclosed(self) -> list[tuple[int, bytes]]:
        return [(row.id, bytes(row.ticket)) for row in self._database.run(statements.UNCLOSED)]

    def replace_open(self, id: int, ticket: bytes, keep_answer: bool) -> None:
        if not keep_answer and self.waiting(id) is None:
            self.hold((id,), (NO_ANSWER,))
        self._write(statements.CHANGE, {"this": id, "ticket": ticket})
        self._found = {}

    def forget_answers(self, ids: Sequence[int]) -> None:
        self._write(statements.DELETE_FROM_LOG, [{"this": id} for id in ids])
        rows = [{"this": id, "fingerprint": self.fingerprint(NO_ANSWER, id)} for id in ids]
        self._write(statements.CHANGE, rows)
        self._found = {}

    def reply(self, key: bytes) -> tuple[int, int, bytes] | None:
        rows = self._database.run(statements.REPLY, {"key": key})
        return tuple(rows[0]) if rows else None

    def keep_reply(self, key: bytes, request: int, id: int, reply: bytes) -> None:
        row = {"key": key, "request": request, "decision": id, "reply": reply}
        self._write(statements.KEEP_REPLY, row | {"made_at": self.issued})

    def visits(self, people: Sequence[bytes]) -> dict[bytes, int]:
        visits = dict.fromkeys(people, 0)
        return visits | dict(
            self._database.among(statements.VISITS, schema.people.c.person, list(visits))
        )

    def set_visits(self, visits: dict[bytes, int]) -> None:
        rows = [{"person": person, "visits": count} for person, count in visits.items()]
        self._write(self._database.upsert(schema.people), rows)

    def blob(self, name: str) -> bytes | None:
        rows = self._database.run(statements.BLOB, {"name": name})
        return rows[0].data if rows else None

    def blob_names(self, prefix: str) -> list[str]:
        rows = self._database.run(statements.BLOB_NAMES, {"prefix": prefix, "length": len(prefix)})
        return sorted(row.name for row in rows)

    def put_blob(self, name: str, data: bytes | None) -> None:
        if data is None:
            self._write(statements.DELETE_BLOB, {"name": name})
        else:
            self._write(self._database.upsert(schema.blobs), {"name": name, "data": data})

    def add_to_log(self, entries: Sequence[Entry]) -> None:
        self._write(statements.ADD_TO_LOG, [entry._asdict() for entry in entries])

    def log(self) -> list[Entry]:
        return [
            Entry(row.id, row.ticket, row.outcome, bool(row.answered))
            for row in self._database.run(statements.LOG)
        ]

    def _write(self, statement: Any, values: Any = None) -> None:
        self._wrote = self._wrote or values != []
        self._database.run(statement, values)

    def _find(self, ids: Sequence[int]) -> list[Any]:
        found = self._found
        if missing := [id for id in ids if id not in found and 1 <= id <= self.issued]:
            rows = self._database.among(statements.FIND, schema.decisions.c.id, missing)
            found.update(dict.fromkeys(missing))
            found.update((row.id, row) for row in rows)
        return list(map(found.get, ids))

    def _answer(
        self, ids: Sequence[int], answers: Sequence[bytes], *, held: bool = False, **more: Any
    ) -> None:
        prints = list(map(self.fingerprint, answers, ids))
        columns: tuple[list[Any], ...]
        columns = list(ids), prints, list(answers) if held else [None] * len(ids)
        if self._as_arrays(ids):
            for start in range(0, len(ids), _LONGEST_ARRAY):
                parts = [column[start : start + _LONGEST_ARRAY] for column in columns]
                span = min(parts[0]), max(parts[0])  # which keeps the plan on the primary key
                values = more.get("closed_at"), more.get("ticket"), *parts, *span
                self._write(statements.CHANGE_ARRAYS, dict(enumerate(values, 1)))
        else:
            rows = [
                {"this": id, "fingerprint": fingerprint, "answer": answer, **more}
                for id, fingerprint, answer in zip(*columns, strict=True)
            ]
            self._write(statements.CHANGE, rows)
        self._found = {}

    def _as_arrays(self, rows: Sequence[Any]) -> bool:
        return len(rows) > 1 and self._database.path is None

    def _fill(self, database: Database) -> None:
        state = StoredState(database)
        state.save(self._engine.state())
        state.commits = 1
        first = {"identity": secrets.randbits(63), "home": database.home()}
        database.run(schema.head.insert(), self._head(state) | first)
        self._add_to_ledger(database, state)

    def _head(self, state: StoredState) -> dict[str, Any]:
        return {
            "commits": state.commits,
            "issued": self.issued,
            "closed": self.closed,
            "releases": int(self._engine.releases_made),
            "time": self.time if math.isfinite(self.time) else None,
            "next_due": self.next_due if math.isfinite(self.next_due) else None,
            "checksum": state.checksum,
            "home": _RESTORED * self.restored + self._home,
        }

    def _add_to_ledger(self, database: Database, state: StoredState) -> None:
        row = {
            "written": state.commits,
            "decisions": self.issued,
            "releases": int(self._engine.releases_made),
            "guarantee": json.dumps(self._engine.guarantee.as_dict()),
        }
        database.run(statements.ADD_TO_LEDGER, row)


def _same_home(kept: str, found: str) -> bool:
    """An earlier version, or a role with fewer rights, knows only the first marks of a home."""
    return all(a == b for a, b in zip(kept.split(":"), found.split(":"), strict=False))
