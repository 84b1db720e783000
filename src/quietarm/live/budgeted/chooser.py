"""How a budgeted campaign chooses and learns: its design, its learner, and changes to its arms."""

import json
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from quietarm._random import new_stream
from quietarm.algorithms.budgeted.calibration import Exposure, Split
from quietarm.algorithms.budgeted.learner import widened
from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.algorithms.budgeted.warm_start import past_rows_clause, past_rows_mechanism
from quietarm.constraints import Arm, Constraint, constraint_from
from quietarm.design.budgeted import AnyArmLearner, Design, design_campaign
from quietarm.design.shares import Shares, holdout_share, with_trial_shares
from quietarm.errors import InvalidInput
from quietarm.live.budgeted import views
from quietarm.live.budgeted.draws import Draws, PlanArrays
from quietarm.live.budgeted.tickets import BudgetedTickets, with_note
from quietarm.live.chooser import ArmFindings, Chooser
from quietarm.live.order import AnswerOrder
from quietarm.live.results import Interval
from quietarm.live.tickets import DecisionRequest
from quietarm.money.arm_spend import ArmSpend, DeclaredCosts
from quietarm.money.budget import Budget
from quietarm.money.funds import UNLEARNT
from quietarm.money.pacer import Pacer
from quietarm.money.terms import BudgetTerms
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import LocalPrivacy, Privacy
from quietarm.releases.arms import COST, REWARD
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.settings.costs import Costs
from quietarm.settings.ladders import checked_ladders, ladder_places
from quietarm.settings.limits import guesses_for

_ELIGIBILITY = Clause(not_covered=("each person's eligible arms (allowed=), which are public",))


class BudgetedChooser(Chooser):
    """Chooses from releases alone, so the arms that people get are public."""

    private_arms, ends_at_horizon = False, True
    learner: AnyArmLearner
    tickets: BudgetedTickets
    constraint: Constraint
    costs: Costs
    terms: BudgetTerms

    def __init__(self, settings: BudgetedSettings, noise: Noise, lone_skew: float) -> None:
        self._settings, self._in_campaign = settings, 1 - (settings.holdout or 0.0)
        self.shares = with_trial_shares(Shares(holdout_share(settings)), settings)
        prices = settings.costs.prices if settings.costs else None
        self._worst_reward = float(settings.reward_ends.max())
        design = design_campaign(
            settings.constraint,
            *self._as_learnt(settings.ranges),
            budget=settings.budget,
            horizon=settings.horizon and math.ceil(settings.horizon * self._in_campaign),
            privacy=self.shares.rest(settings.privacy),
            stop=settings.stop,
            policy=policy_named(settings.policy),
            options=settings.options,
            tied=prices is not None,
            cost_cap=settings.cost_cap,
            beside=None
            if settings.per_person
            else self.shares.parts(getattr(settings.privacy, "epsilon", 0.0)),
            ladders=settings.ladders,
        )
        self.policy, self.options = design.policy, design.options
        self.slows_spending = design.policy.paces and not design.high[COST].all()
        self.seed = secrets.randbits(62) if settings.seed is None else settings.seed
        self.stream = new_stream() if settings.seed is None else new_stream(settings.seed)
        half_life = settings.half_life and settings.half_life * self._in_campaign
        self.learner = design.learner(noise, half_life)
        self._planner = self.learner.planner(design.policy, design.options)
        if self._planner:
            self._planner.least_price, self._planner.lone_skew = settings.least_price, lone_skew
        elif settings.least_price and self.policy.name != "fixed":  # which only reports a profit
            raise InvalidInput('value_per_reward needs policy="auto". Leave one of them out.')
        self._spend = ArmSpend(self.learner)
        self.restricted = np.zeros(1, bool)  # whether anyone was not allowed every arm
        self._prices = None if prices is None else prices.tolist()  # in the order of joining
        self._overlap = False  # whether the people of a warm start may come again
        self._adopt(design, list(design.constraint.arms), warm=False)

    def _turned(self, rewards: Any) -> Any:
        """Where less is better, what is learnt is how far a reward stays below the worst."""
        return self._worst_reward - rewards if self._settings.minimize else rewards

    def _reward_ends(self, design: Design) -> np.ndarray:
        """Each arm's least and largest reward, in the user's own sign."""
        return np.sort(self._turned(np.array([design.low[REWARD], design.high[REWARD]])), axis=0)

    def _as_learnt(self, ends: np.ndarray) -> np.ndarray:
        """The low and high ends of rewards and costs, shaped (2, 2, arms), for a design."""
        return np.stack([np.sort(self._turned(ends[:, REWARD]), axis=0), ends[:, COST]], axis=1)

    def _adopt(self, design: Design, joined: list[Arm], *, warm: bool) -> None:
        """Derive all that follows from a design, and write the record from which it is rebuilt."""
        self.design, self._joined, self.warm, settings = design, joined, warm, self._settings
        self.constraint = constraint = design.constraint
        self.arms, self.terms = list(constraint.arms), design.terms
        self.learner.calibrate(design.calibration, design.low, design.high)
        by_arm = dict(zip(joined, self._prices or (), strict=False))
        prices = None if self._prices is None else np.array([by_arm[arm] for arm in self.arms])
        self.costs = costs = Costs(constraint.arms, design.low[COST], design.high[COST], prices)
        self.reward_ends = self._reward_ends(design)
        self._control = [self.arms.index(arm) for arm in settings.controls]
        self.whole_rewards = self._whole_rewards(design)
        slots = max(constraint.max_size, len(self._control))
        self.tickets = BudgetedTickets(settings, joined, costs, self.reward_ends, slots)
        guesses, guessed = (
            guesses_for(settings.expected_cost, costs),
            settings.expected_cost is not None,
        )
        self._spend.costs = DeclaredCosts(
            costs.low, costs.high, guesses, guessed, self.tickets.order, constraint.max_size
        )
        # Each is in the order in which what is learnt never falls.
        turned = [each[::-1] if settings.minimize else each for each in design.ladders]
        self.ladders = ladder_places(turned, self.arms)
        if self._planner:
            self._planner.ladders = self.ladders
        if self._planner and guessed:
            self._planner.guesses = guesses
        self.draws = Draws(
            design,
            self.learner,
            self._planner,
            self._in_campaign,
            settings.controls,
            logged=settings.log,
        )
        self._campaign, self.may_fail = design.campaign(), self.draws.has_oracle
        record = {
            "constraint": constraint.describe(),
            "ends": [design.low.tolist(), design.high.tolist()],
            "exposure": design.exposure and asdict(design.exposure),
            "split": design.split and asdict(design.split),
            "joined": joined,
            "warm": warm,
        } | ({} if self._prices is None else {"prices": self._prices})
        record |= {"overlap": True} if self._overlap else {}
        record |= {"ladders": design.ladders} if design.ladders else {}
        self._record = np.frombuffer(json.dumps(record).encode(), np.uint8)

    def _whole_rewards(self, design: Design) -> tuple[float, float]:
        """The least and the most that one decision, or the control, can earn."""
        (low, high), constraint = self._reward_ends(design), design.constraint
        control = [constraint.arms.index(arm) for arm in self._settings.controls]
        least, most = low.min(), high.max()
        if constraint.max_size > 1:
            least = -constraint.largest_total(np.maximum(-low, 0))
            most = constraint.largest_total(np.maximum(high, 0))
        return float(min(least, low[control].sum())), float(max(most, high[control].sum()))

    def spend(self, pacer: Pacer) -> ArmSpend:
        return self._spend

    def clipped_to(self) -> np.ndarray:
        """A device's noise takes rewards out of their range, and must be left in them."""
        local = isinstance(self._settings.privacy, LocalPrivacy)
        return np.array([[-np.inf], [np.inf]]) if local else self.reward_ends

    def cost_table(self) -> np.ndarray:
        """Its outcomes hold what is due, so no price is needed."""
        return replace(self.costs, prices=None).table()

    def set_stream(self, stream: np.ndarray) -> None:
        """Explore with these random numbers from now on, as simulations and audits do."""
        self.stream = stream
        self.draws.restart(self.draws.campaign, stream)

    def begin_call(self, stored: bool) -> None:
        """Another handle's write makes this one drop its policy's cache. If that happened only
        then, a choice could show whether someone had answered. So with a store every call does."""
        if stored:
            self.draws.drop_cache()

    def arrays(self) -> PlanArrays:
        """The present plan."""
        return self.draws.arrays()

    def prepare(self, id: int, allowed: np.ndarray) -> None:
        """Make a new plan, or a choice for this person alone."""
        self.draws.prepare(id, allowed)
        if len(allowed) and not allowed[self.draws.campaign.active].all():
            self.restricted[0] = True

    def with_notes(
        self,
        tickets: list[bytes],
        first_id: int,
        request: DecisionRequest,
        mask: np.ndarray,
        now: float,
    ) -> list[bytes]:
        """New tickets with their time, and the chance of each arm, counting the holdout's coin."""
        noted, policy = [], self.draws.chances
        for id, ticket in enumerate(tickets, first_id):
            chances = np.ones(len(self.arms))  # where the control was certain
            if id in policy:
                chances = self._in_campaign * policy.pop(id)
                chances[self._control] += 1 - self._in_campaign
            noted.append(with_note(ticket, now, chances.take(self.tickets.places(ticket))))
        return noted

    def offer(self, available: np.ndarray, budget: Budget | None) -> np.ndarray:
        """Show the policy the campaign as it now is."""
        assert budget is not None
        offered, people = available.copy(), budget.pacer.people
        if self._control and not (people or self._settings.least_price or self.policy.by_arm):
            # With no end to the people, a free arm has the best ratio and would get them all.
            offered[self._control] = False
        offered = self.fitting(offered if self.fitting(offered).any() else available)
        facts: dict[str, Any] = {
            "active": offered,
            "budget": budget.spendable,
            "horizon": math.ceil(people),
        }
        self.draws.restart(self._campaign._replace(**facts), self.stream)
        self._spend.offered = offered
        return offered

    def pace(self, budget: Budget, available: np.ndarray, decisions: int) -> None:
        """End the plan. The next one spreads the money that `offer` showed."""
        if self._planner:
            self._planner.expire()

    def learn(self, table: np.ndarray, outcomes: np.ndarray) -> bool:
        """Add closed decisions to the sums. A release ends the plan by itself."""
        values = outcomes.reshape(len(table), 2, -1)
        if self._settings.minimize:
            values[:, REWARD] = self._turned(values[:, REWARD])
        if self._settings.per_person and (unlearnt := table[:, 0] >= UNLEARNT).any():
            self.learner.skip((places := table[unlearnt, 1:])[places >= 0])
            table, values = table[~unlearnt], values[~unlearnt]
        self.learner.absorb_many(table, values)
        if not self.terms.worst_round and not self._control:  # free visits, which it chose for
            places = table[table[:, 0] < 0, 1:]
            self.learner.skip(places[places >= 0])
        return False

    def _past_privacy(self) -> Any:
        """People who come back meet the stop too, so their past rows get only the learner's ε."""
        privacy = self.design.privacy
        if self._settings.per_person and isinstance(privacy, Privacy):
            return replace(privacy, epsilon=self.design.calibration.guarantee.epsilon)
        return privacy

    def warm_start(self, places: np.ndarray, values: np.ndarray, *, overlap: bool) -> None:
        """Release past rows."""
        privacy, self._overlap = self._past_privacy(), overlap
        scale = past_rows_mechanism(privacy).scale if isinstance(privacy, Privacy) else 0.0
        self.learner.warm_start(
            places, np.array([self._turned(values[REWARD]), values[COST]]), scale
        )
        self._adopt(self.design, self._joined, warm=True)

    def extend(
        self, constraint: Constraint, ends: np.ndarray, costs: Costs, budget: Budget, ladders: Any
    ) -> None:
        """Move to a constraint with more arms, whose ranges `ends` are shaped (2, 2, new)."""
        new, places = list(costs.arms), {arm: place for place, arm in enumerate(constraint.arms)}
        if self._settings.minimize and ends[1, REWARD].max() > self._worst_reward:
            raise InvalidInput(
                f"reward_range reaches {ends[1, REWARD].max():g}, but this campaign minimises "
                f"rewards of at most {self._worst_reward:g}. Keep to that, or start anew."
            )
        kept, all_ends = [places[arm] for arm in self.arms], np.empty((2, 2, len(places)))
        all_ends[..., kept] = self.design.low, self.design.high
        all_ends[..., [places[arm] for arm in new]] = self._as_learnt(ends)
        design = self.design.extended(constraint, *all_ends)
        if ladders is not None:
            design = replace(design, ladders=checked_ladders(ladders, constraint.arms))
        self._settings.check_daily_budget(design.terms.worst_cost, "with these arms ")
        if self._settings.holdout and self._whole_rewards(design) != self.whole_rewards:
            raise InvalidInput(
                "With these arms a decision could earn outside the range that the holdout's "
                "totals were made for. Keep the ranges and the size of a set, or start anew."
            )
        budget.widen(design.terms)
        if self._prices is not None and costs.prices is not None:
            self._prices = self._prices + costs.prices.tolist()
        self._make_room(kept, len(places))
        self._adopt(design, self._joined + new, warm=self.warm)

    def _make_room(self, kept: Sequence[int], count: int) -> None:
        """Have `count` arms, of which the first of the present ones move to the places `kept`."""
        self.learner.add_arms(kept, count)
        self._spend.closed_pulls = widened(self._spend.closed_pulls, kept, count)

    def clauses(self, shared: list[Clause]) -> list[Clause]:
        privacy, shared = self._past_privacy(), [*shared, Clause(exact=self.design.exact)]
        if self.warm and isinstance(privacy, Privacy):
            return [*shared, _ELIGIBILITY, past_rows_clause(privacy, overlap=self._overlap)]
        return [*shared, _ELIGIBILITY]

    @property
    def changes(self) -> tuple[int, ...]:
        return tuple(round(closed / self._in_campaign) for closed in self.learner.changes)

    def in_units(self, row: int, found: np.ndarray) -> list[Interval]:
        """Each arm's REWARD or COST as the user has it, from learnt values shaped (3, arms)."""
        return [Interval.of(*each) for each in (self._turned(found) if row == REWARD else found).T]

    def arm_findings(self, order: AnswerOrder, *, final: bool) -> ArmFindings:
        """For each arm, how often the policy chose it, and those people's mean reward and cost."""
        return views.arm_findings(self, order).explained()

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes. A stream that has a seed goes on where it was."""
        state = {"design": self._record, "restricted": self.restricted} | self.learner.state()
        state |= {} if self._settings.seed is None else {"stream": self.stream}
        return state | (self._planner.state() if self._planner else {})

    def reshape(self, state: Mapping[str, np.ndarray]) -> bool:
        """A stored split of ε holds, whatever this version would choose."""
        if np.array_equal(state["design"], self._record):
            return False
        record = json.loads(state["design"].tobytes())
        design = replace(
            self.design,
            exposure=record["exposure"] and Exposure(**record["exposure"]),
            split=record["split"] and Split(**record["split"]),
            ladders=record.get("ladders", []),
        )
        constraint = design.constraint
        if record["constraint"] != constraint.describe():
            constraint = constraint_from(record["constraint"])
        self._prices, self._overlap = record.get("prices"), record.get("overlap", False)
        self._make_room([], len(constraint.arms))
        design = design.extended(constraint, *np.array(record["ends"]))
        self._adopt(design, record["joined"], warm=record["warm"])
        return True

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on the rest of a stored state."""
        self.learner.restore(state)
        self.restricted = state["restricted"]
        self.stream = state["stream"] if "stream" in state else new_stream()
        if self._planner:
            self._planner.restore(state)
