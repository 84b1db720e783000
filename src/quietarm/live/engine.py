"""What a decision tracker drives: a learner and a policy, and any budget and holdout."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._values import Arm
from quietarm.algorithms.base import Learner
from quietarm.errors import CampaignFinished, VisitsUsed
from quietarm.live.holdout import Holdout
from quietarm.live.limits import Limits
from quietarm.live.results import Interval
from quietarm.money.budget import Budget
from quietarm.money.outlook import Usage
from quietarm.policies.interface import Policy
from quietarm.privacy.composition import Clause, arrival_clause, compose
from quietarm.privacy.guarantee import Guarantee
from quietarm.settings.base import Settings

# A ticket holds the term of the budget whose money it reserved, or else one of these: a visit that
# must reach no release, a person in the holdout, or one who got the control for want of money.
UNCOVERED, HELD_OUT, UNFUNDED = -1, -2, -3
_BOOKINGS = (
    "the late costs, refunds and cuts that the operator made, and that the books allowed them"
)


class Engine(ABC):
    """The parts that both jobs share. A job adds its tickets, and how it chooses.

    `places` gives each arm's position, and `active` says which are not paused.
    """

    settings: Settings
    learner: Learner
    policy: Policy
    options: dict[str, Any]
    places: dict[Arm, int]
    active: np.ndarray
    limits: Limits
    budget: Budget | None = None
    holdout: Holdout | None = None
    finished = False
    models_arms = False  # whether `arm_means` extrapolates from features
    _still_open = 0
    _stated: tuple[Guarantee, Guarantee] | None = None

    @property
    def guarantee(self) -> Guarantee:
        """What is promised now. It is composed again whenever the learner's part changes."""
        learning = self.learner.guarantee
        if self._stated is None or self._stated[0] is not learning:
            settings = self.settings
            record = compose(settings.privacy, learning, self._clauses())
            if self.budget:
                chance = settings.overspend_chance if settings.reserve == "expected" else 0.0
                record = replace(record, reserve=settings.reserve, overspend_chance=chance)
            self._stated = learning, record
        return self._stated[1]

    def _clauses(self) -> list[Clause]:
        settings = self.settings
        return [
            Clause(leaks=self.policy.leaks),
            *([self.budget.terms.clause()] if self.budget else []),
            Clause(not_covered=(_BOOKINGS,) if self.budget and self.budget.booked[1] else ()),
            *([self.holdout.clause()] if self.holdout else []),
            arrival_clause(settings.privacy, deadline=settings.deadline is not None),
        ]

    @property
    def releases_made(self) -> int:
        """How many releases there have been."""
        return self.learner.releases_made

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        state = {"active": self.active, "ending": np.array([self.finished, self._still_open])}
        for part in self._parts():
            state |= part.state()
        return state

    def _parts(self) -> list[Any]:
        return [part for part in (self.budget, self.learner, self.holdout, self.limits) if part]

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on a stored state. An array that an older release did not store starts afresh."""
        self._reshape(state)
        self._take(self.state() | state)

    @abstractmethod
    def _reshape(self, state: dict[str, np.ndarray]) -> None:
        """Grow to the arms of a stored state, so that the arrays which it lacks fit them."""

    def _take(self, state: dict[str, np.ndarray]) -> None:
        if self.budget and self.budget.booked[1] != state["booked"][1]:
            self._stated = None
        for part in self._parts():
            part.restore(state)
        self.active, ending = state["active"], state["ending"].tolist()
        self.finished, self._still_open = bool(ending[0]), ending[1]

    def warnings(self) -> list[str]:
        """What the operator should know, from public facts and releases."""
        warning = self.budget.terms.warning() if self.budget else None
        return [*filter(None, [warning, self.limits.warning()])] + [
            f"Rewards changed after about {count:,} decisions, so the arms were explored again."
            for count in self.changes[-1:]
        ]

    @property
    @abstractmethod
    def changes(self) -> tuple[int, ...]:
        """About how many decisions had closed when each clear change was noticed."""

    def check_running(self) -> None:
        """Refuse, if the campaign is finished."""
        if self.finished:
            raise CampaignFinished("The campaign is finished. Start a new one to decide again.")

    def finish(self, still_open: int) -> None:
        """Release what is waiting now, and once more when the open decisions have all closed."""
        if not self.finished:
            self.finished, self._still_open = True, still_open
            self._flush()

    def _count_closed(self, count: int) -> None:
        """To be called when decisions have been absorbed after the finish."""
        self._still_open -= count
        if not self._still_open:
            self._flush()

    def _flush(self) -> None:
        self.learner.flush()
        if self.holdout:
            self.holdout.flush(self.learner.noise)

    def checked_visits(self, covered: list[bool]) -> list[bool]:
        """Who is covered. The others may cost no money, so are refused if there is no control."""
        costly = self.budget is not None and self.budget.terms.worst_round
        if costly and self.settings.control is None and not all(covered):
            raise VisitsUsed(
                "A person has had all the visits that the guarantee covers, and another would "
                "spend money on them. Leave them out, or start with more Privacy(visits=...)."
            )
        return covered

    def visitors(self, people: Sequence[Any], roles: Sequence[float]) -> list[Any]:
        """The people who used a visit. Getting the control for want of money may reach no sum."""
        pairs = zip(people, roles, strict=False)
        return [person for person, role in pairs if role != UNFUNDED or self.holdout]

    @property
    def paused(self) -> tuple[Arm, ...]:
        """The arms that are paused."""
        return tuple(arm for arm, place in self.places.items() if not self.active[place])

    @property
    def capped(self) -> tuple[Arm, ...]:
        """The arms that have reached their caps."""
        return ()

    def arrive(self, count: int, now: float, issued: int) -> None:
        """Take a request for `count` decisions by the calendar, or refuse it after the end."""
        if self.limits.arrive(count, now, issued, self.usage):
            self.repace()

    def change_money(self, change: Callable[[], object]) -> None:
        """Make one of the operator's changes to the budget, and let everything follow it."""
        assert self.budget is not None
        term = self.budget.term
        change()
        if self.budget.term != term:
            self.limits.begin_term(self.usage())
        self.limits.look_again()
        self._stated = None
        self.repace()

    @abstractmethod
    def usage(self) -> Usage:
        """The funded decisions so far, and what releases say of their costs."""

    @abstractmethod
    def repace(self) -> None:
        """Show the policy the present budget and `limits.paced_horizon`."""

    @abstractmethod
    def books(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> tuple[int, int]:
        """The units that these decisions reserve and will cost."""

    def blank(self, ticket: bytes) -> bytes:
        """The ticket of an erased decision."""
        return ticket

    def erased(self, ticket: bytes, outcome: bytes) -> bytes:
        """What is left of an erased decision's answer."""
        return outcome if self.budget else b""

    def set_time(self, now: float) -> None:  # noqa: B027
        """Take in that the operator has set the time."""

    @abstractmethod
    def top_up(self, amount: float) -> None:
        """Add money."""

    @abstractmethod
    def spend(self) -> Interval | None:
        """What the decisions so far cost or will cost, from releases. None without a budget."""

    @abstractmethod
    def arm_means(self) -> list[tuple[int | None, Interval]]:
        """For each arm, how many people got it and its mean reward, from releases."""

    @abstractmethod
    def set_active(self, place: int, active: bool) -> None:
        """Resume or pause an arm."""

    @abstractmethod
    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""

    @abstractmethod
    def absorb(self, ticket: bytes, outcome: bytes) -> None:
        """Settle a closed decision, add it to the sums, and make any release that is due."""

    def absorb_many(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> None:
        """The same for one or more decisions, in order."""
        for ticket, outcome in zip(tickets, outcomes, strict=True):
            self.absorb(ticket, outcome)
