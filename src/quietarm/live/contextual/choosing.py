"""The half of the contextual engine that decides: arms, money, the holdout and the control."""

import json
import threading
from functools import partial
from typing import Any

import numpy as np

from quietarm._values import Arm, allowed_mask
from quietarm.algorithms.contextual.base import ContextualLearner
from quietarm.algorithms.logistic.pacing import spending_factor
from quietarm.design.shares import Shares, contextual_terms
from quietarm.errors import InvalidInput
from quietarm.live.contextual.capping import ChooseAgain, caps_of, count_uses
from quietarm.live.contextual.funding import Funding
from quietarm.live.contextual.spending import Spending
from quietarm.live.contextual.steps import (
    ACTION,
    COVERED,
    FEATURES,
    PROBABILITY,
    decide_rows,
)
from quietarm.live.engine import HELD_OUT, UNCOVERED, UNFUNDED, Engine
from quietarm.live.holdout import Holdout
from quietarm.live.limits import Limits
from quietarm.money.budget import Budget
from quietarm.money.meter import RESERVED
from quietarm.money.outlook import Usage
from quietarm.settings.contextual import ContextualSettings
from quietarm.settings.limits import guesses_for


class Shared:
    """A learner with the lock that its sites take in turn. A copy gets a lock of its own."""

    def __init__(self, learner: ContextualLearner, shares: Shares) -> None:
        self.learner, self.shares, self.lock = learner, shares, threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.learner, self.shares)


class ChoosingEngine(Engine):
    """Chooses from the learner's releases, for one site of those that share the learner."""

    settings: ContextualSettings
    learner: ContextualLearner
    funding: Funding | None = None
    models_arms = True

    def __init__(self, settings: ContextualSettings, shared: Shared, site: int) -> None:
        self.settings, self.shared, self.learner, self.site = settings, shared, shared.learner, site
        self.inputs = inputs = settings.inputs
        setup, scaling = self.learner.setup, inputs.scaling
        self.policy, self.options = setup.record, dict(setup.options or {})
        self.width = FEATURES + inputs.layout.width
        uniform = float(setup.option("uniform", 0))
        self._scaling = scaling.max_norm, scaling.constant, uniform, not inputs.features
        self._everything = np.ones((1, 0), bool)
        self.caps = caps_of(settings, shared.shares)
        costs = settings.costs
        slows = self.learner.paces and not (costs and costs.high.all())
        self.limits = Limits(settings, throttled=costs is not None and not slows)
        self.set_arms(inputs.arms or [], np.ones(len(inputs.arms or []), bool))
        self.controls = [self.places[arm] for arm in settings.controls]
        # The fields of a ticket that its caller sees, and those that the books need.
        self.shown, self.booked = [ACTION, PROBABILITY], [ACTION, COVERED]
        if settings.holdout:
            seed = self.learner.seed + site
            (low, high), plays = settings.reward_range, setup.plays
            ends = min(low, low * plays), max(high, high * plays)
            self.holdout = Holdout(settings, ends, shared.shares.holdout, seed)
        if (terms := contextual_terms(settings, shared.shares)) and settings.costs:
            self.budget = Budget(terms)
            spending = Spending(settings, self.budget, shared.shares.spend)
            guess = settings.largest(guesses_for(settings.expected_cost, settings.costs))
            self.funding = Funding(self.budget, spending, settings.costs, self.limits, guess)
        # The decisions made, the learner's releases when money was last priced, and the most that
        # open decisions have lately asked to hold. All are public.
        self._paced = np.zeros(3, np.int64)
        self.repace()

    def repace(self) -> None:
        """Set the price of money afresh, from the public target and from releases."""
        if self.funding:
            self.funding.spending.horizon = self.limits.paced_horizon
        if self.funding and (learner := self.learner).paces:
            spending, budget = self.funding.spending, self.funding.budget
            target = spending.target(self._paced.item(0))
            if not learner.received:
                target *= self.funding.thrift
            if self.settings.reserve == "worst":
                left = budget.spendable - (spending.estimate().value or 0.0)
                target *= spending_factor(left, budget.terms.coins(self._paced.item(2)))
            with self.shared.lock:
                spending.plan(*learner.pace(self.site, target, spending.report(), self._available))
                self._paced[1:] = learner.received, self._paced[2] // 2

    def usage(self) -> Usage:
        """The funded decisions so far, and what releases say of their costs."""
        assert self.funding is not None
        return self.funding.usage()

    @property
    def capped(self) -> tuple[Arm, ...]:
        """The arms that have reached their caps."""
        return tuple(self.arms[place] for place in self.caps.closed) if self.caps else ()

    def set_arms(self, arms: list[Arm], active: np.ndarray) -> None:
        """Take on a list of arms, of which the `active` ones are not paused."""
        self.arms, self.active = arms, active
        self.places = {arm: place for place, arm in enumerate(arms)}
        self._names = np.frombuffer(json.dumps(arms).encode(), np.uint8)
        self._available = available = active.copy()
        available[self.caps.closed if self.caps else []] = False
        self._open = available[None].copy() if available.any() else None

    def set_active(self, place: int, active: bool) -> None:
        """Resume or pause an arm."""
        flags = self.active.copy()
        flags[place] = active
        self.set_arms(self.arms, flags)
        self.repace()

    def offered(self, allowed: Any, rows: int, decisions: int | None) -> np.ndarray:
        """The mask of actions that are allowed and not paused, with at least one in each row."""
        if allowed is None and not self.arms:
            if self._everything.shape[1] != rows:
                self._everything = np.ones((1, rows), bool)
            return self._everything
        if self.arms and self._open is None:
            raise InvalidInput("Every arm is paused. Resume one.")
        if allowed is None and self._open is not None:
            return self._open
        mask = allowed_mask(allowed, self.places or {row: row for row in range(rows)}, decisions)
        mask = mask & self._available if self.arms else mask
        for control in self.controls:  # under a budget, giving nothing is always a choice
            lasting = np.delete(mask, self.caps.places, axis=1) if self.caps else mask
            mask[:, control] |= self.budget is not None or ~lasting.any(axis=1)
        if not (able := mask.any(axis=1)).all():
            raise InvalidInput(
                f"allowed leaves no action{f' in row {able.argmin()}' if len(mask) > 1 else ''}. "
                "Allow at least one that is not paused, or start with control=."
            )
        return mask

    def choose(
        self, raw: np.ndarray, predicted: Any, mask: np.ndarray, first_id: int, chances: Any = None
    ) -> np.ndarray:
        """A ticket for each of `raw`, and into `chances` every probability. Changes nothing."""
        tickets, learner = np.empty((len(raw), self.width)), self.learner
        out = np.empty((1, mask.shape[1])) if chances is None else chances
        with self.shared.lock:
            bad = self._fill(
                (learner.seed, self.site, first_id), raw, predicted, mask, out, tickets
            )
        if bad >= 0:
            raise InvalidInput(
                f"The features{f' of decision {bad} in the batch' if len(raw) > 1 else ''} hold "
                "NaN or an infinity. Fill them in, or declare features= and pass None."
            )
        return tickets

    def _fill(
        self, draw: Any, raw: Any, predicted: Any, mask: Any, chances: Any, tickets: Any
    ) -> int:
        state = self.learner.arrays
        return decide_rows(state, draw, self._scaling, raw, predicted, mask, chances, tickets)

    def assign(
        self,
        tickets: np.ndarray,
        chances: Any,
        first_id: int,
        people: list[Any],
        covered: Any,
        again: ChooseAgain,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the control to the holdout and to those for whom there is no money.

        Gives the tickets, each with one more than its term or role in place of COVERED, and who is
        held out. Without a control, the tickets end where the money does.
        """
        count, holdout, budget = len(tickets), self.holdout, self.budget
        self._paced[0] = first_id - 1 + count
        held = holdout.holds(first_id, count, people) if holdout else np.zeros(count, bool)
        covered = np.array(self.checked_visits(covered)) if people else np.ones(count, bool)
        wanting, offered = covered & ~held, np.ones(count, bool)
        roles = np.where(
            wanting, budget.term if budget else 0, np.where(covered, HELD_OUT, UNCOVERED)
        )
        if self.funding and self.funding.budget.terms.worst_round:
            with self.shared.lock:  # the sites of a federation share a source of noise
                funded = self.funding.fund(wanted := int(wanting.sum()), self.learner.noise)
            money = self.funding.budget
            asked = money.meter.item(RESERVED) + (wanted - funded) * money.terms.worst_round
            self._paced[2] = max(self._paced.item(2), min(asked, 2**62))
            if funded < wanted or ((holdout or money.stopped) and self._stopped):
                offered = wanting.cumsum() - wanting < funded
                roles[wanting & ~offered] = UNFUNDED
            offered &= covered
        if self.caps:
            with self.shared.lock:
                closed = count_uses(
                    self.caps,
                    partial(self.holding, tickets),
                    offered & ~held,
                    again,
                    self.learner.noise,
                )
            if closed:
                self.set_arms(self.arms, self.active)
                self.repace()
        tickets[:, COVERED] = roles + 1
        if not self.controls:
            if count and not offered[0]:
                raise self.limits.refusal(self.budget)  # type: ignore[arg-type]
            return tickets[offered], held[offered]
        if budget and (unfunded := int((roles == UNFUNDED).sum())):
            self.limits.count_unfunded(unfunded, budget)
        self._give_control(tickets, held | ~offered, chances)
        tickets[~offered, PROBABILITY] = 1.0
        return tickets, held

    def fund_granted(self, ticket: np.ndarray, id: int) -> None:
        """What `assign` does for one covered person whose money is `granted`, with no holdout."""
        assert self.funding is not None
        self.funding.fund(1, self.learner.noise)
        budget, paced = self.funding.budget, self._paced
        ticket[0, COVERED], paced[0] = budget.term + 1, id
        paced[2] = max(paced.item(2), budget.meter.item(RESERVED))

    def holding(self, tickets: np.ndarray, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Whether each of some tickets gives each of some arms."""
        return np.equal(tickets[rows, ACTION, None], places)

    def _give_control(self, tickets: np.ndarray, rows: np.ndarray, chances: Any) -> None:
        """Put the control in some rows, and allow for the holdout's coin in every probability."""
        tickets[rows, ACTION] = self.controls[0]
        if self.holdout:
            given = tickets[:, ACTION].astype(np.int64)
            tickets[:, PROBABILITY] = self.with_control(chances, stop=False)[
                np.arange(len(given)), given
            ]

    @property
    def _stopped(self) -> bool:
        """Whether nobody can be given money just now."""
        return self.funding is not None and self.funding.refuses()

    def with_control(self, chances: np.ndarray, *, stop: bool = True) -> np.ndarray:
        """The policy's probabilities, once the holdout's coin and the `stop` are allowed for."""
        share = self.holdout.fraction if self.holdout else 0.0
        share = 1.0 if stop and self._stopped and self.controls else share
        mixed = chances * (1 - share)
        mixed[:, self.controls] += share
        return mixed
