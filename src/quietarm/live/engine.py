"""One campaign: a chooser with its learner, and any budget, holdout and caps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm._values import Arm, place_of
from quietarm.design.shares import arm_caps
from quietarm.errors import CampaignFinished, InvalidInput
from quietarm.live import old_stores
from quietarm.live.accounts import Accounts, accounts_clause, person_cap
from quietarm.live.chooser import Chooser
from quietarm.live.holdout import GroupTotals, Holdout
from quietarm.live.lift import Looks
from quietarm.live.metrics import MetricTotals
from quietarm.live.order import AnswerOrder
from quietarm.live.overrides import Overrides
from quietarm.live.stepper import Stepper
from quietarm.money.budget import Budget
from quietarm.money.calendar import Calendar
from quietarm.money.pacer import Pacer
from quietarm.money.reserves import ExpectedReserves, Reserves
from quietarm.money.spend import SpendEstimate
from quietarm.privacy.composition import Clause, arrival_clause, compose
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.settings import Privacy
from quietarm.settings.base import Settings
from quietarm.settings.dates import zone_named
from quietarm.store.tallies import Tallies


class Engine:
    """A tracker locks it, stores it, and hands it each closed decision once.

    Attributes:
        places: Each arm's position.
        active: Which arms are not paused.
        available: Those of them that have not reached their caps.
        offered: Those of them that the policy gives.
        decisions: How many there have been.
        compared: The reward's and each metric's totals in the campaign and its holdout.
    """

    def __init__(self, settings: Settings, chooser: Chooser) -> None:
        self.settings, self.chooser, self.learner = settings, chooser, chooser.learner
        ends = datetime.fromisoformat(str(settings.ends)) if settings.ends else None
        self.calendar = Calendar(settings.horizon, ends, zone_named(settings.timezone or "UTC"))
        self.timed = settings.ends is not None or settings.daily_budget is not None
        self.budget, (self.holdout, self.metrics) = self._new_budget(), self._new_totals()
        self.order, self.looks = AnswerOrder(), self.holdout and Looks(self.holdout)
        further = self.metrics.looks if self.metrics else {}
        self.compared = [self.looks, *further.values()] if self.looks else []
        self.guardrails = self.metrics.guardrails if self.metrics else None
        self.overrides = Overrides()
        self.caps = arm_caps(settings, chooser.shares, private=chooser.private_arms)
        self.finished, self._still_open, self.decisions = False, 0, 0
        self.places: dict[Arm, int] = {}
        self.active = np.ones(0, bool)
        self._stated: tuple[Guarantee, Guarantee] | None = None
        self._stepper: Stepper | None = None
        self.take_arms()
        self.replan()

    def _new_budget(self) -> Budget | None:
        settings, chooser = self.settings, self.chooser
        if chooser.terms is None:
            return None
        shares = self.calendar, 1 - (settings.holdout or 0.0), settings.daily_budget
        pacer = Pacer(*shares, throttles=not chooser.slows_spending)
        reserves = ExpectedReserves if settings.expects_costs else Reserves
        fitted = bool(chooser.private_arms and settings.costs and settings.costs.prices is None)
        holding = reserves(settings.overspend_chance, fitted=fitted)
        return Budget(chooser.terms, chooser.spend(pacer), pacer, holding)

    def _new_totals(self) -> tuple[Holdout | None, MetricTotals | None]:
        settings, chooser, share = self.settings, self.chooser, 1.0
        if not settings.holdout:
            return None, None
        if settings.per_person and isinstance(settings.privacy, Privacy):
            # Someone in the holdout may have had the learner's ε spent on them, in past rows.
            share -= self.learner.guarantee.epsilon / settings.privacy.epsilon
        ends, worst = chooser.whole_rewards, chooser.terms.worst_cost if chooser.terms else 0.0
        cap, metrics = person_cap(settings, "reward", ends[1] - ends[0], worst), None
        if settings.metrics:
            share /= 2
            metrics = MetricTotals(settings, (chooser.shares.metrics, share), worst)
        return Holdout(settings, ends, (chooser.shares.holdout, share), cap, chooser.seed), metrics

    @property
    def stepper(self) -> Stepper:
        """What runs the compiled steps. It is made again when the arrays behind it are replaced."""
        if self._stepper is None:
            self._stepper = Stepper(self)
        return self._stepper

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stepper": None}  # a copy of a view would be an array of its own

    def take_arms(self) -> None:
        """Follow the chooser's arms and terms, after they have changed. New arms are not paused."""
        paused, arms = set(self.paused), self.chooser.arms
        self.places = {arm: place for place, arm in enumerate(arms)}
        self.active = np.array([arm not in paused for arm in arms], bool)
        self.control = np.array([self.places[arm] for arm in self.settings.controls], np.int64)
        if self.caps:
            by_text = {str(arm): place for arm, place in self.places.items()}
            self.caps.places = np.array([by_text[arm] for arm in self.settings.arm_caps or ()])
        if self.budget and self.chooser.terms:
            self.budget.terms = self.chooser.terms
        self.overrides.take_arms(self.chooser.tickets, self.chooser.clipped_to())
        self._stated = self._stepper = None

    def _offer_arms(self) -> None:
        self.available = self.active.copy()
        self.available[self.caps.closed if self.caps else []] = False
        self.offered = self.chooser.offer(self.available, self.budget)
        self.usual_mask: np.ndarray | None = None

    def replan(self) -> None:
        """Have the policy plan afresh, as the money, dates, arms or releases have changed."""
        self._offer_arms()
        if self.budget:
            self.chooser.pace(self.budget, self.available, self.decisions)

    def change(self, change: Callable[[], object]) -> None:
        """Make one of the operator's changes, and let everything follow it."""
        change()
        if self.budget:
            self.budget.drop_grants()
        self._stated = None
        self.replan()

    @property
    def paused(self) -> tuple[Arm, ...]:
        """The arms that are paused."""
        return tuple(compress(self.places, ~self.active))

    @property
    def capped(self) -> tuple[Arm, ...]:
        """The arms that have reached their caps."""
        return tuple(self.chooser.arms[place] for place in self.caps.closed) if self.caps else ()

    def lasting(self, flags: np.ndarray) -> np.ndarray:
        """Flags for arms, without those whose private caps may close them at any moment."""
        if self.caps and self.chooser.private_arms:
            return np.delete(flags, self.caps.places, axis=-1)
        return flags

    def set_active(self, arm: Arm, active: bool) -> None:
        """Resume an arm, or pause it if that leaves something to give."""
        if not self.places:
            raise InvalidInput("This bandit has no arms=. Leave the row out of actions instead.")
        place, flags = place_of(arm, self.places), self.active.copy()
        flags[place] = active
        if not active and place in self.control:
            raise InvalidInput(f"Arm {shown(arm)} is the control, so it cannot be paused.")
        if not active and not self.lasting(fitting := self.chooser.fitting(flags)).any():
            left = "only arms whose caps may run out" if fitting.any() else "nothing to play"
            raise InvalidInput(
                f"Pausing arm {shown(arm)} would leave {left}. Resume another first."
            )
        self.change(lambda: setattr(self, "active", flags))

    @property
    def spends(self) -> bool:
        """Whether there is any money to report. A plain trial may have none."""
        return bool(
            self.budget
            and (self.budget.cap or self.budget.terms.worst_cost or not self.settings.is_fixed)
        )

    @property
    def halted(self) -> bool:
        """Whether a guardrail has everyone get what the holdout gets."""
        return bool(self.guardrails and self.guardrails.breached)

    @property
    def has_halted(self) -> bool:
        """Whether the campaign is halted, or ever was."""
        return self.guardrails is not None and self.guardrails.has_halted

    def end_halt(self) -> None:
        """Let the policy choose again, if a guardrail has halted the campaign."""
        if self.guardrails is None:
            raise InvalidInput("This campaign has no guardrails to halt it. Name an arm to resume.")
        self.check_running()
        if self.halted:
            self._stepper = None
            self.change(partial(self.guardrails.resume, self.decisions))

    def check_running(self) -> None:
        """Refuse, if the campaign is finished."""
        if self.finished:
            raise CampaignFinished("The campaign is finished. Start a new one to decide again.")

    def arrive(self, count: int, now: float) -> None:
        """Take a request for `count` decisions by the calendar, or refuse it after the end."""
        moved = self.calendar.arrive(count, now, self.decisions)
        if self.budget:
            self.budget.arrive(now)
        if moved:
            self.replan()

    def set_time(self, now: float) -> None:
        """Put the calendar and the day right, after the operator has corrected the time."""
        if self.timed:
            if self.budget:
                self.budget.pacer.set_time(now)
            self.change(lambda: self.calendar.set_time(now, self.decisions))

    def absorb_many(
        self,
        tickets: Sequence[bytes],
        outcomes: Sequence[bytes],
        ids: Sequence[int],
        closed: int,
        tallies: Tallies | None = None,
    ) -> None:
        """Settle closed decisions by their ids, add them to the sums, and release what is due."""
        if not tickets:
            return
        chooser, metrics, due = self.chooser, self.metrics, False
        table, values = chooser.tickets.unpack(
            tickets, metrics.without(outcomes) if metrics else outcomes
        )
        with chooser.lock:
            for looks in self.compared:
                if looks.waits_until and looks.waits_until < max(ids):
                    self._look(looks)
                    self.note_look(looks)
            counted = None
            if self.guardrails:
                counted = self.guardrails.without_halts(ids, chooser.tickets.roles(table), closed)
            if (rows := self.order.close(ids, closed, counted)) is not None:
                table, values = table[rows], values[rows]
                tallies = tallies and tallies.in_order(rows)
            self.overrides.count(table, values)
            if self.budget or self.holdout:
                stepper = self._stepper or self.stepper
                accounts = tallies and Accounts(self, tallies)
                rules = accounts.for_booking(stepper.booking) if accounts else stepper.booking
                due = stepper.book.call(rules, table, values)
                if accounts:
                    accounts.keep(rules, table)
            if metrics:
                further = metrics.values(outcomes)
                further[chooser.tickets.are_erased(tickets)] = 0
                further = further if rows is None else further[rows]
                roles, noise = chooser.tickets.roles(table), self.learner.noise
                due |= metrics.close(ids, roles, further, tallies, noise, self.order.overtaken)
            stale, looked = self._release_totals(len(ids)) if due else (False, ())
            if chooser.learn(table, values) or stale:
                self.replan()
            for looks in looked:
                self.note_look(looks)
        if self.finished:
            self._still_open -= len(table)
            if not self._still_open:
                self._flush()

    def _release_totals(self, closing: int) -> tuple[bool, Sequence[Looks]]:
        """Release the totals that are due. Says whether the spend was, and which others were."""
        spend = self.budget is not None and self.budget.spend.release_if_due(self.learner.noise)
        if spend:
            self._stepper = None
        for looks in (due := [looks for looks in self.compared if looks.due]):
            if self.order.overtaken > closing / 3:  # or else this call is most of what will come
                looks.waits_until = looks.waits_until or self.decisions
            else:
                self._look(looks)
        return spend, [looks for looks in due if not looks.waits_until]

    def _look(self, looks: Looks) -> None:
        looks.totals.release_if_due(self.learner.noise)
        looks.waits_until, self._stepper = 0, None

    def note_look(self, looks: Looks, *, final: bool = False) -> None:
        """Keep what the decisions behind a release cost, and halt if it shows harm."""
        spend = self.spend(closed=True) if self.spends and looks is self.looks else None
        looks.note(self.order.overtaken, spend, final=final)
        if self.guardrails and looks.totals.guarded and not self.finished:
            self.guardrails.watch(looks, self.decisions)
            self._stepper = None

    def spend(self, *, closed: bool = False) -> SpendEstimate:
        """What all decisions cost, by releases, or else the `closed` ones and any they overtook."""
        assert self.budget is not None
        value, low, high = self.budget.estimate(self.order.most, closed=closed)
        return value, low, high + closed * self.order.overtaken * self.budget.terms.worst_cost

    def finish(self, still_open: int) -> None:
        """Release what is waiting now, and once more when the open decisions have all closed."""
        if not self.finished:
            self.finished, self._still_open = True, still_open
            self._flush()

    def _flush(self) -> None:
        with self.chooser.lock:
            self.learner.flush()
            for looks in self.compared:
                looks.totals.flush(self.learner.noise)
            if self.budget:
                self.budget.spend.release(self.learner.noise)
            for looks in self.compared:
                self.note_look(looks, final=True)
        self._stepper = None

    def books(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> tuple[int, int]:
        """The money units that some decisions hold, and those that they will cost."""
        if self.budget is None or not tickets:
            return 0, 0
        outcomes = self.metrics.without(outcomes) if self.metrics else outcomes
        return self.stepper.books(*self.chooser.tickets.unpack(tickets, outcomes))

    def default(self, ticket: bytes) -> bytes:
        """The outcome of a decision that got no answer."""
        return self.chooser.tickets.default(ticket) + (
            self.metrics.nothing if self.metrics else b""
        )

    def blank(self, ticket: bytes) -> bytes:
        """What is kept of an erased decision while it is open."""
        return self.chooser.tickets.blank(ticket)

    def erased(self, ticket: bytes, outcome: bytes) -> bytes:
        """What is kept of its answer until the deadline."""
        if not (metrics := self.metrics):
            return self.chooser.tickets.erased(ticket, outcome)
        kept = self.chooser.tickets.erased(ticket, *metrics.without([outcome]))
        return kept and kept + metrics.nothing

    @property
    def guarantee(self) -> Guarantee:
        """What is promised now. It is composed again whenever one of its parts changes."""
        learning, settings = self.learner.guarantee, self.settings
        if self._stated is None or self._stated[0] is not learning:
            record = compose(settings.privacy, learning, self.chooser.clauses(self._clauses()))
            if settings.budget:
                chance = settings.overspend_chance if settings.reserve == "expected" else 0.0
                record = replace(record, reserve=settings.reserve, overspend_chance=chance)
            self._stated = learning, record
        return self._stated[1]

    def _totals(self) -> list[GroupTotals]:
        return [looks.totals for looks in self.compared]

    def _clauses(self) -> list[Clause]:
        arrival = arrival_clause(self.settings.privacy, deadline=self.settings.deadline is not None)
        return [
            Clause(leaks=self.chooser.policy.leaks),
            *(part.clause() for part in (self.budget, *self._totals()) if part),
            arrival,
            accounts_clause(self.settings),
            *(part.clause() for part in (self.budget and self.budget.spend, self.caps) if part),
        ]

    @property
    def releases_made(self) -> int:
        """How many releases there have been."""
        return self.learner.releases_made

    def warnings(self) -> list[str]:
        """What the operator should know, from public facts and releases."""
        changes = [
            f"Rewards changed after about {count:,} decisions, so the arms were explored again."
            for count in self.chooser.changes[-1:]
        ]
        caps = [warning] if self.caps and (warning := self.caps.warning()) else []
        money = self.budget.warnings() if self.budget else []
        guards = self.guardrails.warnings() if self.guardrails and not self.finished else []
        return [*guards, *money, *changes, *caps, *self.chooser.warnings()]

    def _parts(self) -> list[Any]:
        parts = self.calendar, self.budget, *self._totals(), self.caps, self.order, *self.compared
        return [part for part in (*parts, self.guardrails, self.overrides) if part]

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        own = np.array([self.finished, self._still_open, self.decisions])
        state = {"engine": own, "active": self.active}
        for part in self._parts():
            state |= part.state()
        return state | self.chooser.state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on a stored state. An array that an older release did not store starts afresh."""
        if self.chooser.reshape(state):
            self.take_arms()
        state = old_stores.upgraded(state, self) if "engine" not in state else state
        state = self.state() | state
        money = self.budget and (self.budget.amount, self.budget.booked[1])
        for part in (*self._parts(), self.chooser):
            part.restore(state)
        if self.budget and money != (self.budget.amount, self.budget.booked[1]):
            self._stated = None
        finished, self._still_open, self.decisions = state["engine"].tolist()
        self.finished, self.active, self._stepper = bool(finished), state["active"], None
        self._offer_arms()
