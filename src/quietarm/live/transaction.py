"""The lock and the transaction of a tracker, and its refusal to exist twice."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from quietarm.errors import QuietarmError, StoreError, UnsafeUse
from quietarm.live.store.records import Records

_ALIVE: "weakref.WeakSet[Transactional]" = weakref.WeakSet()
_SPOILT = "A step of this transaction failed, so none of it was kept. Try again."
_TWICE = (
    "A private bandit in memory cannot be {}: the copy would add new noise to the same sums, which "
    'spends privacy twice. Pass store="campaign.db", and open that store wherever it is needed.'
)


class Transactional:
    """`with self:` is one re-entrant transaction. `DecisionTracker` says what it promises."""

    def __init__(
        self, records: Records, *, stored: bool, private: bool, clock: Callable[[], float] | None
    ) -> None:
        self._records, self._stored, self._private, self._clock = records, stored, private, clock
        self._lock = threading.RLock()
        self._depth = 0
        self._spoilt = False
        self._refusal: tuple[type[QuietarmError], str] | None = None
        _ALIVE.add(self)

    def _absorb_overdue(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        self._lock.acquire()
        if self._refusal or self._spoilt:
            kind, message = self._refusal or (StoreError, _SPOILT)
            self._lock.release()
            raise kind(message)
        self._depth += 1
        if self._depth == 1 and (self._stored or self._clock):
            try:
                self._begin()
            except BaseException:
                self._end(keep=False)
                raise
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if not self._stored:
            self._depth -= 1
            self._lock.release()
            return
        deliberate = isinstance(error, QuietarmError) and not isinstance(error, StoreError)
        self._end(keep=error is None or deliberate)

    def _begin(self) -> None:
        records = self._records
        records.begin()
        if self._clock:
            records.time = max(records.time, self._clock())
            if records.next_due <= records.time:
                self._absorb_overdue()

    def _end(self, *, keep: bool) -> None:
        try:
            if self._depth > 1:
                self._spoilt |= not keep
                return
            spoilt, self._spoilt = self._spoilt, False
            if keep and not spoilt:
                self._records.commit()
                return
            self._records.rollback()
            if keep:
                raise StoreError(_SPOILT)
        finally:
            self._depth -= 1
            self._lock.release()

    def close(self) -> None:
        """Let go of the store, and refuse further calls. In memory this does nothing."""
        with self._lock:
            if self._stored:
                self._refusal = StoreError, "This bandit is closed. Open its store again."
                self._records.disconnect()

    def check_copy(self) -> None:
        """Refuse, unless a copy or a pickle would be harmless."""
        if self._stored:
            raise UnsafeUse(
                "A bandit with a store cannot be pickled or copied. "
                "Open the same store= wherever it is needed."
            )
        if self._private:
            raise UnsafeUse(_TWICE.format("pickled or copied"))

    def __getstate__(self) -> dict[str, Any]:
        self.check_copy()
        return vars(self) | {"_lock": None, "_depth": 0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        _ALIVE.add(self)


# A connection must not cross a fork: SQLite's locks are not inherited, and a PostgreSQL socket
# would have two writers. So stored trackers hang up just before one, and reconnect later.
_FORKING = threading.local()
_INHERITED: list[Records] = []  # kept, since closing one would end the parent's transaction


def _before_fork() -> None:
    stored = [tracker for tracker in list(_ALIVE) if tracker._stored]
    _FORKING.locked = [tracker for tracker in stored if tracker._lock.acquire(timeout=30)]
    for tracker in _FORKING.locked:
        if not tracker._depth:
            tracker._records.disconnect()


def _after_fork_in_parent() -> None:
    while _FORKING.locked:
        _FORKING.locked.pop()._lock.release()


def _after_fork_in_child() -> None:
    for tracker in list(_ALIVE):
        if tracker._stored and tracker._depth:
            _INHERITED.append(tracker._records)
            tracker._stored = False
            tracker._refusal = StoreError, "The process forked during a call. Fork between calls."
        elif tracker._private and not tracker._stored:
            tracker._refusal = UnsafeUse, _TWICE.format("used after a fork")
        tracker._lock, tracker._depth, tracker._spoilt = threading.RLock(), 0, False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
