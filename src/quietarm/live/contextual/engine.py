"""The contextual job's live driver: one site's end of a learner that sites may share."""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quietarm.live.contextual.arm_results import arm_means
from quietarm.live.contextual.choosing import ChoosingEngine
from quietarm.live.contextual.steps import (
    ACTION,
    COVERED,
    PROBABILITY,
    learn_rows,
)
from quietarm.live.engine import HELD_OUT, UNFUNDED
from quietarm.live.holdout import CAMPAIGN, HELD
from quietarm.live.packing import from_rows
from quietarm.live.results import Interval
from quietarm.money.units import total_units
from quietarm.privacy.composition import Clause

# An outcome is the reward as it was given, and under a budget then the cost, or NaN for none.
OUTCOME = struct.Struct("d")
_PREDICTIONS = "anyone on whom the model behind the predictions was fitted without privacy"


class Absorbed(NamedTuple):
    """Closed decisions: their tickets, roles, whole rewards and costs, and what is learnt."""

    tickets: np.ndarray
    roles: np.ndarray
    rewards: np.ndarray
    costs: Any
    outcomes: np.ndarray


class ContextualEngine(ChoosingEngine):
    """Also adds closed decisions to the site's private sums."""

    def logged(self, ticket: np.ndarray, outcome: bytes) -> tuple[Any, float]:
        """The arm or the row that was given, and its reward."""
        action = int(ticket[ACTION])
        return self.arms[action] if self.arms else action, OUTCOME.unpack_from(outcome)[0]

    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""
        cost = OUTCOME.pack(self.settings.default_cost) if self.funding else b""
        return OUTCOME.pack(self.settings.default_reward) + cost

    def absorb(self, ticket: bytes, outcome: bytes) -> None:
        """Add a closed decision to the sums, and sync if it is time."""
        funding, row = self.funding, np.ndarray((1, self.width), buffer=bytearray(ticket))
        # Anything but a funded decision of the present term, with its features, takes the long way.
        usual = not funding or (
            row.item(COVERED) == funding.budget.term + 1 and row.item(PROBABILITY)
        )
        if self.holdout or self.finished or not usual:
            self.absorb_many([ticket], [outcome])
            return
        _, _, low, high, centre, spread = self.inputs.scaling
        reward = min(max(OUTCOME.unpack_from(outcome)[0], low), high)
        learnt = [(reward - centre) / spread]
        if not funding:
            self._learn(row, np.array([learnt]))
            return
        place, known = int(row.item(ACTION)), funding.costs
        cost = funding.cost_of(place, reward, OUTCOME.unpack_from(outcome, 8)[0])
        least, costs = known.low.item(place), np.array([cost])
        learnt.append((cost - least) / (known.high.item(place) - least or 1))
        with self.shared.lock:
            funding.budget.settle_alike(funding.budget.meter, costs)
            reported = funding.spending.add(costs, self.learner.noise)
            self._learn(row, np.array([learnt]))
            if reported or self._paced.item(1) != self.learner.received:
                self.repace()

    def _unpacked(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> Absorbed:
        if max(map(len, tickets)) > 8 * self.width:
            tickets = [ticket[: 8 * self.width] for ticket in tickets]
        table, answers = from_rows(tickets, np.float64), from_rows(outcomes, np.float64)
        rewards, costs = answers[:, 0].clip(*self.settings.reward_range), None
        given = table[:, ACTION].astype(np.int64)
        if self.funding:
            costs = self.funding.costs.of_many(given, rewards, answers[:, 1])
        learnt = self.outcomes(given, rewards, costs)
        return Absorbed(table, table[:, COVERED] - 1, rewards, costs, learnt)

    def absorb_many(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> None:
        """The same for one or more decisions, in order."""
        table, roles, rewards, costs, learnt = self._unpacked(tickets, outcomes)
        funded, noise = roles >= 0, self.learner.noise
        erased = table[:, PROBABILITY] == 0
        table[:, COVERED], rewards[erased] = funded & ~erased, self.settings.default_reward
        with self.shared.lock:
            reported = (
                funded.any()
                and self.funding
                and self.funding.settle(roles[funded], costs[funded], noise)
            )
            if self.holdout:
                self.holdout.add(CAMPAIGN, rewards[funded | (roles == UNFUNDED)])
                self.holdout.add(HELD, rewards[roles == HELD_OUT])
                self.holdout.release_if_due(noise)
            self._learn(table, learnt)
            if reported or self._paced.item(1) != self.learner.received:
                self.repace()
            if self.finished:
                self._count_closed(len(table))

    def outcomes(self, places: np.ndarray, rewards: np.ndarray, costs: Any) -> np.ndarray:
        """Rows of a scaled reward and, where costs are learnt, the cost's place in its range."""
        scaled, known = self.inputs.scaling.rewards(rewards), self.learner.setup.costs
        if known is None or not known.span.any():
            return scaled[:, None]
        span = known.span[places]
        return np.column_stack([scaled, (costs - known.fixed[places]) / np.where(span, span, 1)])

    def books(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> tuple[int, int]:
        """The units that these decisions reserve and will cost."""
        if self.budget is None:
            return 0, 0
        (_, roles, _, costs, _), terms = self._unpacked(tickets, outcomes), self.budget.terms
        return (roles >= 0).sum() * terms.worst_round, total_units(
            costs.astype(float), terms.per_coin
        )

    def blank(self, ticket: bytes) -> bytes:
        """A ticket with no features and no probability. Money and a holdout need its role."""
        blank = np.zeros(self.width)
        if self.budget or self.holdout:
            blank[self.booked] = np.frombuffer(ticket, count=len(blank))[self.booked]
        return blank.tobytes()

    def top_up(self, amount: float) -> None:
        """Add money."""
        if self.funding and self.funding.budget.top_up(amount):
            self.funding.spending.begin_term()

    def spend(self) -> Interval | None:
        """What the decisions so far cost or will cost, from releases. None without a budget."""
        return self.funding.spending.estimate() if self.funding else None

    def arm_means(self) -> list[tuple[int | None, Interval]]:
        """For each arm, about how many people got it, and its reward for the average person."""
        with self.shared.lock:
            return arm_means(self.learner, self.site, self.inputs.scaling) if self.arms else []

    @property
    def changes(self) -> tuple[int, ...]:
        """About how many decisions had closed when each clear change was noticed."""
        return tuple(self.learner.changes)

    def warnings(self) -> list[str]:
        """What the operator should know, from public facts and releases."""
        unlike = "This site is unlike the rest of its federation, so it relies on its own evidence."
        own = [self.caps.warning() if self.caps else None, unlike * self.learner.unlike(self.site)]
        return [*super().warnings(), *filter(None, own)]

    def _flush(self) -> None:
        with self.shared.lock:
            super()._flush()
            if self.funding:
                self.funding.spending.flush(self.learner.noise)

    def _parts(self) -> list[Any]:
        return [
            *super()._parts(),
            *filter(None, (self.funding and self.funding.spending, self.caps)),
        ]

    def _learn(self, tickets: np.ndarray, outcomes: np.ndarray) -> None:
        learner = self.learner
        with self.shared.lock:
            while True:
                now = tickets[: learner.next_sync - learner.seen]
                learnt, asked = self._learn_some(now, outcomes)
                learner.advance(learnt, self.site if asked else -1)
                if learnt == len(tickets):
                    return
                tickets, outcomes = tickets[learnt:], outcomes[learnt:]

    def _learn_some(self, tickets: np.ndarray, outcomes: np.ndarray) -> tuple[int, bool]:
        return learn_rows(self.learner.arrays, self.site, bool(self.arms), tickets, outcomes)

    def _clauses(self) -> list[Clause]:
        strict = self.inputs.features and self.settings.unknown_categories == "refuse"
        example = ', as an unknown category does unless unknown_categories="missing"' * bool(strict)
        refusal = f"that a context was refused, which leaves its batch out of the count{example}"
        spend = [self.funding.spending.clause()] if self.funding else []
        caps = [self.caps.clause()] if self.caps else []
        gaps = (refusal, *[_PREDICTIONS] * self.inputs.predictions)
        return [Clause(not_covered=gaps), *super()._clauses(), *spend, *caps]

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return super().state() | {"arms": self._names, "paced": self._paced}

    def _reshape(self, state: dict[str, np.ndarray]) -> None:
        added = len(json.loads(state["arms"].tobytes())) - len(self.arms)
        if added > 0:
            self.learner.add_models(added)

    def _take(self, state: dict[str, np.ndarray]) -> None:
        super()._take(state)
        self._paced = state["paced"]
        if self.funding:
            self.funding.spending.horizon = self.limits.paced_horizon
        self.set_arms(json.loads(state["arms"].tobytes()), self.active)
