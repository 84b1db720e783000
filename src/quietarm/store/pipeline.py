"""A connection to PostgreSQL that sends many statements in one round trip, and never hangs.

It drives libpq's pipeline mode through `psycopg.pq`, as psycopg's own cursors can be given no time
limit. No statement is prepared and nothing is set for the session, so a pooler may be in between.
"""

import selectors
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, Format, TransactionStatus

HEARTBEAT = 2.0  # seconds
_LONGEST_TRANSACTION = 600.0  # seconds for which one is kept alive between two statements
_Selector: Any = getattr(selectors, "PollSelector", selectors.SelectSelector)

Statement = tuple[str, Sequence[Any]]


class Pipeline:
    """While a transaction is open and the process is running, a thread tells the server so.

    The server can thus end the transaction of a frozen process soon, and spare one that is busy.
    """

    def __init__(self, arguments: dict[str, Any]) -> None:
        # Text is always sent as UTF-8, whatever the address says.
        arguments = arguments | {"client_encoding": "utf8"}
        self._connection = psycopg.connect(**arguments, autocommit=True)
        self._libpq = self._connection.pgconn
        self.options = self._libpq.options.decode()  # also from the environment
        self._libpq.enter_pipeline_mode()
        self._values = Transformer(self._connection)
        self._selector = _Selector()
        self._selector.register(self._libpq.socket, selectors.EVENT_READ)
        self._lock = threading.RLock()
        self._syncs_awaited = 0
        self._alive_until = 0.0
        threading.Thread(
            target=_keep_beating, args=(weakref.ref(self),), name="quietarm-heartbeat", daemon=True
        ).start()

    def exchange(self, statements: Sequence[Statement], until: float) -> list[Any]:
        """Run statements in order, and give the rows of the last.

        It raises psycopg.Error, or TimeoutError at `until`. Close it after any exception.
        """
        libpq, values = self._libpq, self._values
        with self._lock:
            for text, parameters in statements:
                dumped = values.dump_sequence(parameters, [PyFormat.BINARY] * len(parameters))
                libpq.send_query_params(
                    text.encode(), dumped, values.types, values.formats, Format.BINARY
                )
            self._sync()
            while libpq.flush():
                self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE, until)
            last = self._last_result(until)
            in_transaction = libpq.transaction_status == TransactionStatus.INTRANS
            self._alive_until = time.monotonic() + _LONGEST_TRANSACTION if in_transaction else 0.0
        if not last.ntuples:
            return []
        values.set_pgresult(last)
        return values.load_rows(0, last.ntuples, tuple)

    def _sync(self) -> None:
        self._libpq.pipeline_sync()
        self._syncs_awaited += 1

    def _last_result(self, until: float) -> Any:
        libpq, last = self._libpq, None
        while self._syncs_awaited:
            while libpq.is_busy():
                self._wait(selectors.EVENT_READ, until)
            if (result := libpq.get_result()) is None:
                _ = libpq.socket  # which raises if the connection is lost
            elif result.status == ExecStatus.PIPELINE_SYNC:
                self._syncs_awaited -= 1
            elif result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
            else:
                last = result
        return last

    def _wait(self, events: int, until: float) -> None:
        self._selector.modify(self._libpq.socket, events)
        if not self._selector.select(max(until - time.monotonic(), 0)):
            raise TimeoutError("it did not answer in time")
        self._libpq.consume_input()

    def beat(self) -> bool:
        """Send a message that needs no waiting, if a transaction is idle. False once closed."""
        if time.monotonic() < self._alive_until and self._lock.acquire(blocking=False):
            try:
                with suppress(psycopg.Error):
                    if self._alive_until:
                        self._sync()
            finally:
                self._lock.release()
        return not self._connection.closed

    def close(self) -> None:
        """Hang up, which rolls back any transaction."""
        self._alive_until = 0.0
        locked = self._lock.acquire(timeout=HEARTBEAT)  # a beat may be under way
        self._libpq.finish()
        if locked:
            self._lock.release()


def _keep_beating(pipeline: "weakref.ref[Pipeline]") -> None:
    while (alive := pipeline()) and alive.beat():
        del alive
        time.sleep(HEARTBEAT)
