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
from typing import Any, Generic, TypeVar

from quietarm.errors import QuietarmError, QuietarmWarning, StoreError, UnsafeUse
from quietarm.store import records as limits
from quietarm.store.records import DecisionRecords

CHANGE, READING, UNTIMED = range(3)
# What an unexpected error would now interrupt: nothing, a bandit's change, or the tracker's own.
SAFE, CHANGING, RECORDING = range(3)

_MEMORY_WAIT = 600.0  # seconds; another thread's first call may be compiling
_ALIVE: "weakref.WeakSet[Transactions]" = weakref.WeakSet()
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
Owner = TypeVar("Owner")


class TransactionBlock(Generic[Owner]):
    """The context manager of one kind of transaction. `DecisionTracker` says what each promises.

    `pass_time` lets deadlines pass if this kind may, and says whether it did.
    """

    __slots__ = ("_kind", "_owner", "_pass_time", "_shared")

    def __init__(
        self,
        owner: Owner,
        shared: "Transactions",
        kind: int,
        pass_time: Callable[[int], bool] | None,
    ) -> None:
        self._owner: Any = weakref.ref(owner)
        self._shared, self._kind, self._pass_time = shared, kind, pass_time

    @property
    def __exit__(self) -> Exit:
        shared = self._shared
        blocks = shared.thread.blocks
        if blocks and blocks[-1]() is None:
            shared.abandon()
        end = partial(Transactions.end, shared, blocks)
        blocks.append(weakref.ref(end, shared.abandon))
        return end

    def __enter__(self) -> Owner:
        shared, kind = self._shared, self._kind
        blocks = shared.thread.blocks
        if not blocks:
            raise TypeError("A tracker can be entered by a `with` statement only.")
        try:
            if len(blocks) == 1 and (shared.stored or not shared.lock.acquire(False)):
                shared.begin()
            if shared.refusal or shared.failed:
                error, message = shared.refusal or (StoreError, _FAILED)
                raise error(message)
            if kind != READING:
                shared.only_reading = False
            if self._pass_time and not shared.time_passed:
                shared.time_passed = self._pass_time(kind)
            if kind == CHANGE and not shared.risk:
                shared.risk = CHANGING
        except BaseException as error:
            shared.end(blocks, None, error, None)
            raise
        return self._owner()


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[weakref.ref[Exit]] = []  # the open `with` blocks, outermost first


class Transactions:
    """The lock of one tracker, and the state of its open transaction, which may be re-entered."""

    def __init__(self, records: DecisionRecords, *, stored: bool, private: bool) -> None:
        self._records, self.stored, self._private = records, stored, private
        self.refusal: tuple[type[QuietarmError], str] | None = None  # of every later call
        self._start_idle()

    def _start_idle(self) -> None:
        self.lock, self.thread = threading.RLock(), _ThisThread()
        self._begun = self.failed = self.only_reading = self.time_passed = False
        self.risk = SAFE
        _ALIVE.add(self)

    def begin(self) -> None:
        """Wait for the lock, and then for the store's."""
        wait = limits.LONGEST_WAIT if self.stored else _MEMORY_WAIT
        until = time.monotonic() + wait
        if not self.lock.acquire(timeout=wait):
            raise StoreError(
                f"Another thread has been using this bandit for {wait:g} s. Repeat the call, "
                "and check that its store is answering."
            )
        if self.stored and not self.refusal:
            self._begun = self.only_reading = True
            self._records.begin(until)

    def end(self, blocks: list[Any], _: Any, error: BaseException | None, trace: Any) -> None:
        """Leave a block. If this is itself interrupted, `abandon` finishes the job."""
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
            self.risk, self.time_passed = SAFE, False
            self.lock.release()
        blocks.pop()

    def _commit(self, error: BaseException | None) -> None:
        if self.failed:
            self._records.rollback()
            self._begun = self.failed = False
            if error is None or _is_deliberate(error):
                raise StoreError(_FAILED)
        else:
            self._records.commit(self.only_reading)
            self._begun = False

    def _note(self, error: BaseException | None) -> None:
        """Take in that a block was left by this error, or abandoned."""
        if self.stored:
            self.failed = self._begun and (self.failed or not _is_deliberate(error))
        elif self.risk == RECORDING or (self.risk and not _changed_nothing(error)):
            self.refusal = self.refusal or (StoreError, _INTERRUPTED)

    def abandon(self, _: object = None) -> None:
        """Close this thread's blocks that ended without their exit. It is safe to repeat."""
        blocks = self.thread.blocks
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
        self._begun = self.failed = self.time_passed = False
        self.risk = SAFE
        with suppress(RuntimeError):
            while True:
                self.lock.release()

    def _holds_lock(self) -> bool:
        return self.lock._is_owned()  # type: ignore[attr-defined]

    def close(self) -> None:
        """Let go of the store, and refuse further calls. In memory this does nothing."""
        if self.stored:
            self.refusal = StoreError, "This bandit is closed. Open its store again."
            if self.lock.acquire(timeout=limits.LONGEST_WAIT):
                try:
                    self._records.disconnect()
                finally:
                    self.lock.release()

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
        return vars(self) | {"lock": None, "thread": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_idle()


def _is_deliberate(error: BaseException | None) -> bool:
    return isinstance(error, QuietarmError) and not isinstance(error, StoreError)


def _changed_nothing(error: BaseException | None) -> bool:
    """Whether an error comes of bad input or a user's oracle, which are met before any change."""
    if isinstance(error, QuietarmError | QuietarmWarning | TypeError | ValueError):
        return True
    return isinstance(error, Exception) and any(
        frame.f_globals.get("__name__") == "quietarm.constraints.oracle"
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


# A connection must not cross a fork: SQLite's locks are not inherited, and a PostgreSQL socket
# would have two writers. So stored trackers hang up just before one, and reconnect later.
_FORKING = threading.local()
_INHERITED: list[DecisionRecords] = []  # kept, since closing one would end the parent's transaction


def _before_fork() -> None:
    stored = [each for each in list(_ALIVE) if each.stored]
    _FORKING.locked = [each for each in stored if each.lock.acquire(timeout=limits.LONGEST_WAIT)]
    for each in _FORKING.locked:
        if not each._begun:
            each._records.disconnect()


def _after_fork_in_parent() -> None:
    while _FORKING.locked:
        _FORKING.locked.pop().lock.release()


def _after_fork_in_child() -> None:
    for each in list(_ALIVE):
        if each._begun:
            _INHERITED.append(each._records)
            each.stored = False
            each.refusal = StoreError, "The process forked during a call. Fork between calls."
        elif each._private and not each.stored:
            each.refusal = UnsafeUse, _TWICE.format("used after a fork")
        each._start_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
