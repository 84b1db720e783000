"""A campaign's horizon, its end and its days. All of it follows from the times of requests."""

import math
from collections.abc import Mapping
from datetime import datetime, time, timedelta, tzinfo

import numpy as np

from quietarm.errors import HorizonReached
from quietarm.money.arrivals import HOUR, Arrivals

# The entries of the state. A horizon or an end of 0 is none.
(
    _HORIZON,
    _ENDS,
    _PACED_HORIZON,  # the decisions over which the money is spread
    _SHARE,  # of all the requests that are expected, those that have come
    _REVIEW_TIME,
    _REVIEW_ASKED,
) = range(6)
_DRIFT = 0.02  # how far the forecast of the people to come may move before the plan follows
_LAST_DATE = 2e11  # in seconds since 1970


def day_around(now: float, zone: tzinfo) -> tuple[float, float]:
    """When the local day begins and ends. It may have 23 or 25 hours.

    >>> from zoneinfo import ZoneInfo
    >>> start, end = day_around(1_901_181_600, ZoneInfo("Europe/Oslo"))  # 31 March 2030
    >>> (end - start) / HOUR
    23.0
    """
    today = datetime.fromtimestamp(now, zone).date()
    start, end = (datetime.combine(today + timedelta(days), time(), zone) for days in (0, 1))
    return start.timestamp(), end.timestamp()


class Calendar:
    """How many decisions a campaign expects in all, by its `horizon` and by its end."""

    def __init__(self, horizon: int | None, ends: datetime | None, zone: tzinfo) -> None:
        self.zone, self._arrivals = zone, Arrivals() if ends else None
        self._state, self._last_decision = np.zeros(_REVIEW_ASKED + 1), np.zeros(1)
        self.reschedule(horizon, ends)

    @property
    def horizon(self) -> int | None:
        """The number of decisions that the user expects."""
        return int(self._state.item(_HORIZON)) or None

    @property
    def paced_horizon(self) -> int | None:
        """The same, or the number forecast by the end if that is smaller."""
        return int(self._state.item(_PACED_HORIZON)) or self.horizon

    @property
    def ends(self) -> str | None:
        """The end, as ISO text."""
        return self._as_text(self._state.item(_ENDS))

    def after_last_decision(self, seconds: float = 0.0) -> str | None:
        """The time so long after the latest decision, as ISO text."""
        last = self._last_decision.item()
        return self._as_text(last and math.floor(last + seconds))

    def _as_text(self, moment: float) -> str | None:
        dated = 0 < moment < _LAST_DATE  # a campaign with no dates may have any clock
        return datetime.fromtimestamp(moment, self.zone).isoformat() if dated else None

    @property
    def length(self) -> float:
        """The seconds from the first request to the end, where there are both."""
        assert self._arrivals is not None
        return self._state.item(_ENDS) - self._arrivals.start

    @property
    def share_asked(self) -> float:
        """The requests so far, as a share of all that are expected by the end."""
        return self._state.item(_SHARE)

    def share_passed(self, decisions: int, now: float) -> float | None:
        """How much of its time or of its horizon the campaign has used, whichever is more.

        Its time begins with the first request.
        """
        by_count = decisions / self.horizon if self.horizon else None
        if self._arrivals is None:
            return by_count and min(by_count, 1.0)
        ends = self._state.item(_ENDS)
        begun = self._arrivals.start < now < ends
        by_clock = (now - self._arrivals.start) / self.length if begun else float(now >= ends)
        return min(max(by_clock, by_count or 0.0), 1.0)

    def decided(self, now: float) -> None:
        """Note the time of a decision."""
        self._last_decision[0] = now

    def reschedule(self, horizon: int | None, ends: datetime | None) -> None:
        """Move whichever is given."""
        if horizon:
            self._state[_HORIZON] = horizon
        if ends:
            self._state[_ENDS] = ends.timestamp()
        self._state[[_PACED_HORIZON, _REVIEW_TIME]] = 0

    def arrive(self, count: int, now: float, issued: int) -> bool:
        """Take a request for `count` decisions, and say whether `paced_horizon` has moved."""
        if (arrivals := self._arrivals) is None:
            return False
        state = self._state
        if state.item(_ENDS) <= now:
            raise HorizonReached(f"The campaign ended at {self.ends}. reschedule() can move that.")
        arrivals.add(count, now)
        due = not -HOUR <= now - state.item(_REVIEW_TIME) < 0
        if not due and arrivals.asked < state.item(_REVIEW_ASKED):
            return False
        return self._review(arrivals, now, issued + count)

    def set_time(self, now: float, issued: int) -> None:
        """Forecast afresh, after the operator has corrected the campaign's time."""
        self._last_decision[0] = min(self._last_decision.item(), now)
        if self._arrivals and self._arrivals.asked:
            self._arrivals.set_back(now)
            self._review(self._arrivals, now, issued)

    def _review(self, arrivals: Arrivals, now: float, issued: int) -> bool:
        state = self._state
        to_come = arrivals.expected(now, state.item(_ENDS))
        state[_SHARE] = arrivals.asked / (arrivals.asked + to_come)
        state[_REVIEW_TIME] = now + min(HOUR, self.length / 200)
        state[_REVIEW_ASKED] = 1.1 * arrivals.asked
        paced = min(issued + math.ceil(to_come), self.horizon or 2**52)
        if abs(paced - state.item(_PACED_HORIZON)) <= _DRIFT * to_come:
            return False
        state[_PACED_HORIZON] = paced
        return True

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        state = {"calendar": self._state, "last_decision": self._last_decision}
        if arrivals := self._arrivals:
            state |= {"arrivals": arrivals.totals, "arrivals.by_hour": arrivals.by_hour}
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._state, self._last_decision = state["calendar"], state["last_decision"]
        if arrivals := self._arrivals:
            arrivals.totals, arrivals.by_hour = state["arrivals"], state["arrivals.by_hour"]
