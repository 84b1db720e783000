"""What a decision tracker drives: a learner, a policy and, if there is one, a budget."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm._values import Arm
from quietarm.learners.base import Learner
from quietarm.money.budget import Budget
from quietarm.policies.interface import Policy
from quietarm.privacy.composition import Clause, arrival_clause, compose
from quietarm.privacy.guarantee import Guarantee
from quietarm.settings.base import Settings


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
    budget: Budget | None = None
    _stated: tuple[Guarantee, Guarantee] | None = None

    @property
    def guarantee(self) -> Guarantee:
        """What is promised now. It is composed again whenever the learner's part changes."""
        learning = self.learner.guarantee
        if self._stated is None or self._stated[0] is not learning:
            self._stated = learning, compose(self.settings.privacy, learning, self._clauses())
        return self._stated[1]

    def _clauses(self) -> list[Clause]:
        settings = self.settings
        return [
            Clause(leaks=self.policy.leaks),
            *([self.budget.terms.clause()] if self.budget else []),
            arrival_clause(settings.privacy, deadline=settings.deadline is not None),
        ]

    @property
    def releases_made(self) -> int:
        """How many releases there have been."""
        return self.learner.releases_made

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        money = self.budget.state() if self.budget else {}
        return money | self.learner.state() | {"active": self.active}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on a stored state. An array that an older release did not store starts afresh."""
        self._reshape(state)
        self._take(self.state() | state)

    @abstractmethod
    def _reshape(self, state: dict[str, np.ndarray]) -> None:
        """Grow to the arms of a stored state, so that the arrays which it lacks fit them."""

    def _take(self, state: dict[str, np.ndarray]) -> None:
        self.learner.restore(state)
        if self.budget:
            self.budget.restore(state)
        self.active = state["active"]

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
