"""A tracker's lock and transactions, which stay sound whatever interrupts them.

An interrupt can land between any two bytecodes, so a `with` block's `__exit__` may never run.
Counting entries and exits would then take every later call for a nested one, and commit none.
Instead, each `with` statement is given an exit function of its own, which the interpreter keeps for
exactly as long as the block lasts. A weak reference to it tells when a block was abandoned.
"""

import os
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, Self, TypeVar

from quietarm.errors import QuietarmError, StoreError, UnsafeUse
from quietarm.store import records as limits
from quietarm.store.records import Records

CHANGE, READING, UNTIMED = range(3)
# What an unexpected error would now interrupt: nothing, a bandit's change, or the tracker's own.
SAFE, CHANGING, RECORDING = range(3)

_MEMORY_WAIT = 600.0  # seconds; another thread's first call may be compiling
_ALIVE: "weakref.WeakSet[Transactional]" = weakref.WeakSet()
_FAILED = "A step of this transaction failed, so none of it was kept. Try again."
_INTERRUPTED = (
    "A call was interrupted while it changed this bandit, and memory cannot be rolled back. Make "
    'a new bandit. With store="campaign.db" it survives any interrupt.'
)
_TWICE = (
    "A private bandit in memory cannot be {}: the copy would add new noise to the same sums, which "
    'spends privacy twice. Pass store="campaign.db", and open that store wherever it is needed.'
)

Exit = Callable[[Any, BaseException | None, Any], None]
Owner = TypeVar("Owner", bound="Transactional")


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[weakref.ref[Exit]] = []  # the open `with` blocks, outermost first


class _OtherKind(Generic[Owner]):
    """The context manager of a transaction that is not a change."""

    def __init__(self, owner: Owner, kind: int) -> None:
        self._owner: Any = weakref.ref(owner)
        self._kind = kind

    def __enter__(self) -> Owner:
        return self._owner().__enter__(self._kind)

    @property
    def __exit__(self) -> Exit:
        return self._owner().__exit__


class Transactional:
    """Three kinds of re-entrant transaction. `DecisionTracker` says what each promises."""

    def __init__(self, records: Records, *, stored: bool, private: bool, timed: bool) -> None:
        self._records, self.stored, self._private, self._timed = records, stored, private, timed
        self._refusal: tuple[type[QuietarmError], str] | None = None
        self._start_idle()

    def _start_idle(self) -> None:
        self._lock, self._thread = threading.RLock(), _ThisThread()
        self.reading: _OtherKind[Any] = _OtherKind(self, READING)
        self.untimed: _OtherKind[Any] = _OtherKind(self, UNTIMED)
        self._begun = self._failed = self._only_reading = self._time_passed = False
        self._risk = SAFE
        _ALIVE.add(self)

    def _pass_time(self, kind: int) -> bool:
        """Let deadlines pass if this kind of transaction may, and say whether it did."""
        raise NotImplementedError

    @property
    def __exit__(self) -> Exit:
        blocks = self._thread.blocks
        if blocks and blocks[-1]() is None:
            self._abandon()
        end = partial(self._end, blocks)
        blocks.append(weakref.ref(end, self._abandon))
        return end

    def __enter__(self, kind: int = CHANGE) -> Self:
        blocks = self._thread.blocks
        if not blocks:
            raise TypeError("A tracker can be entered by a `with` statement only.")
        try:
            if len(blocks) == 1:
                if self.stored:
                    self._begin_stored()
                elif not self._lock.acquire(False):
                    self._wait_for_lock(_MEMORY_WAIT)
            if self._refusal or self._failed:
                error, message = self._refusal or (StoreError, _FAILED)
                raise error(message)
            if kind != READING:
                self._only_reading = False
            if self._timed and kind != UNTIMED and not self._time_passed:
                self._time_passed = self._pass_time(kind)
            if kind == CHANGE:
                self._risk = self._risk or CHANGING
        except BaseException as error:
            self._end(blocks, None, error, None)
            raise
        return self

    def _wait_for_lock(self, seconds: float) -> None:
        if not self._lock.acquire(timeout=seconds):
            raise StoreError(
                f"Another thread has been using this bandit for {seconds:g} s. Repeat the call, "
                "and check that its store is answering."
            )

    def _begin_stored(self) -> None:
        until = time.monotonic() + limits.LONGEST_WAIT
        self._wait_for_lock(limits.LONGEST_WAIT)
        if not self._refusal:
            self._begun = self._only_reading = True
            self._records.begin(until)

    def _end(self, blocks: list[Any], _: Any, error: BaseException | None, trace: Any) -> None:
        """Leave a block. If this is itself interrupted, `_abandon` finishes the job."""
        if error is not None:
            if not self._holds_lock():
                blocks.pop()
                return
            self._note(error)
        if len(blocks) == 1:
            if self._begun:
                try:
                    self._commit(error)
                except BaseException:
                    self._release()
                    blocks.pop()
                    raise
            self._risk, self._time_passed = SAFE, False
            self._lock.release()
        blocks.pop()

    def _commit(self, error: BaseException | None) -> None:
        if self._failed:
            self._records.rollback()
            self._begun = self._failed = False
            if error is None or _is_deliberate(error):
                raise StoreError(_FAILED)
        else:
            self._records.commit(self._only_reading)
            self._begun = False

    def _note(self, error: BaseException | None) -> None:
        """Take in that a block was left by this error, or abandoned."""
        if self.stored:
            self._failed = self._begun and (self._failed or not _is_deliberate(error))
        elif self._risk == RECORDING or (self._risk and not _changed_nothing(error)):
            self._refusal = self._refusal or (StoreError, _INTERRUPTED)

    def _abandon(self, _: object = None) -> None:
        """Close this thread's blocks that ended without their exit. It is safe to repeat."""
        blocks = self._thread.blocks
        while blocks and blocks[-1]() is None:
            if self._holds_lock():
                self._note(None)
                if len(blocks) == 1:
                    self._release()
            del blocks[-1:]

    def _release(self) -> None:
        """Roll back whatever is open, and let other threads in."""
        if self._begun:
            self._records.rollback()
        self._begun = self._failed = self._time_passed = False
        self._risk = SAFE
        with suppress(RuntimeError):
            while True:
                self._lock.release()

    def _holds_lock(self) -> bool:
        return self._lock._is_owned()  # type: ignore[attr-defined]

    def close(self) -> None:
        """Let go of the store, and refuse further calls. In memory this does nothing."""
        if self.stored:
            self._refusal = StoreError, "This bandit is closed. Open its store again."
            if self._lock.acquire(timeout=limits.LONGEST_WAIT):
                try:
                    self._records.disconnect()
                finally:
                    self._lock.release()

    def check_copy(self) -> None:
        """Refuse, unless a copy or a pickle would be harmless."""
        if self.stored:
            raise UnsafeUse(
                "A bandit with a store cannot be pickled or copied. "
                "Open the same store= wherever it is needed."
            )
        if self._private:
            raise UnsafeUse(_TWICE.format("pickled or copied"))

    def __getstate__(self) -> dict[str, Any]:
        self.check_copy()
        return vars(self) | dict.fromkeys(("_lock", "_thread", "reading", "untimed"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_idle()


def _is_deliberate(error: BaseException | None) -> bool:
    return isinstance(error, QuietarmError) and not isinstance(error, StoreError)


def _changed_nothing(error: BaseException | None) -> bool:
    """Whether an error comes of bad input or a user's oracle, which are met before any change."""
    if isinstance(error, QuietarmError | TypeError | ValueError):
        return True
    return isinstance(error, Exception) and any(
        frame.f_globals.get("__name__") == "quietarm.constraints.oracle"
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


# A connection must not cross a fork: SQLite's locks are not inherited, and a PostgreSQL socket
# would have two writers. So stored trackers hang up just before one, and reconnect later.
_FORKING = threading.local()
_INHERITED: list[Records] = []  # kept, since closing one would end the parent's transaction


def _before_fork() -> None:
    stored = [tracker for tracker in list(_ALIVE) if tracker.stored]
    _FORKING.locked = [each for each in stored if each._lock.acquire(timeout=limits.LONGEST_WAIT)]
    for tracker in _FORKING.locked:
        if not tracker._begun:
            tracker._records.disconnect()


def _after_fork_in_parent() -> None:
    while _FORKING.locked:
        _FORKING.locked.pop()._lock.release()


def _after_fork_in_child() -> None:
    for tracker in list(_ALIVE):
        if tracker._begun:
            _INHERITED.append(tracker._records)
            tracker.stored = False
            tracker._refusal = StoreError, "The process forked during a call. Fork between calls."
        elif tracker._private and not tracker.stored:
            tracker._refusal = UnsafeUse, _TWICE.format("used after a fork")
        tracker._start_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
