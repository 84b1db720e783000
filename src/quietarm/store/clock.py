"""The time by which a campaign runs: this machine's clock, as far as it can be believed."""

import math
import time
import warnings
from collections.abc import Callable
from datetime import UTC, datetime

from quietarm._checks import number
from quietarm.errors import QuietarmWarning, WrongClock
from quietarm.store.records import Records
from quietarm.store.transaction import CHANGE, CHANGING, RECORDING, Transactional

DAY = 86_400.0
LONGEST_JUMP = 180 * DAY
# How far clocks that are in working order may differ, in seconds.
TOLERANCE = 300.0

_CONFIRM = "call confirm_clock(), or run `quietarm confirm STORE --clock`"


class Timekeeping(Transactional):
    """Transactions in which deadlines pass.

    The campaign's time is the clock's reading, but stands still while that is behind the time in
    the records. It is recorded at public events only, and only `confirm_clock` sets it back.
    """

    def __init__(
        self,
        records: Records,
        clock: Callable[[], float],
        deadline: float | None,
        *,
        stored: bool,
        private: bool,
        timed: bool,
    ) -> None:
        super().__init__(records, stored=stored, private=private, timed=timed or bool(deadline))
        self._clock, self.deadline = clock, deadline
        self._now = -math.inf  # as the latest transaction read it
        self._keeps_time, self._warned = not stored, False

    def _absorb_overdue(self) -> None:
        raise NotImplementedError

    def _pass_time(self, kind: int) -> bool:
        records = self._records
        if kind != CHANGE and not self._keeps_time:
            self._warn()
            return False
        try:
            now = self._now = self._checked_time()
        except WrongClock:
            if kind == CHANGE:
                raise
            self._warn()
            return False
        self._keeps_time = True
        if records.next_due <= now:
            risk, self._risk = self._risk, RECORDING
            records.set_time(now)
            self._absorb_overdue()
            self._risk = risk
        elif now == records.time:
            self._warn()
        elif kind == CHANGE and records.time + LONGEST_JUMP / 3 < now and records.issued:
            records.set_time(now)  # so that a quiet stretch is not taken for a jump
        return True

    def _checked_time(self) -> float:
        reading, last = self._clock(), self._records.time
        if -TOLERANCE <= reading - last <= TOLERANCE:
            return reading if reading > last else last
        if not math.isfinite(reading):
            raise WrongClock(f"clock gave {reading}. It must give seconds, as time.time does.")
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

    def clock_trouble(self) -> str | None:
        """What the operator should know, if the clock and the recorded time are far apart."""
        reading, records = self._clock(), self._records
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
        if not self._warned and (trouble := self.clock_trouble()):
            self._warned = True
            warnings.warn(trouble, QuietarmWarning, stacklevel=6)

    def confirm_clock(self) -> None:
        """Make the clock's reading the campaign's time, however far ahead or behind that is."""
        if not self._timed:
            return
        with self.untimed:
            now = number(self._clock(), "The clock's reading")
            self._risk = RECORDING
            self._records.set_time(now, now + (self.deadline or math.inf))
            self._risk = CHANGING
            self._pass_time(CHANGE)


def dated(seconds: float) -> str:
    """A reading of a clock, for a message.

    >>> dated(1e9)
    '2001-09-09 01:46:40 UTC'
    """
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (OverflowError, OSError, ValueError):
        return f"{seconds:g} s"
