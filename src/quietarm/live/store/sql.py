"""Records in SQLite or PostgreSQL. `Records` documents each method."""

import hashlib
import json
import math
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from quietarm.errors import StoreError
from quietarm.live.store import schema, statements
from quietarm.live.store.database import Database
from quietarm.live.store.opening import open_store
from quietarm.live.store.records import NO_ANSWER, Engine, Entry, Upgrade
from quietarm.live.store.state import StoredState

SCRUB_EVERY = 60.0  # seconds
_FORGET_EVERY = 512  # decisions
_LOCK_NOT_AVAILABLE = "55P03"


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
        self._database, self._engine, self._window = Database(store), engine, window
        self.issued = self.closed = 0
        self.time, self.next_due = -math.inf, math.inf
        self.secret = open_store(self._database, settings, self._fill, upgrade)
        self._state = StoredState(self._database)
        self._guarantee = engine.guarantee
        self._found: dict[int, tuple[int | None, bytes] | None] = {}  # in this transaction
        self._wrote = False
        self._identity: int | None = None
        self._commits_seen = 0
        self._scrub_at = math.inf
        try:
            self.begin()
            self._database.rollback()
        except BaseException:
            self._database.disconnect()
            raise

    def begin(self) -> None:
        was_connected = self._database.connected
        self._database.begin()
        try:
            rows = self._database.run(statements.LOCK_HEAD)
        except StoreError as error:
            # A server may have restarted since the last call, which is worth one more try.
            waited = getattr(error.__cause__, "sqlstate", None) == _LOCK_NOT_AVAILABLE
            if self._database.path or waited or not was_connected:
                raise
            rows = self._database.run(statements.LOCK_HEAD)
        row = rows[0] if len(rows) == 1 else None
        if (
            not row
            or self._identity not in (None, row.identity)
            or row.commits < self._commits_seen
        ):
            raise StoreError(
                f"The store {self._database.name} was emptied, replaced or set back while in use. "
                "Going on could spend money or privacy twice. Find out why before you reopen it."
            )
        self._identity, self._commits_seen = row.identity, row.commits
        self.issued, self.closed = row.issued, row.closed
        self.time = self.time if row.time is None else max(self.time, row.time)
        self.next_due = math.inf if row.next_due is None else row.next_due
        self._found, self._wrote = {}, False
        if row.commits != self._state.commits:
            self._engine.restore(self._state.load(row.commits, row.checksum))
            self._guarantee = self._engine.guarantee

    def commit(self) -> None:
        state = self._state
        try:
            if state.save(self._engine.state()) or self._wrote:
                state.commits += 1
                self._database.run(statements.WRITE_HEAD, self._head(self._database, state))
                guarantee = self._engine.guarantee
                if guarantee is not self._guarantee and guarantee != self._guarantee:
                    self._add_to_ledger(self._database, state)
                self._guarantee = guarantee
                self._scrub_at = min(self._scrub_at, time.monotonic() + SCRUB_EVERY)
            self._database.commit()
        except BaseException:
            self.rollback()
            raise
        self._commits_seen, self._found = state.commits, {}
        if time.monotonic() >= self._scrub_at:
            self._scrub_at = math.inf if self._database.scrub() else time.monotonic() + SCRUB_EVERY

    def rollback(self) -> None:
        self._state = StoredState(self._database)
        self._database.rollback()

    def disconnect(self) -> None:
        if self._scrub_at < math.inf:
            self._database.scrub()
        self._database.disconnect()

    def fingerprint(self, data: bytes, id: int, /) -> int:
        # With the id hashed in, equal answers cannot be matched by one who lacks the secret.
        digest = hashlib.blake2b(b"%d:%b" % (id, data), key=self.secret, digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)

    def add(self, tickets: Sequence[bytes], due: float | None) -> None:
        before, self.issued = self.issued, self.issued + len(tickets)
        if self._as_arrays(tickets):
            batch = {"before": before, "tickets": list(tickets), "due": due}
            self._write(statements.ADD_ARRAYS, batch)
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
        return [record[1] if record and record[0] is None else None for record in self._find(ids)]

    def answered(self, id: int) -> tuple[int, bytes] | None:
        record = self._find((id,))[0]
        return (record[0], record[1]) if record and record[0] is not None else None

    def hold(self, ids: Sequence[int], answers: Sequence[bytes]) -> None:
        self._answer(ids, answers, held=True)

    def held(self) -> list[tuple[int, bytes, bytes]]:
        return [row[:3] for row in self._database.run(statements.HELD, {"after": self.closed})]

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

    def _find(self, ids: Sequence[int]) -> list[tuple[int | None, bytes] | None]:
        found = self._found
        if missing := [id for id in ids if id not in found and 1 <= id <= self.issued]:
            rows = self._database.among(statements.FIND, schema.decisions.c.id, missing)
            found.update(dict.fromkeys(missing))
            found.update((id, (fingerprint, ticket)) for id, fingerprint, ticket in rows)
        return list(map(found.get, ids))

    def _answer(
        self, ids: Sequence[int], answers: Sequence[bytes], *, held: bool = False, **more: Any
    ) -> None:
        rows = [
            {
                "this": id,
                "fingerprint": self.fingerprint(answer, id),
                "answer": answer if held else None,
                **more,
            }
            for id, answer in zip(ids, answers, strict=True)
        ]
        if self._as_arrays(rows):
            arrays = {key: [row[key] for row in rows] for key in ("this", "fingerprint", "answer")}
            unchanged = {"closed_at": None, "ticket": None}
            self._write(statements.CHANGE_ARRAYS, unchanged | more | arrays)
        else:
            self._write(statements.CHANGE, rows)
        self._found = {}

    def _as_arrays(self, rows: Sequence[Any]) -> bool:
        return len(rows) > 1 and self._database.path is None

    def _fill(self, database: Database) -> None:
        state = StoredState(database)
        state.save(self._engine.state())
        state.commits = 1
        database.run(
            schema.head.insert(), self._head(database, state) | {"identity": secrets.randbits(63)}
        )
        self._add_to_ledger(database, state)

    def _head(self, database: Database, state: StoredState) -> dict[str, Any]:
        return {
            "commits": state.commits,
            "issued": self.issued,
            "closed": self.closed,
            "releases": int(self._engine.releases_made),
            "time": self.time if math.isfinite(self.time) else None,
            "next_due": self.next_due if math.isfinite(self.next_due) else None,
            "checksum": state.checksum,
            "home": database.home,
        }

    def _add_to_ledger(self, database: Database, state: StoredState) -> None:
        row = {
            "written": state.commits,
            "decisions": self.issued,
            "releases": int(self._engine.releases_made),
            "guarantee": json.dumps(self._engine.guarantee.as_dict()),
        }
        database.run(statements.ADD_TO_LEDGER, row)
