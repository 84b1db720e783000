"""What limits a campaign beside its hard cap: its end, its days, and reserves that are expected.

All of it reads settings, the times of requests and releases, and nothing else.
"""

import math
from collections.abc import Callable, Mapping
from datetime import datetime

import numpy as np

from quietarm.errors import BudgetReserved, HorizonReached, QuietarmError
from quietarm.money.budget import Budget
from quietarm.money.calendar import DAY, HOUR, Arrivals, day_around
from quietarm.money.outlook import Outlook, Usage
from quietarm.privacy.noise import Noise
from quietarm.settings.base import Settings
from quietarm.settings.dates import zone_named

# The entries of `_notes`. A horizon of 0 is none.
(
    _HORIZON,
    _ENDS,
    _PACED_HORIZON,  # the decisions over which the money is spread
    _SHARE,  # of all the requests that are expected, those that have come
    _REVIEW_TIME,
    _REVIEW_ASKED,
    _DAY_END,
    _ALLOWED,  # decisions that the day and the pace allow without another look
    _GRANTED,  # the same for expected reserves
    _WAITING_FOR,
    _UNFUNDED,
    _CHOKED,
) = range(12)
_MONEY, _TOMORROW, _PACE = range(3)
# The rows of `_marks`: each line's uses when the day began, and when the budget's term did.
_DAY, _TERM = range(2)
_MANY_CHOKED = 1000
_DRIFT = 0.02  # how far the forecast of the people to come may move before the plan follows


class Limits:
    """`gated` says whether funded decisions need `admit`, in place of the budget's own test."""

    def __init__(self, settings: Settings, *, throttled: bool = False) -> None:
        """With `throttled` the policy cannot slow its spending, so decisions are held back."""
        self._settings, self._zone = settings, zone_named(settings.timezone or "UTC")
        self._expected = settings.reserve == "expected"
        self._throttled = throttled and settings.ends is not None
        self.gated = self._expected or self._throttled or settings.daily_budget is not None
        self.timed = settings.ends is not None or settings.daily_budget is not None
        self._arrivals = Arrivals() if settings.ends else None
        self._notes, self._marks = np.zeros(_CHOKED + 1), np.zeros((2, 0), np.int64)
        ends = datetime.fromisoformat(str(settings.ends)) if settings.ends else None
        self.reschedule(settings.horizon, ends)

    @property
    def horizon(self) -> int | None:
        """The number of decisions that the user expects."""
        return int(self._notes.item(_HORIZON)) or None

    @property
    def paced_horizon(self) -> int | None:
        """The same, or the number forecast by the end if that is smaller."""
        return int(self._notes.item(_PACED_HORIZON)) or self.horizon

    @property
    def ends(self) -> str | None:
        """The end, as ISO text."""
        ends = self._notes.item(_ENDS)
        return datetime.fromtimestamp(ends, self._zone).isoformat() if ends else None

    @property
    def unfunded(self) -> tuple[int, int]:
        """How many got the control for want of money, and how many of them while it was held."""
        return int(self._notes[_UNFUNDED]), int(self._notes[_CHOKED])

    def warning(self) -> str | None:
        """What to do, if many people have gone without an offer because money was held."""
        if (choked := self.unfunded[1]) < _MANY_CHOKED:
            return None
        remedy = "Lower expected_cost" if self._expected else 'Use reserve="expected"'
        return (
            f"{choked:,} people got the control because open decisions held the money. {remedy} "
            "in the next campaign if few offers are taken up, or shorten the deadline."
        )

    def share_passed(self, decisions: int) -> float | None:
        """How much of the campaign lies behind it, if it has a horizon or an end."""
        if self.horizon is None and self._arrivals is None:
            return None
        return min(max(self._notes.item(_SHARE), decisions / (self.horizon or math.inf)), 1.0)

    def reschedule(self, horizon: int | None, ends: datetime | None) -> None:
        """Move whichever is given."""
        if horizon:
            self._notes[_HORIZON] = horizon
        if ends:
            self._notes[_ENDS] = ends.timestamp()
        self._notes[[_PACED_HORIZON, _REVIEW_TIME, _ALLOWED]] = 0

    def arrive(self, count: int, now: float, issued: int, usage: Callable[[], Usage]) -> bool:
        """Take a request for `count` decisions, and say whether `paced_horizon` has moved."""
        notes = self._notes
        if 0 < notes.item(_ENDS) <= now:
            raise HorizonReached(f"The campaign ended at {self.ends}. reschedule() can move that.")
        if self._settings.daily_budget and not -2 * DAY < now - notes.item(_DAY_END) < 0:
            if now >= notes.item(_DAY_END):  # a clock that is set back begins no new day
                self._mark(_DAY, usage().uses)
            notes[[_DAY_END, _ALLOWED]] = day_around(now, self._zone)[1], 0
        if (arrivals := self._arrivals) is None:
            return False
        arrivals.add(count, now)
        due = not -HOUR <= now - notes.item(_REVIEW_TIME) < 0
        if not due and arrivals.asked < notes.item(_REVIEW_ASKED):
            return False
        ends = notes.item(_ENDS)
        to_come = arrivals.expected(now, ends)
        notes[_SHARE] = arrivals.asked / (arrivals.asked + to_come)
        notes[_REVIEW_TIME] = now + min(HOUR, (ends - arrivals.start) / 200)
        notes[_REVIEW_ASKED] = 1.1 * arrivals.asked
        paced = min(issued + count + math.ceil(to_come), self.horizon or 2**52)
        if abs(paced - notes.item(_PACED_HORIZON)) <= _DRIFT * to_come:
            return False
        notes[_PACED_HORIZON] = paced
        return True

    def admit(
        self,
        wanted: int,
        budget: Budget,
        noise: Noise,
        usage: Callable[[], Usage],
        spend_bound: Callable[[], float],
    ) -> int:
        """How many of the next `wanted` decisions may be funded, whatever is chosen for them.

        The caller then reserves their largest costs, and asks again for the rest.
        """
        notes = self._notes
        if budget.stopped:
            return 0
        if not notes.item(_ALLOWED):
            notes[[_ALLOWED, _WAITING_FOR]] = self._allowance(budget, usage())
        if not (count := min(wanted, int(notes.item(_ALLOWED)))):
            return 0
        notes[_WAITING_FOR] = _MONEY
        if self._expected and budget.terms.worst_round:
            if not notes.item(_GRANTED):
                now = usage()
                outlook = self._outlook(now)
                notes[_GRANTED] = budget.grant_expected(outlook, self._open(now), now.closed, noise)
            count = min(count, int(notes.item(_GRANTED)))
            notes[_GRANTED] -= count
        else:
            count = budget.admit_next(count, noise, spend_bound)
        notes[_ALLOWED] -= count
        return count

    def refuses(
        self, budget: Budget, usage: Callable[[], Usage], spend_bound: Callable[[], float]
    ) -> bool:
        """Whether the next decision is sure to get no money. Asking changes nothing."""
        if budget.stopped or not budget.terms.worst_round:
            return budget.stopped
        notes = self._notes
        if self.gated and not notes.item(_ALLOWED) and not self._allowance(budget, usage())[0]:
            return True
        if not self._expected:
            return budget.waits(spend_bound)
        if notes.item(_GRANTED):
            return False
        now = usage()
        return budget.waits_expected(self._outlook(now), self._open(now), now.closed)

    def _allowance(self, budget: Budget, usage: Usage) -> tuple[int, int]:
        """How many decisions the day and the pace allow, and which of them allows fewer."""
        allowances, outlook, terms = [(2**40, _MONEY)], self._outlook(usage), budget.terms
        if (daily := self._settings.daily_budget) and terms.worst_round:
            today = self._since(_DAY, usage.uses)
            left = terms.units(daily) - sum(
                map(int.__mul__, today.tolist(), usage.largest.tolist())
            )
            fit = outlook.room(today, daily) if self._expected else left // terms.worst_round
            allowances.append((max(fit, 0), _TOMORROW))
        if self._throttled and self._arrivals and terms.worst_round:
            ahead = min(DAY / (self._notes[_ENDS] - self._arrivals.start), 0.02)
            planned = budget.spendable * (self._notes[_SHARE] + ahead) + terms.worst_cost
            allowances.append((outlook.room_on_average(usage.uses, planned), _PACE))
        return min(allowances)

    def refusal(self, budget: Budget) -> QuietarmError:
        """Why a decision was not funded."""
        if budget.stopped or (cause := self._notes.item(_WAITING_FOR)) == _MONEY:
            return budget.refusal()
        if cause == _PACE:
            return BudgetReserved(
                "Spending is ahead of the pace that lasts until the end. Try again later."
            )
        tomorrow = datetime.fromtimestamp(self._notes[_DAY_END], self._zone).isoformat()
        return BudgetReserved(f"Today's budget is used up. Try again at {tomorrow}.")

    def count_unfunded(self, count: int, budget: Budget) -> None:
        """Count people who have just been given the control for want of money."""
        self._notes[_UNFUNDED] += count
        if not budget.stopped and self._notes.item(_WAITING_FOR) == _MONEY:
            self._notes[_CHOKED] += count

    def held(self, usage: Usage) -> float:
        """What the present term's open decisions hold, where reserves are expected."""
        return self._outlook(usage).bound(self._open(usage))

    def look_again(self) -> None:
        """Drop what has been allowed, because the money or the arms have changed."""
        self._notes[[_ALLOWED, _GRANTED]] = 0

    def begin_term(self, usage: Usage) -> None:
        """Leave the decisions so far out of the reserves, after a top-up that began a new term."""
        self._mark(_TERM, usage.uses)

    def _outlook(self, usage: Usage) -> Outlook:
        # The other half of the chance is for the stop's threshold.
        return Outlook(usage, self._settings.overspend_chance / 2)

    def in_term(self, uses: np.ndarray) -> np.ndarray:
        """The part of each line's uses that falls in the budget's present term."""
        return self._since(_TERM, uses)

    def _open(self, usage: Usage) -> np.ndarray:
        return self.in_term(usage.uses) - usage.closed

    def _since(self, row: int, uses: np.ndarray) -> np.ndarray:
        return uses - np.pad(self._marks[row], (0, len(uses) - self._marks.shape[1]))

    def _mark(self, row: int, uses: np.ndarray) -> None:
        self._marks = np.pad(self._marks, ((0, 0), (0, len(uses) - self._marks.shape[1])))
        self._marks[row] = uses

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        state = {"limits": self._notes, "limits.marks": self._marks}
        if arrivals := self._arrivals:
            state |= {"arrivals": arrivals.totals, "arrivals.by_hour": arrivals.by_hour}
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self._notes, self._marks = state["limits"], state["limits.marks"]
        if arrivals := self._arrivals:
            arrivals.totals, arrivals.by_hour = state["arrivals"], state["arrivals.by_hour"]
