"""The one thread that talks to a bandit, so that requests that wait together commit together."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from quietarm.errors import LimitReached, QuietarmError, StoreError
from quietarm.store.tracker import DecisionTracker

MOST_WAITING = 2048
STOP_WAIT = 2.0  # seconds
_GROUP = 64
_TICK = 1.0  # seconds
_WATCH_AFTER = 0.05  # seconds, after which it is worth watching whether a caller is still there

Result = TypeVar("Result")
log = logging.getLogger("quietarm.service")


class _Job:
    """A call that is either abandoned by its request or kept by the worker, but never both."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call
        self.future = asyncio.get_running_loop().create_future()
        self.abandoned = self.kept = False

    def deliver(self, result: Any) -> None:
        if not (loop := self.future.get_loop()).is_closed():
            loop.call_soon_threadsafe(self.future.set_result, result)


class _Abandoned(StoreError):
    """Rolls back a transaction that holds a call for which nobody waits any more."""


class Worker:
    """Runs calls in shared transactions, and lets no result or refusal out before its commit.

    Every second it opens a transaction, so deadlines pass with no requests, and runs `each_tick`.
    """

    def __init__(
        self,
        tracker: DecisionTracker,
        each_tick: Callable[[], object] = lambda: None,
        name: str = "",
    ) -> None:
        self._tracker, self._each_tick, self._name = tracker, each_tick, name
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._keep_or_abandon = threading.Lock()
        self._waiting, self._stopped = 0, False
        self._tick_at = self._next_report_at = 0.0

    def start(self) -> None:
        """Start the thread, unless it is running."""
        self._stopped = False
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="quietarm-tracker", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """Finish the calls that are waiting and end the thread, or leave it if it is stuck."""
        self._stopped = True
        if self._thread is not None:
            self._jobs.put(None)
            self._thread.join(STOP_WAIT)
            self._thread = None

    def tick_soon(self) -> None:
        """From inside a call: run `each_tick` as soon as that call has been answered."""
        self._tick_at = 0.0

    async def run(
        self,
        call: Callable[[], Result],
        seconds: float,
        hung_up: Callable[[], Awaitable[object]] | None = None,
    ) -> Result:
        """The result of `call`, once it is durable.

        After `seconds`, or when `hung_up()` returns, the call is abandoned. It then never takes
        effect, unless its commit had begun.
        """
        if self._waiting >= MOST_WAITING:
            raise LimitReached(f"{MOST_WAITING:,} requests are waiting. Try again shortly.")
        if self._stopped:
            raise StoreError("The campaign is stopping. Repeat the call with the same key.")
        self.start()
        job, watcher = _Job(call), None
        self._waiting += 1
        self._jobs.put(job)
        try:
            await asyncio.wait(
                [job.future], timeout=min(seconds, _WATCH_AFTER) if hung_up else seconds
            )
            if hung_up and not job.future.done():
                watcher = asyncio.ensure_future(hung_up())
                await asyncio.wait(
                    [job.future, watcher],
                    timeout=seconds - _WATCH_AFTER,
                    return_when=asyncio.FIRST_COMPLETED,
                )
        finally:
            self._waiting -= 1
            if watcher:
                watcher.cancel()
            with self._keep_or_abandon:
                job.abandoned = not job.kept
        if not job.future.done():
            outcome = "may have taken effect" if job.kept else "was not carried out"
            raise StoreError(
                f"The store did not answer in time. The call {outcome}; "
                "repeat it with the same key."
            )
        if isinstance(result := job.future.result(), Exception):
            raise result
        return result

    def report(self, error: Exception) -> None:
        """Log a failure, at most once a minute. Never one of feedback, whose time is a secret."""
        if time.monotonic() >= self._next_report_at:
            self._next_report_at = time.monotonic() + 60
            place = f"Campaign {self._name!r}: " if self._name else ""
            unexpected = None if isinstance(error, QuietarmError) else error
            log.error("%s%s", place, error, exc_info=unexpected)

    def _work(self) -> None:
        self._tick_at = time.monotonic() + _TICK
        while True:
            if time.monotonic() >= self._tick_at:
                self._tick()
                self._tick_at = time.monotonic() + _TICK
            try:
                group = [self._jobs.get(timeout=max(self._tick_at - time.monotonic(), 0))]
            except Empty:
                continue
            while len(group) < _GROUP and not self._jobs.empty():
                group.append(self._jobs.get())
            jobs = [job for job in group if job]
            while jobs := [job for job in jobs if not job.abandoned]:
                if self._commit(jobs):
                    break
            if None in group:
                return

    def _commit(self, jobs: list[_Job]) -> bool:
        """Run jobs and answer them. False means that one was abandoned, and nothing was kept."""
        tracker, results = self._tracker, list[Any]()
        try:
            with tracker.untimed:
                # Memory cannot roll back, so there the last moment to abandon a call comes first.
                if not tracker.stored:
                    self._keep(jobs)
                results = [_attempt(tracker, job.call) for job in jobs]
                self._keep(jobs)
        except _Abandoned:
            return False
        except Exception as error:
            # Nothing was kept. A call that was itself the cause keeps its own error.
            causes = [each if _is_fault(each) else error for each in results]
            results = causes or [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            job.deliver(result)
        return True

    def _keep(self, jobs: list[_Job]) -> None:
        with self._keep_or_abandon:
            if any(job.abandoned for job in jobs):
                raise _Abandoned
            for job in jobs:
                job.kept = True

    def _tick(self) -> None:
        try:
            with self._tracker:
                pass
            self._each_tick()
        except Exception as error:
            self.report(error)


def _attempt(tracker: DecisionTracker, call: Callable[[], Any]) -> Any:
    try:
        with tracker.untimed:
            return call()
    except Exception as error:
        return error


def _is_fault(result: Any) -> bool:
    deliberate = isinstance(result, QuietarmError) and not isinstance(result, StoreError)
    return isinstance(result, Exception) and not deliberate
