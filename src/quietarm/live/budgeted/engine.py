"""The budgeted job's live driver: its design, its state, and changes to the arms."""

import json
import math
import secrets
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm._random import new_stream
from quietarm.algorithms.budgeted.calibration import Exposure, Split
from quietarm.algorithms.budgeted.learner import widened
from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.algorithms.budgeted.warm_start import past_rows_clause, past_rows_mechanism
from quietarm.constraints import Arm, Constraint, constraint_from
from quietarm.constraints.structure import ARM
from quietarm.design.budgeted import AnyArmLearner, Design, design_campaign, planner_for
from quietarm.design.shares import Shares, holdout_share
from quietarm.errors import HorizonReached, InvalidInput
from quietarm.live.budgeted.choosing import Chooser, PlanChooser
from quietarm.live.budgeted.tickets import Tickets, outcome_table
from quietarm.live.budgeted.views import interval_of, spend_bound
from quietarm.live.engine import HELD_OUT, UNFUNDED, Engine
from quietarm.live.holdout import CAMPAIGN, HELD, Holdout
from quietarm.live.limits import Limits
from quietarm.live.results import Interval
from quietarm.money.budget import Budget
from quietarm.money.outlook import Usage
from quietarm.money.rounds import close_rounds
from quietarm.money.units import total_units
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import LocalPrivacy, Privacy
from quietarm.releases.arms import COST, REWARD
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.settings.costs import Costs
from quietarm.settings.limits import guesses_for

_ELIGIBILITY = Clause(not_covered=("each person's eligible arms (allowed=), which are public",))


class BudgetedEngine(Engine):
    """One campaign's sums, releases and money. The tracker locks and stores it."""

    settings: BudgetedSettings
    learner: AnyArmLearner
    budget: Budget

    def __init__(self, settings: BudgetedSettings, noise: Noise, seed: int | None = None) -> None:
        shares, self.in_campaign = Shares(holdout_share(settings)), 1 - (settings.holdout or 0.0)
        design = design_campaign(
            settings.constraint,
            *settings.ranges,
            budget=settings.budget,
            horizon=settings.horizon and math.ceil(settings.horizon * self.in_campaign),
            privacy=shares.rest(settings.privacy),
            stop=settings.stop,
            policy=policy_named(settings.policy),
            options=settings.options,
            tied=bool(settings.costs and settings.costs.prices is not None),
        )
        self.settings, self.policy, self.options = settings, design.policy, design.options
        self.stream = new_stream() if seed is None else new_stream(seed)
        self.budget = Budget(design.terms)
        self.learner = design.learner(
            noise, settings.half_life and settings.half_life * self.in_campaign
        )
        self.planner = planner_for(design, self.learner)
        self.active = np.ones(len(design.constraint.arms), np.bool_)
        self.closed_pulls = np.zeros(len(self.active), np.int64)  # in the present term
        prices = settings.costs.prices if settings.costs else None
        self._prices = None if prices is None else prices.tolist()  # in the order of joining
        slows = design.policy.paces and not design.high[COST].all()
        self.limits = Limits(settings, throttled=not slows)
        self._capped = np.zeros(1, np.int64)  # how many arms were at their caps when last planned
        self._adopt(design, list(design.constraint.arms), warm=False)
        if settings.holdout:
            seed = secrets.randbits(62) if seed is None else seed
            self.holdout = Holdout(settings, self._whole_rewards(design), shares.holdout, seed)
        self.restart_policy()

    def _adopt(self, design: Design, joined: list[Arm], *, warm: bool) -> None:
        """Derive all that follows from a design, and write the record from which it is rebuilt."""
        self.design, self.joined, self.warm, self._stated = design, joined, warm, None
        self.budget.terms, constraint = design.terms, design.constraint
        self.learner.calibrate(design.calibration, design.low, design.high)
        self.places = {arm: place for place, arm in enumerate(constraint.arms)}
        by_arm = dict(zip(joined, self._prices or (), strict=False))
        prices = None if self._prices is None else np.array([by_arm[arm] for arm in self.places])
        self.costs = Costs(constraint.arms, design.low[COST], design.high[COST], prices)
        self.control = np.array([self.places[arm] for arm in self.settings.controls], np.int64)
        self.tickets = Tickets(joined, self.costs, noted=self.settings.log)
        parts = design, self.tickets, self.learner, self.budget
        self.chooser = PlanChooser(self.planner, *parts) if self.planner else Chooser(*parts)
        self._guesses = guesses_for(self.settings.expected_cost, self.costs)
        if self.planner and self.settings.expected_cost is not None:
            self.planner.guesses = self._guesses
        caps = self.settings.arm_caps or {}
        self._caps = np.array([caps.get(str(arm), 2**62) for arm in constraint.arms])
        record = {
            "constraint": constraint.describe(),
            "ends": [design.low.tolist(), design.high.tolist()],
            "exposure": design.exposure and asdict(design.exposure),
            "split": design.split and asdict(design.split),
            "joined": joined,
            "warm": warm,
        } | ({} if self._prices is None else {"prices": self._prices})
        self._record = np.frombuffer(json.dumps(record).encode(), np.uint8)
        self._campaign = design.campaign()

    def _whole_rewards(self, design: Design) -> tuple[float, float]:
        """The least and the most that one decision, or the control, can earn."""
        low, high, constraint = design.low[REWARD], design.high[REWARD], design.constraint
        control = [constraint.arms.index(arm) for arm in self.settings.controls]
        least, most = low.min(), high.max()
        if constraint.max_size > 1:
            least = -constraint.largest_total(np.maximum(-low, 0))
            most = constraint.largest_total(np.maximum(high, 0))
        return float(min(least, low[control].sum())), float(max(most, high[control].sum()))

    def _clauses(self) -> list[Clause]:
        privacy = self.design.privacy
        past = [past_rows_clause(privacy)] if self.warm and isinstance(privacy, Privacy) else []
        return [*super()._clauses(), _ELIGIBILITY, *past]

    @property
    def changes(self) -> tuple[int, ...]:
        """About how many decisions had closed when each clear change was noticed."""
        return tuple(round(closed / self.in_campaign) for closed in self.learner.changes)

    def restart_policy(self) -> None:
        """Show the policy the present campaign, and drop what it has cached or planned."""
        full = self.learner.pulls >= self._caps
        self._capped[0], available = full.sum(), self.active & ~full
        offered, horizon = available.copy(), self.limits.paced_horizon or 0
        if len(self.control) and not horizon:
            # With no end to the people, a free arm has the best ratio and would get them all.
            offered[self.control] = False
            if not self._playable(offered).any():
                offered = available
        self.campaign = self._campaign._replace(
            active=offered,
            budget=self.budget.spendable,
            horizon=math.ceil(horizon * self.in_campaign),
        )
        self.playable = self._playable(offered)
        self.chooser.restart(self.campaign)
        if self.planner:
            self.planner.expire()

    repace = restart_policy

    def _playable(self, flags: np.ndarray) -> np.ndarray:
        """Those of these arms that fit in some set."""
        fits = np.zeros(len(flags), np.bool_)
        fits[self.chooser.structure.members[ARM]] = True
        return flags & fits

    @property
    def capped(self) -> tuple[Arm, ...]:
        """The arms that have reached their caps."""
        return tuple(compress(self.places, self.learner.pulls >= self._caps))

    def usage(self) -> Usage:
        """Each arm's pulls and what releases say of its cost, in the order in which arms joined."""
        measured, (low, high) = self.learner.measured(), (self.costs.low, self.costs.high)
        mean = low + (high - low) * measured.means[COST]
        deviation = np.where(
            measured.counts, (high - low) * measured.variances[COST] ** 0.5, np.inf
        )
        counts = self.learner.pulls, self.closed_pulls, self.budget.terms.largest_costs
        columns = (*counts, low, high, self._guesses, np.nan_to_num(mean), deviation)
        order, size = self.tickets.places, self.design.constraint.max_size
        return Usage._make([*(each[order] for each in columns), size])

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        own = {"closed_pulls": self.closed_pulls} | (self.planner.state() if self.planner else {})
        own |= {"capped": self._capped}
        return {"design": self._record, **super().state(), **own}

    def _reshape(self, state: dict[str, np.ndarray]) -> None:
        """A stored split of ε holds, whatever this version would choose."""
        if np.array_equal(state["design"], self._record):
            return
        record: dict[str, Any] = json.loads(state["design"].tobytes())
        design = replace(
            self.design,
            exposure=record["exposure"] and Exposure(**record["exposure"]),
            split=record["split"] and Split(**record["split"]),
        )
        constraint = design.constraint
        if record["constraint"] != constraint.describe():
            constraint = constraint_from(record["constraint"])
        self._prices = record.get("prices")
        self._make_room([], len(constraint.arms))
        design = design.extended(constraint, *np.array(record["ends"]))
        self._adopt(design, record["joined"], warm=record["warm"])

    def _take(self, state: dict[str, np.ndarray]) -> None:
        super()._take(state)
        self.stream, self.closed_pulls = new_stream(), state["closed_pulls"]
        self.restart_policy()
        self._capped = state["capped"]
        if self.planner:
            self.planner.restore(state)

    def _make_room(self, kept: Sequence[int], count: int) -> None:
        """Have `count` arms, of which the first of the present ones move to the places `kept`."""
        self.learner.add_arms(kept, count)
        self.active = widened(self.active, kept, count, fill=True)
        self.closed_pulls = widened(self.closed_pulls, kept, count)

    def set_active(self, place: int, active: bool) -> None:
        """Resume an arm, or pause it if that leaves something to play."""
        flags = self.active.copy()
        flags[place] = active
        if not self._playable(flags).any():
            raise InvalidInput(
                f"Pausing arm {shown(self.design.constraint.arms[place])} would leave nothing to "
                "play. Resume another first."
            )
        self.active = flags
        self.restart_policy()

    def top_up(self, amount: float) -> None:
        """Add money."""
        if self.budget.top_up(amount):
            self.closed_pulls[:] = 0

    def warm_start(self, places: np.ndarray, values: np.ndarray) -> None:
        """Release past rows."""
        privacy = self.design.privacy
        scale = past_rows_mechanism(privacy).scale if isinstance(privacy, Privacy) else 0.0
        self.learner.warm_start(places, values, scale)
        self._adopt(self.design, self.joined, warm=True)
        self.restart_policy()

    def extend(self, constraint: Constraint, ends: np.ndarray, costs: Costs) -> None:
        """Move to a constraint with more arms, whose ranges `ends` are shaped (2, 2, new)."""
        new = list(costs.arms)
        places = {arm: place for place, arm in enumerate(constraint.arms)}
        kept = [places[arm] for arm in self.design.constraint.arms]
        all_ends = np.empty((2, 2, len(places)))
        all_ends[..., kept] = self.design.low, self.design.high
        all_ends[..., [places[arm] for arm in new]] = ends
        design = self.design.extended(constraint, *all_ends)
        if self.holdout and self._whole_rewards(design) != self.holdout.ends:
            raise InvalidInput(
                "With these arms a decision could earn outside the range that the holdout's "
                "totals were made for. Keep the ranges and the size of a set, or start anew."
            )
        self.budget.widen(design.terms)
        if self._prices is not None and costs.prices is not None:
            self._prices = self._prices + costs.prices.tolist()
        self._make_room(kept, len(places))
        self._adopt(design, self.joined + new, warm=self.warm)
        self.limits.look_again()
        self.restart_policy()

    def admit(self, wanted: int) -> int:
        """How many of the next `wanted` rounds may be played, whatever is chosen for them.

        All of them must then be played. With 0, `limits.refusal` says why.
        """
        if self.settings.arm_caps:
            wanted = min(wanted, self.within_caps())
        budget, noise = self.budget, self.learner.noise
        if self.limits.gated:
            return self.limits.admit(wanted, budget, noise, self.usage, self._spend_bound)
        return budget.admit_next(wanted, noise, self._spend_bound)

    def within_caps(self) -> int:
        """How many rounds can pass before an arm might reach its cap."""
        left = self._caps - self.learner.pulls
        if (full := left <= 0).sum() != self._capped[0]:
            self.restart_policy()
        if not self.playable.any():
            raise HorizonReached("Every arm has reached its cap, or is paused.")
        return int(left[~full].min())

    def refuses(self) -> bool:
        """Whether the next decision is sure to get no money."""
        return self.limits.refuses(self.budget, self.usage, self._spend_bound)

    def _spend_bound(self) -> float:
        return spend_bound(self.campaign, self.learner.measured(), self.closed_pulls)

    def spend(self) -> Interval:
        """What the decisions so far cost or will cost, from releases."""
        measured, pulls, most = self.learner.measured(), self.learner.pulls, self.budget.amount
        costs = [interval_of(self.campaign, measured, COST, arm) for arm in range(len(self.active))]
        if self.settings.expected_cost is not None:
            guessed = zip(costs, self._guesses.tolist(), strict=True)
            costs = [x._replace(value=guess) if x.value is None else x for x, guess in guessed]
        low, guess, high = pulls * np.array([(x.low, x.guess(), x.high) for x in costs]).T
        total, below, above = guess.sum(), np.linalg.norm(guess - low), np.linalg.norm(high - guess)
        value, *ends = np.clip([total, total - below, total + above], 0, most).tolist()
        return Interval(value, *ends)

    def arm_means(self) -> list[tuple[int | None, Interval]]:
        """For each arm, how often the policy chose it, and its mean reward."""
        measured = self.learner.measured()
        return [
            (pulls, interval_of(self.campaign, measured, REWARD, arm))
            for arm, pulls in enumerate(self.learner.pulls.tolist())
        ]

    def arms_of(self, ticket: bytes) -> tuple[Arm, ...]:
        """The names of a decision's arms."""
        return self.tickets.read(ticket).arms

    def default(self, ticket: bytes) -> bytes:
        """The declared reward and cost, each moved into its arm's range."""
        arms = self.tickets.read(ticket).table[0, 1:]
        low, high = self.design.low[REWARD, arms], self.design.high[REWARD, arms]
        rewards = np.clip(self.settings.default_reward, low, high)
        costs = self.costs.of_many(arms, rewards, self.settings.default_cost)
        return np.array([rewards, costs]).tobytes()

    def books(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> tuple[int, int]:
        """The units that these decisions reserve and will cost."""
        places, terms = self.tickets.table(tickets)[:, 1:], self.budget.terms
        costs = outcome_table(outcomes, places)[:, COST].ravel()
        return terms.largest_costs[places[places >= 0]].sum(), total_units(costs, terms.per_coin)

    def absorb(self, ticket: bytes, outcome: bytes) -> None:
        """Settle a decision's money, add it to the sums, and make the releases that fall due."""
        values = np.ndarray((1, 2, len(outcome) // 16), np.float64, bytearray(outcome))
        self._absorb(self.tickets.read(ticket).table, values)

    def absorb_many(self, tickets: Sequence[bytes], outcomes: Sequence[bytes]) -> None:
        """The same for one or more decisions, in order."""
        if len(tickets) == 1:
            self.absorb(tickets[0], outcomes[0])
        elif tickets:
            table = self.tickets.table(tickets)
            self._absorb(table, outcome_table(outcomes, table[:, 1:]))

    def _absorb(self, table: np.ndarray, outcomes: np.ndarray) -> None:
        budget, terms = self.budget, self.budget.terms
        money = budget.meter, budget.retired, budget.term, terms.largest_costs, terms.per_coin
        funded = close_rounds(*money, self.closed_pulls, table, outcomes)
        self.learner.absorb_many(table, outcomes)
        if funded < len(table) and not len(self.control):  # free visits, which the policy chose for
            places = table[table[:, 0] < 0, 1:]
            self.learner.skip(places[places >= 0])
        if self.holdout:
            self._add_to_totals(self.holdout, table[:, 0], table[:, 1:], outcomes[:, REWARD])
        if self.finished:
            self._count_closed(len(table))

    def _add_to_totals(
        self, holdout: Holdout, roles: np.ndarray, places: np.ndarray, rewards: np.ndarray
    ) -> None:
        if not isinstance(self.settings.privacy, LocalPrivacy):  # whose noise must average out
            low, high = self.design.low[REWARD, places], self.design.high[REWARD, places]
            rewards = rewards.clip(low, high) * (places >= 0)
        totals = rewards.sum(axis=1)
        holdout.add(CAMPAIGN, totals[(roles >= 0) | (roles == UNFUNDED)])
        holdout.add(HELD, totals[roles == HELD_OUT])
        holdout.release_if_due(self.learner.noise)
