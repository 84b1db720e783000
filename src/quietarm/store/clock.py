"""The time by which a campaign runs: this machine's clock, as far as it can be believed."""

import math
import time
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from numbers import Real
from typing import Any

from quietarm._checks import shown
from quietarm.errors import QuietarmWarning, WrongClock
from quietarm.store.records import DecisionRecords
from quietarm.store.transaction import CHANGE, CHANGING, RECORDING, Transactions

DAY = 86_400.0
LONGEST_JUMP = 180 * DAY
# How far clocks that are in working order may differ, in seconds.
TOLERANCE = 300.0
_LATEST = 1e11  # the year 5138 in seconds, but 1973 in milliseconds

_CONFIRM = "call confirm_clock(), or run `quietarm confirm STORE --clock`"


class Timekeeper:
    """Lets deadlines pass.

    The campaign's time is the clock's reading, but stands still while that is behind the time in
    the records. It is recorded at public events only, and only `confirm` sets it back.
    """

    def __init__(
        self,
        records: DecisionRecords,
        transactions: Transactions,
        absorb_overdue: Callable[[], None],
        clock: Callable[[], float],
        deadline: float | None,
        *,
        timed: bool,
    ) -> None:
        self._records, self._transactions = records, transactions
        self._absorb_overdue, self._clock, self.deadline = absorb_overdue, clock, deadline
        self._timed = timed
        self.latest = -math.inf  # the time as the latest transaction read it
        self._keeps_time, self._warned = not transactions.stored, False

    def pass_time(self, kind: int) -> bool:
        """Close what is overdue, if this kind of transaction may, and say whether it may."""
        records = self._records
        if kind != CHANGE and not self._keeps_time:
            self._warn()
            return False
        try:
            now = self.latest = self._checked_time()
        except WrongClock:
            if kind == CHANGE:
                raise
            self._warn()
            return False
        self._keeps_time = True
        if records.next_due <= now:
            transactions = self._transactions
            risk, transactions.risk = transactions.risk, RECORDING
            records.set_time(now)
            self._absorb_overdue()
            transactions.risk = risk
        elif now == records.time:
            self._warn()
        elif kind == CHANGE and records.time + LONGEST_JUMP / 3 < now and records.issued:
            records.set_time(now)  # so that a quiet stretch is not taken for a jump
        return True

    def _checked_time(self) -> float:
        reading, last = self._clock(), self._records.time
        if type(reading) is float and -TOLERANCE <= reading - last <= TOLERANCE:
            return reading if reading > last else last
        reading = checked_reading(reading)
        # A user's own clock need not match any other.
        ask = self._clock is time.time and reading > last
        server = self._records.server_time() if ask else None
        if server is not None and reading > server + TOLERANCE:
            raise WrongClock(
                f"This machine's clock says {dated(reading)}, but the database's says "
                f"{dated(server)}. Correct the one that is wrong, and repeat the call."
            )
        longest = max(LONGEST_JUMP, 2 * (self.deadline or 0))
        if server is None and longest < abs(reading - last) < math.inf:
            raise WrongClock(
                f"This machine's clock says {dated(reading)}, but the campaign was last used at "
                f"{dated(last)}. Correct the clock. If it is right, {_CONFIRM}."
            )
        return max(reading, last)

    def now(self) -> float:
        """The campaign's time, or the recorded one if the clock is refused. It changes nothing."""
        try:
            return self._checked_time() if self._timed else self._clock()
        except WrongClock:
            return self._records.time

    def trouble(self) -> str | None:
        """What the operator should know, if the clock and the recorded time are far apart."""
        try:
            reading, records = checked_reading(self._clock()), self._records
        except WrongClock as error:
            return str(error)
        if records.time > reading + TOLERANCE:
            return (
                f"The campaign's time, {dated(records.time)}, is ahead of this machine's clock, "
                f"and no deadline passes until that catches up. If this clock is right, {_CONFIRM}."
            )
        if records.next_due <= reading and records.time + (self.deadline or 0) <= reading:
            return (
                "By this machine's clock some deadlines have passed, but looking closes no "
                f"decision. The next decision will. To close them now, {_CONFIRM}."
            )
        return None

    def _warn(self) -> None:
        if not self._warned and (trouble := self.trouble()):
            self._warned = True
            warnings.warn(trouble, QuietarmWarning, stacklevel=6)

    def confirm(self, tell_engine: Callable[[float], None]) -> None:
        """Make the clock's reading the campaign's time, however far ahead or behind that is."""
        now = checked_reading(self._clock())
        self._transactions.risk = RECORDING
        self._records.set_time(now, now + (self.deadline or math.inf))
        tell_engine(now)
        self._transactions.risk = CHANGING
        self.pass_time(CHANGE)


def checked_reading(reading: Any) -> float:
    """A clock's reading, unless it cannot be seconds since 1970."""
    size: Any = abs(reading) if isinstance(reading, Real) else math.nan
    if size < _LATEST:
        return float(reading)
    for unit, factor in ("milliseconds", 1e3), ("microseconds", 1e6), ("nanoseconds", 1e9):
        if size < _LATEST * factor:
            raise WrongClock(
                f"clock gave {reading}, which looks like {unit}. It must give seconds, as "
                f"time.time does: divide it by {factor:,.0f}."
            )
    raise WrongClock(f"clock gave {shown(reading)}. It must give seconds, as time.time does.")


def dated(seconds: float) -> str:
    """A reading of a clock, for a message.

    >>> dated(1e9)
    '2001-09-09 01:46:40 UTC'
    """
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (OverflowError, OSError, ValueError):
        return f"{seconds:g} s"
