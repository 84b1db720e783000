"""The one thread that talks to the bandit, so that requests that wait together commit together."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from quietarm.errors import LimitReached, QuietarmError, StoreError
from quietarm.live.tracker import DecisionTracker

MOST_WAITING = 2048
_GROUP = 64
_TICK = 1.0  # seconds

Result = TypeVar("Result")
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]
_log = logging.getLogger("quietarm.service")


class Worker:
    """Runs calls in shared transactions, and lets no result or refusal out before its commit.

    It also opens a transaction every second, so deadlines pass when there are no requests.
    """

    def __init__(self, tracker: DecisionTracker) -> None:
        self._tracker = tracker
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._quiet_until = 0.0

    def start(self) -> None:
        """Start the thread, unless it is running."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="quietarm-tracker", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """Finish the calls that are waiting, and end the thread."""
        if self._thread is not None:
            self._jobs.put(None)
            self._thread.join()
            self._thread = None

    async def run(self, call: Callable[[], Result]) -> Result:
        """The result of `call`, once it is durable."""
        if self._jobs.qsize() >= MOST_WAITING:
            raise LimitReached(f"{MOST_WAITING:,} requests are waiting. Try again shortly.")
        self.start()
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((call, future))
        return await future

    def report(self, error: Exception) -> None:
        """Log a failure, at most once a minute. Never one of feedback, whose time is a secret."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            _log.error("%s", error, exc_info=None if isinstance(error, QuietarmError) else error)

    def _work(self) -> None:
        tick_at = time.monotonic() + _TICK
        while True:
            if time.monotonic() >= tick_at:
                self._tick()
                tick_at = time.monotonic() + _TICK
            try:
                group = [self._jobs.get(timeout=max(tick_at - time.monotonic(), 0))]
            except Empty:
                continue
            while len(group) < _GROUP and not self._jobs.empty():
                group.append(self._jobs.get())
            self._commit([job for job in group if job])
            if None in group:
                return

    def _commit(self, jobs: list[_Job]) -> None:
        results: list[Any] = []
        try:
            with self._tracker:
                results = [_attempt(self._tracker, call) for call, _ in jobs]
        except Exception as error:
            # Nothing was kept. A call that was itself the cause keeps its own error.
            causes = [each if _is_fault(each) else error for each in results]
            results = causes or [error] * len(jobs)
        for (_, future), result in zip(jobs, results, strict=True):
            if not future.get_loop().is_closed():
                future.get_loop().call_soon_threadsafe(_deliver, future, result)

    def _tick(self) -> None:
        try:
            with self._tracker:
                pass
        except Exception as error:
            self.report(error)


def _attempt(tracker: DecisionTracker, call: Callable[[], Any]) -> Any:
    try:
        with tracker:
            return call()
    except Exception as error:
        return error


def _is_fault(result: Any) -> bool:
    deliberate = isinstance(result, QuietarmError) and not isinstance(result, StoreError)
    return isinstance(result, Exception) and not deliberate


def _deliver(future: asyncio.Future[Any], result: Any) -> None:
    if future.cancelled():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
