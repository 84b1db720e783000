"""How fast money may go: a target for each person, and limits by the day and by the calendar.

All of it reads settings, the times of requests and releases, and nothing else.
"""

import math
from collections.abc import Mapping
from datetime import datetime
from enum import Enum, auto
from typing import TYPE_CHECKING, cast

import numpy as np

from quietarm.money.arrivals import DAY
from quietarm.money.calendar import Calendar, day_around
from quietarm.money.outlook import since

if TYPE_CHECKING:
    from quietarm.money.budget import Budget
    from quietarm.money.total_spend import TotalSpend

UNLIMITED = 2**40
_HEDGE = 1.7  # deviations by which costs are taken to exceed a plan that nothing has checked yet
_TODAY, _BEFORE = range(2)


class Shortage(Enum):
    """Why a decision gets no money."""

    STOPPED = auto()
    HELD = auto()  # by open decisions
    DAY_USED = auto()
    AHEAD_OF_PACE = auto()


class Pacer:
    """Spreads a budget over a `calendar`, for the share of people who are `in_campaign`.

    A policy slows its own spending by choosing cheaper arms. Where it cannot, the pacer
    `throttles`: it holds decisions back.
    """

    def __init__(
        self, calendar: Calendar, in_campaign: float, daily: float | None, *, throttles: bool
    ) -> None:
        self.calendar, self._in_campaign = calendar, in_campaign
        self._throttles = throttles and calendar.ends is not None
        self.daily = daily
        self.limits = bool(daily or self._throttles)
        # For today and for the day that was counted before it: its end, and the uses at its start.
        self._day_ends, self._day_uses = np.zeros(2), np.zeros((2, 0), np.int64)

    @property
    def people(self) -> float:
        """How many people outside the holdout the money is spread over, or 0 for no limit."""
        return (self.calendar.paced_horizon or 0) * self._in_campaign

    @property
    def tomorrow(self) -> str:
        """When the next day's money comes, as ISO text."""
        return datetime.fromtimestamp(self._day_ends[_TODAY], self.calendar.zone).isoformat()

    @property
    def day_mark(self) -> np.ndarray:
        """The uses at the start of today. It is empty unless days have budgets."""
        return self._day_uses[_TODAY]

    def to_come(self, decisions: int) -> float:
        """How many people outside the holdout are expected after this many decisions."""
        return max(self.people - decisions * self._in_campaign, 0.02 * self.people)

    def target(self, budget: "Budget", decisions: int, listed: int = 0) -> float:
        """The money for each further person outside the holdout, of whom some may be `listed`.

        With no horizon, the money goes to the best offers until it is gone.
        """
        if not (to_come := max(self.to_come(decisions), listed)):
            return math.inf
        spend = cast("TotalSpend", budget.spend)  # Only a policy with features asks.
        spendable, people = budget.spendable, self.people
        left = spendable - spend.committed(budget, spendable / people if people else None)
        if not spend.flat or budget.reserves.expected:
            # Money that goes too fast is gone, so go slowly while it is in doubt how fast it goes.
            slower = 1 + _HEDGE * spend.rate_doubt(budget) * (1 - listed / to_come)
            return max(left - budget.reserves.set_aside(budget), 0.0) / to_come / slower
        # As the money runs down, what open decisions hold stops fitting, and some people get no
        # offer at all. The others must make up for them.
        held, unspent = budget.most_held, spendable - spend.at_released_mean(budget)
        share = held / max(unspent, held / 2, 1e-300)
        return max(left, 0.0) / to_come * (1 / (1 - share / 2) if share < 1 else 2 * share)

    def day_room(self, budget: "Budget", doubt: float) -> float:
        """The most that further decisions may be expected to cost today, give or take `doubt`."""
        if self.daily and budget.spend.counts_days(budget):
            return self.daily - budget.terms.coins(
                since(self.day_mark, budget.spend.uses(budget))[-1]
            )
        if not (self.daily and budget.reserves.expected):
            return math.inf
        usage = budget.spend.usage(budget, self.day_mark)
        return budget.reserves.day_outlook(usage).money_room(usage.uses, self.daily, doubt)

    def begins_day(self, now: float, budget: "Budget") -> bool:
        """Take the time of a request, and say whether it belongs to another day than the last."""
        if not self.daily or -2 * DAY < now - (end := self._day_ends.item(_TODAY)) < 0:
            return False
        if now >= end:  # a clock that is set back begins no new day
            uses = budget.spend.uses(budget)
            self._day_uses = np.array([uses, uses - since(self._day_uses[_TODAY], uses)])
            self._day_ends[_BEFORE] = end
        self._day_ends[_TODAY] = day_around(now, self.calendar.zone)[1]
        return True

    def set_time(self, now: float) -> None:
        """Go back to the true day. What a fast clock let be spent counts towards it."""
        if (end := day_around(now, self.calendar.zone)[1]) < self._day_ends[_TODAY]:
            if end == self._day_ends[_BEFORE]:
                self._day_uses[_TODAY] = self._day_uses[_BEFORE]
            self._day_ends[:] = end, 0

    def allowance(self, budget: "Budget") -> tuple[int, Shortage]:
        """How many decisions the day and the pace allow, and which of them allows fewer."""
        allowed, cause, terms = UNLIMITED, Shortage.DAY_USED, budget.terms
        if not terms.worst_round or not self.limits:
            return allowed, cause
        if self.daily and budget.spend.counts_days(budget):
            held = since(self.day_mark, budget.spend.uses(budget)).item(-1)
            allowed = max(terms.units(self.daily) - held, 0) // terms.worst_round
        elif self.daily:
            today = budget.spend.usage(budget, self.day_mark)
            allowed = min(budget.reserves.fitting(self.daily, today, terms), allowed)
        if self._throttles:
            usage = budget.usage()
            ahead = min(DAY / self.calendar.length, 0.02)
            planned = budget.spendable * (self.calendar.share_asked + ahead) + terms.worst_cost
            outlook = budget.reserves.outlook(usage)
            if (paced := outlook.room_on_average(usage.uses, planned)) < allowed:
                return paced, Shortage.AHEAD_OF_PACE
        return allowed, cause

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {"day.ends": self._day_ends, "day.uses": self._day_uses} if self.daily else {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        if self.daily:
            self._day_ends, self._day_uses = state["day.ends"], state["day.uses"]
