"""Records in SQLite or PostgreSQL. `DecisionRecords` documents each method."""

import hashlib
import json
import math
import secrets
import struct
import time
from collections.abc import Mapping, Sequence
from itertools import filterfalse, repeat
from operator import itemgetter
from typing import Any

from quietarm.errors import StoreError
from quietarm.store import records as limits
from quietarm.store import schema, statements
from quietarm.store.address import database_at
from quietarm.store.database import Columns, Database
from quietarm.store.opening import open_store
from quietarm.store.records import (
    ERASED,
    NO_ANSWER,
    HeldTotals,
    History,
    LogEntry,
    OpenRecord,
    OpenWithTotals,
    Owner,
    TrackedEngine,
    Upgrade,
)
from quietarm.store.state import StoredState

SCRUB_EVERY = 60.0  # seconds
_FORGET_EVERY = 512  # decisions
_SCANNED_AT_ONCE = 100_000  # decisions
_SIGNED = struct.Struct("<q")
_LOCK_NOT_AVAILABLE = "55P03"
_RESTORED = "restored "  # put before the home of a copy when it is written to


class SqlRecords:
    """Every transaction locks the one row of `head`, so processes that share a store take turns."""

    def __init__(
        self,
        store: object,
        engine: TrackedEngine,
        settings: Mapping[str, Any],
        window: int,
        upgrade: Upgrade,
    ) -> None:
        self._database, self._engine, self._window = database_at(store), engine, window
        self.path = self._database.path
        self.issued = self.closed = 0
        self.time, self.next_due = -math.inf, math.inf
        self.restored, self._home = False, ""
        self.held_totals: HeldTotals | None = (0, 0, 0)
        self.secret = open_store(self._database, settings, self._fill, upgrade)
        self._keyed = hashlib.blake2b(key=self.secret, digest_size=8)
        self._state = StoredState(self._database)
        self._guarantee = engine.guarantee
        # What this transaction has read: decisions' ids, fingerprints and tickets, and visits.
        self._found: dict[int, Any] = {}
        self._visits: dict[Owner, int] = {}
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
        self.held_totals = (
            None if row.held is None else (row.held, row.held_reserved, row.held_cost)
        )
        self._found, self._visits, self._wrote = {}, {None: 0}, False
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
        self._commits_seen, self._found, self._visits = state.commits, {}, {}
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
            self._run(statements.BRING_FORWARD, values)
            self.next_due = min(self.next_due, latest_due)

    def confirm_move(self) -> None:
        self.restored, self._wrote = False, True

    def fingerprint(self, data: bytes, id: int, /) -> int:
        # With the id hashed in, equal answers cannot be matched by one who lacks the secret.
        hash = self._keyed.copy()
        hash.update(b"%d:%b" % (id, data))
        return _SIGNED.unpack(hash.digest())[0]

    def add(self, ticket: bytes, due: float | None, owner: Owner) -> int:
        self.add_many((ticket,), due, (owner,) if owner else ())
        return self.issued

    def add_many(
        self, tickets: Sequence[bytes], due: float | None, owners: Sequence[Owner]
    ) -> None:
        before, self.issued = self.issued, self.issued + len(tickets)
        columns: Columns = {"id": range(before + 1, self.issued + 1), "ticket": tickets}
        self._write(
            "INSERT", schema.decisions, columns | ({"owner": owners} if owners else {}), due=due
        )
        if due is not None:
            self.next_due = min(self.next_due, due)
        # The search passes over the open decisions, so the more there are, the rarer it is.
        every = max(_FORGET_EVERY, 1 << ((before - self.closed) // 16).bit_length())
        if before // every != self.issued // every or self._window < _FORGET_EVERY:
            for statement in (statements.FORGET, statements.FORGET_REPLIES):
                self._run(statement, {"old": before - self._window})
            self._found = {}

    def waiting(self, id: int) -> bytes | None:
        row = self._found.get(id) or self._find((id,))[0]
        return row[2] if row and row[1] is None else None

    def waiting_many(self, ids: Sequence[int]) -> list[bytes | None]:
        return [row[2] if row and row[1] is None else None for row in self._find(ids)]

    def answered(self, id: int) -> tuple[int, bytes] | None:
        row = self._find((id,))[0]
        return row[1:] if row and row[1] is not None else None

    def hold(self, ids: Sequence[int], answers: Sequence[bytes]) -> None:
        self._change(self._fingerprints(ids, answers) | {"answer": answers})

    def held(self, after: int, last: int) -> tuple[list[bytes], list[bytes]]:
        rows = self._database.run(statements.HELD, {"after": after, "last": last})
        return [row[0] for row in rows], [row[1] for row in rows]

    def set_held_totals(self, totals: HeldTotals) -> None:
        self.held_totals, self._wrote = totals, True

    def late(self, ids: Sequence[int], now: float) -> set[int]:
        rows = self._database.among(schema.decisions, ("id", "due"), list(set(ids)))
        return {id for id, due in rows if due <= now}

    def overdue(self, into_histories: bool) -> tuple[range, list[bytes], list[bytes]]:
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
        if into_histories:
            self._set_history("last_due", {row.owner: row.due for row in rows if row.owner})
        ids = range(self.closed + 1, self.closed + len(rows) + 1)
        return ids, [row.ticket for row in rows], [row.answer or NO_ANSWER for row in rows]

    def open_of(self, people: Sequence[bytes]) -> list[tuple[int, bytes, float]]:
        found: list[Any] = []
        first, last = self.closed // schema.OWNER_BLOCK, self.issued // schema.OWNER_BLOCK
        # Asking for a person costs about as much as reading 50 rows, and one more for each block.
        if len(people) * (50 + last - first) < self.issued - self.closed:
            for person in people:
                values = {"person": person, "first_block": first, "last_block": last}
                found += self._database.run(statements.OWNED_WITH_DUE, values)
            return found
        wanted, unclosed = set(people), range(self.closed + 1, self.issued + 1)
        for start in range(0, len(unclosed), _SCANNED_AT_ONCE):
            ids = unclosed[start : start + _SCANNED_AT_ONCE]
            rows = self._database.among(schema.decisions, ("id", "owner", "due"), ids)
            found += [row for row in rows if row[1] in wanted]
        return found

    def with_totals(self, ids: Sequence[int]) -> dict[int, OpenWithTotals]:
        rows = self._database.among(
            schema.decisions, ("id", "ticket", "answer", "event_totals"), ids
        )
        return {row[0]: row[1:] for row in rows}

    def hold_with_totals(
        self, ids: Sequence[int], answers: Sequence[bytes], totals: Sequence[bytes]
    ) -> None:
        self._change(self._fingerprints(ids, answers) | {"answer": answers, "event_totals": totals})

    def histories(self, people: Sequence[bytes]) -> dict[bytes, History]:
        rows = self._database.among(schema.histories, ("person", "last_due", "events"), people)
        return {person: (due, events or b"") for person, due, events in rows}

    def set_events(self, events: dict[bytes, bytes]) -> None:
        self._set_history("events", events)

    def _set_history(self, column: str, values: dict[bytes, Any]) -> None:
        people = sorted(values)
        columns: Columns = {"person": people, column: list(map(values.get, people))}
        self._write("UPSERT", schema.histories, columns)

    def forget_history(self, person: bytes) -> None:
        self._run(statements.FORGET_HISTORY, {"this": person})

    def close(self, id: int, answer: bytes, stub: bytes) -> None:
        self.close_many((id,), (answer,), bool(stub))

    def close_many(self, ids: Sequence[int], answers: Sequence[bytes], keep: bool) -> None:
        gone: dict[str, Any] = dict.fromkeys(("answer", "owner", "event_totals"))
        gone |= {} if keep else {"ticket": b""}
        # The rows are all there, but SQLite takes many at once only as an INSERT.
        verb = "UPSERT" if self.path and not keep and len(ids) > 1 else "UPDATE"
        self._write(
            verb, schema.decisions, self._fingerprints(ids, answers), closed_at=self.issued, **gone
        )
        self._found, self.closed = {}, self.closed + len(ids)

    def unclosed(self, ids: Sequence[int]) -> dict[int, OpenRecord]:
        rows = self._database.among(schema.decisions, ("id", "closed_at", *OpenRecord._fields), ids)
        return {id: OpenRecord(*record) for id, closed_at, *record in rows if closed_at is None}

    def owners(self, ids: Sequence[int]) -> list[Owner]:
        return list(
            map(dict(self._database.among(schema.decisions, ("id", "owner"), ids)).get, ids)
        )

    def owned(self, person: bytes) -> tuple[list[int], list[int]]:
        def ids(query: Any) -> list[int]:
            blocks = {"first_block": 0, "last_block": self.issued // schema.OWNER_BLOCK}
            return [id for (id,) in self._database.run(query, {"person": person} | blocks)]

        return ids(statements.OWNED), ids(statements.OWNED_IN_LOG)

    def logged(self, ids: Sequence[int]) -> list[int]:
        return [id for (id,) in self._database.among(schema.log, ("id",), ids)]

    def replace_open(self, id: int, ticket: bytes, answer: bytes | None) -> None:
        self._change({"id": [id]}, ticket=ticket, owner=ERASED, event_totals=None)
        if answer is not None:
            self.hold((id,), (answer,))

    def forget_answers(self, ids: Sequence[int]) -> None:
        for id in ids:
            self._run(statements.DELETE_FROM_LOG, {"this": id})
        self._change(self._fingerprints(ids, [NO_ANSWER] * len(ids)))

    def reply(self, key: bytes) -> tuple[int, int, bytes] | None:
        rows = self._database.among(schema.replies, ("key", "request", "decision", "reply"), [key])
        return rows[0][1:] if rows else None

    def keep_reply(self, key: bytes, request: int, id: int, reply: bytes) -> None:
        row = {"request": request, "decision": id, "reply": reply, "made_at": self.issued}
        self._write("INSERT", schema.replies, {"key": [key]}, **row)

    def visits(self, people: Sequence[Owner]) -> list[int]:
        known = self._visits
        if not all(map(known.__contains__, people)):
            unread = list(dict.fromkeys(filterfalse(known.__contains__, people)))
            known.update(zip(unread, repeat(0)))
            known.update(self._database.among(schema.people, ("person", "visits"), unread))
        return list(map(known.__getitem__, people))

    def set_visits(self, visits: dict[bytes, int]) -> None:
        self._visits.update(visits)  # type: ignore[arg-type]
        people = sorted(visits)  # which halves the database's work
        self._write(
            "UPSERT", schema.people, {"person": people, "visits": list(map(visits.get, people))}
        )

    def blob(self, name: str) -> bytes | None:
        rows = self._database.run(statements.BLOB, {"name": name})
        return rows[0].data if rows else None

    def blob_names(self, prefix: str) -> list[str]:
        rows = self._database.run(statements.BLOB_NAMES, {"prefix": prefix, "length": len(prefix)})
        return sorted(row.name for row in rows)

    def put_blob(self, name: str, data: bytes | None) -> None:
        if data is None:
            self._run(statements.DELETE_BLOB, {"name": name})
        else:
            self._write("UPSERT", schema.blobs, {"name": [name]}, data=data)

    def add_to_log(self, entries: Sequence[tuple[LogEntry, Owner]]) -> None:
        if entries:
            columns = zip(*((*entry, owner) for entry, owner in entries), strict=True)
            self._write(
                "INSERT", schema.log, dict(zip((*LogEntry._fields, "owner"), columns, strict=True))
            )

    def log(self) -> list[LogEntry]:
        return [
            LogEntry(row.id, row.ticket, row.outcome, bool(row.answered))
            for row in self._database.run(statements.LOG)
        ]

    def _run(self, statement: Any, values: dict[str, Any]) -> None:
        self._wrote = True
        self._database.run(statement, values)

    def _write(self, verb: str, table: Any, columns: Columns, **shared: Any) -> None:
        if next(iter(columns.values())):
            self._wrote = True
            self._database.write(verb, table, columns, **shared)

    def _change(self, columns: Columns, **shared: Any) -> None:
        self._write("UPDATE", schema.decisions, columns, **shared)
        self._found = {}

    def _fingerprints(self, ids: Sequence[int], answers: Sequence[bytes]) -> Columns:
        return {"id": ids, "fingerprint": list(map(self.fingerprint, answers, ids))}

    def _find(self, ids: Sequence[int]) -> list[Any]:
        found, issued = self._found, self.issued
        if not (missing := [id for id in ids if id not in found and 1 <= id <= issued]):
            return list(map(found.get, ids))
        span = range(min(missing), max(missing) + 1)
        keys = span if len(span) <= 2 * len(missing) else list(set(missing))
        rows = self._database.among(schema.decisions, ("id", "fingerprint", "ticket"), keys)
        if len(rows) < len(keys):
            found.update(zip(keys, repeat(None)))
        found.update(zip(map(itemgetter(0), rows), rows, strict=True))
        return list(map(found.get, ids))

    def _fill(self, database: Database) -> None:
        state = StoredState(database)
        state.save(self._engine.state())
        state.commits = 1
        first = {"identity": secrets.randbits(63), "home": database.home()}
        database.run(schema.head.insert(), self._head(state) | first)
        self._add_to_ledger(database, state)

    def _head(self, state: StoredState) -> dict[str, Any]:
        held, reserved, cost = self.held_totals or (None, None, None)
        return {
            "held": held,
            "held_reserved": reserved,
            "held_cost": cost,
            "commits": state.commits,
            "issued": self.issued,
            "closed": self.closed,
            "releases_made": int(self._engine.releases_made),
            "time": self.time if math.isfinite(self.time) else None,
            "next_due": self.next_due if math.isfinite(self.next_due) else None,
            "checksum": state.checksum,
            "home": _RESTORED * self.restored + self._home,
        }

    def _add_to_ledger(self, database: Database, state: StoredState) -> None:
        row = {
            "decisions": self.issued,
            "releases": int(self._engine.releases_made),
            "guarantee": json.dumps(self._engine.guarantee.as_dict()),
        }
        database.write("INSERT", schema.ledger, {"written": [state.commits]}, **row)


def _same_home(kept: str, found: str) -> bool:
    """An earlier version, or a role with fewer rights, knows only the first marks of a home."""
    return all(a == b for a, b in zip(kept.split(":"), found.split(":"), strict=False))
