"""`BudgetedBandit`: choose a set of arms for one person after another, until the money is spent."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._checks import positive, shown, whole
from quietarm._values import columns, identifier, people_of
from quietarm.constraints import Arm, Constraint, constraint_from
from quietarm.errors import HorizonReached, InvalidInput, QuietarmError, VisitsUsed
from quietarm.learners.budgeted.arm_sums import BATCHED, EXACT
from quietarm.live.bandit import Bandit
from quietarm.live.budgeted import arguments
from quietarm.live.budgeted.engine import BudgetedEngine
from quietarm.live.budgeted.views import interval_of
from quietarm.live.results import ArmEstimate, BudgetedOperatorView, BudgetedProgress, SetDecision
from quietarm.live.tracker import Name, Store
from quietarm.policies.budgeted.registry import POLICIES
from quietarm.privacy.noise import Noise, SecureNoise
from quietarm.privacy.settings import LocalPrivacy, Privacy
from quietarm.releases.arms import COST, REWARD
from quietarm.settings.budgeted import BudgetedSettings, checked_constraint
from quietarm.settings.ranges import Range, ranges_of

if TYPE_CHECKING:
    import polars as pl


class BudgetedBandit(Bandit):
    """Learns which set of arms earns most for its money, and never spends past the budget.

    Args:
        constraint: The arms, and which sets of them may be played together.
        budget: The money. It is a hard cap.
        privacy: The guarantee to meet, or None for no privacy.
        reward_range: The least and the most that an arm earns: one pair, or {arm: pair}.
        cost_range: The same for what an arm costs.
        horizon: The number of decisions that there will be. The money is spread over them.
        stop: "private", or "exact" to spend more of the money at a time that is not covered.
        policy: A policy's name. "auto" is the default at the time that the campaign begins.
        options: The policy's own options.
        store: A SQLite path or a PostgreSQL address. Without one, nothing outlives the process.
        deadline: The seconds, or the `timedelta`, that a decision waits for its feedback.
        default_reward: The reward of a decision that is cancelled, or not answered in time.
        default_cost: Its cost. Both are moved into each arm's range.
        max_open: The most decisions that may be open at once. The default is a million.
        log: Whether to keep raw feedback for `operator_log`.
        allow_leaks: Whether a published policy that breaks the guarantee may run.
        clock: Gives the time, in seconds since 1970.

    >>> import quietarm as qa
    >>> bandit = qa.BudgetedBandit(
    ...     qa.Uniform(["mail", "text", "call"], size=2), budget=50_000, privacy=qa.Privacy(1.0),
    ...     reward_range=(0, 12), cost_range=(0, 3))
    >>> decision = bandit.decide()
    >>> bandit.feedback(decision.id, rewards=dict.fromkeys(decision.arms, 4.0),
    ...                 costs=dict.fromkeys(decision.arms, 0.1))
    >>> bandit.operator_view().spent
    0.2
    """

    settings_type, _policies = BudgetedSettings, POLICIES
    _engine: BudgetedEngine

    def __init__(
        self,
        constraint: Constraint,
        *,
        budget: float,
        privacy: Privacy | LocalPrivacy | None,
        reward_range: Range,
        cost_range: Range,
        horizon: int | None = None,
        stop: str = "private",
        policy: str = "auto",
        options: Mapping[str, Any] | None = None,
        store: Store | None = None,
        deadline: float | None = None,
        default_reward: float = 0.0,
        default_cost: float = 0.0,
        max_open: int | None = None,
        log: bool = False,
        allow_leaks: bool = False,
        clock: Callable[[], float] = time.time,
        _noise: Noise | None = None,
    ) -> None:
        settings = self._resumed(BudgetedSettings.among(locals()), store)
        self._engine = BudgetedEngine(settings, _noise or SecureNoise())
        self._stored = store is not None
        self._open(store, clock, public_tickets=True)

    @property
    def constraint(self) -> Constraint:
        """The present constraint, with any arms that have been added."""
        with self.tracker.reading:
            return self._engine.design.constraint

    def decide(self, *, key: Name | None = None, person: Name | None = None) -> SetDecision:
        """Choose arms for one person, and reserve the most that they can cost.

        Repeating a `key` gives the first decision again. A `person` is counted against `visits`.
        Raises BudgetExhausted or HorizonReached, which are final, or BudgetReserved, which is not.
        """
        if key is not None or person is not None or self._stored:
            return self.decide_many(1, key=key, people=[person])[0]
        with self.tracker:
            self.tracker.check_room(1)
            ticket = self._ticket(self.tracker.issued + 1, covered=True)
            return SetDecision(self.tracker.open(ticket), self._engine.arms_of(ticket))

    def decide_many(
        self, count: int, *, key: Name | None = None, people: Iterable[Name | None] | None = None
    ) -> list[SetDecision]:
        """Up to `count` decisions at once: fewer if the money or the horizon runs out midway."""
        count, key, tracker = whole(count, "count"), identifier(key), self.tracker
        names = people_of(people, count)
        request = json.dumps([count, [str(name) for name in names]]).encode()
        with tracker:
            if key is not None and (known := tracker.replay(key, request)):
                return [SetDecision(id, tuple(arms)) for id, arms in json.loads(known[1])]
            tracker.check_room(count)
            covered = tracker.covered(names) if names else [True] * count
            if self._engine.budget.terms.worst_round and not all(covered):
                raise VisitsUsed(
                    "A person has had all the visits that the guarantee covers, and another would "
                    "spend money on them. Leave them out, or start with more Privacy(visits=...)."
                )
            if self._stored:
                # Another handle's write makes this one drop its policy's cache. If that happened
                # only then, a choice could show whether someone had answered.
                self._engine.restart_policy()
            tickets: list[bytes] = []
            try:
                for round_number, is_covered in enumerate(covered, tracker.issued + 1):
                    tickets.append(self._ticket(round_number, covered=is_covered))
            except QuietarmError:  # the rounds before it have reserved their money
                if not tickets:
                    raise
            arms = map(self._engine.arms_of, tickets)
            decisions = list(map(SetDecision, tracker.open_many(tickets), arms))
            if names:
                tracker.count_visits(names[: len(decisions)])
            if key is not None:
                tracker.remember(key, request, decisions[0].id, json.dumps(decisions).encode())
            return decisions

    def _ticket(self, round_number: int, *, covered: bool) -> bytes:
        if (horizon := self._engine.design.horizon) and round_number > horizon:
            raise HorizonReached(f"All {horizon:,} rounds of the horizon have been used.")
        return self._engine.decide(round_number, covered=covered)

    def feedback(
        self, id: int, *, rewards: Mapping[Any, float], costs: Mapping[Any, float]
    ) -> None:
        """Report what each arm of a decision earned and cost, in any order of decisions.

        A reward outside its range is clipped, and such a cost is refused. The same feedback again
        does nothing; different feedback is refused.
        """
        with self.tracker.untimed:
            self.tracker.settle(id, self._outcome(self.tracker.ticket(id), rewards, costs))

    def feedback_many(
        self,
        ids: Iterable[int],
        *,
        rewards: Iterable[Mapping[Any, float]],
        costs: Iterable[Mapping[Any, float]],
    ) -> None:
        """Feedback for several decisions.

        If some are refused the rest are still taken, and the error's `refused` has their ids.
        """
        ids, rewards, costs = columns(
            ids=ids,
            rewards=arguments.records(rewards, "rewards"),
            costs=arguments.records(costs, "costs"),
        )
        with self.tracker.untimed:
            outcomes: list[bytes | InvalidInput] = []
            for row in zip(self.tracker.tickets(ids), rewards, costs, strict=True):
                try:
                    outcomes.append(row[0] and self._outcome(*row))
                except InvalidInput as error:
                    outcomes.append(error)
            self.tracker.settle_many(ids, outcomes)

    def _outcome(self, ticket: bytes, rewards: Any, costs: Any) -> bytes:
        engine = self._engine
        return arguments.packed_feedback(engine.arms_of(ticket), rewards, costs, engine.cost_ranges)

    def estimates(self) -> dict[Arm, ArmEstimate]:
        """What has been learnt about each arm. It comes from releases, so it is safe to share."""
        with self.tracker.reading:
            campaign, releases = self._engine.campaign, self._engine.learner.releases
            return {
                arm: ArmEstimate(
                    reward=interval_of(campaign, releases, REWARD, place),
                    cost=interval_of(campaign, releases, COST, place),
                    observations=int(releases.counts[place]),
                    pulls=int(releases.pulls[place]),
                    paused=not campaign.active[place],
                )
                for arm, place in self._engine.places.items()
            }

    def _table(self) -> list[list[str]]:
        return [["arm", "pulls", "reward", "cost"]] + [
            [
                f"{arm}{' (paused)' * each.paused}",
                f"{each.pulls:,}",
                f"{each.reward:.3g}",
                f"{each.cost:.3g}",
            ]
            for arm, each in self.estimates().items()
        ]

    def progress(self) -> BudgetedProgress:
        """How far the campaign has come, from public facts and releases."""
        with self.tracker.reading:
            budget = self._engine.budget
            spend = sum(arm.pulls * arm.cost.guess() for arm in self.estimates().values())
            return BudgetedProgress(
                decisions=self.tracker.issued,
                open=self.tracker.open_count,
                budget=budget.amount,
                estimated_spend=min(spend, budget.amount),
                horizon=self.settings.horizon,
                stopped=budget.stopped,
                releases=self._engine.releases_made,
            )

    def operator_view(self) -> BudgetedOperatorView:
        """The exact books, for the operator alone: no guarantee covers them."""
        with self.tracker.reading:
            tickets, outcomes = self.tracker.held_columns()
            spent, reserved = self._engine.money_after(tickets, outcomes)
            settled, budget = self.tracker.closed + len(tickets), self._engine.budget.amount
            return BudgetedOperatorView(self.tracker.issued, settled, spent, reserved, budget)

    def operator_log(self) -> "pl.DataFrame":
        """With `log=True`, a row for each arm of each closed decision. It is raw, not private."""
        import polars as pl

        with self.tracker.reading:
            rows = [
                (entry.id, str(arm), reward, cost, entry.answered)
                for entry in self.tracker.log()
                for arm, reward, cost in zip(
                    self._engine.arms_of(entry.ticket),
                    *np.frombuffer(entry.outcome).reshape(2, -1).tolist(),
                    strict=True,
                )
            ]
        schema = {"id": int, "arm": str, "reward": float, "cost": float, "answered": bool}
        return pl.DataFrame(rows, schema, orient="row")

    def add_arms(self, constraint: Constraint, *, reward_range: Range, cost_range: Range) -> None:
        """Move to a constraint that holds every present arm and some new ones.

        If rounds get larger or dearer, the noise grows to match. A store is still reopened with
        its first arguments, and remembers the rest.

        Args:
            constraint: The new constraint.
            reward_range: One pair for all the new arms, or {new arm: pair}.
            cost_range: The same for their costs.
        """
        arms = checked_constraint(constraint).arms
        if self._stored:
            constraint_from(constraint.describe())  # refuses an oracle, which cannot be stored
        with self.tracker:
            present = self._engine.places
            for arm in sorted(set(present) - set(arms), key=str):
                raise InvalidInput(
                    f"The new constraint lacks arm {shown(arm)}. Keep every arm, and pause those "
                    "that should not be played."
                )
            if not (new := [arm for arm in arms if arm not in present]):
                raise InvalidInput("The new constraint has no new arm. Add at least one.")
            self._engine.extend(constraint, new, ranges_of(new, reward_range, cost_range))

    def top_up(self, amount: float) -> None:
        """Add money. Before the stop nothing is lost; after it, the leftover stays unspent."""
        amount = positive(amount, "amount")
        with self.tracker:
            self._engine.top_up(amount)

    def warm_start(
        self,
        arms: Iterable[Arm],
        *,
        rewards: Iterable[float],
        costs: Iterable[float],
        people: Iterable[Name] | None = None,
    ) -> None:
        """Learn from past rows, one a person, through one private release. They cost no money.

        It works once, before the first decision.

        Args:
            arms: The arm of each row.
            rewards: What each earned.
            costs: What each cost.
            people: Who each was. A row is one of its person's `visits`; this has that counted.
        """
        rows = columns(arms=arms, rewards=rewards, costs=costs)
        names = people_of(people, len(rows[0]))
        with self.tracker:
            engine = self._engine
            if engine.warm or self.tracker.issued:
                raise InvalidInput("warm_start works once, before the first decision.")
            if engine.learner.schedule.mode not in (BATCHED, EXACT):
                raise InvalidInput('warm_start needs policy="auto", with Privacy(...) or None.')
            places, values = arguments.past_rows(rows, engine.places, engine.cost_ranges)
            if not all(covered := self.tracker.covered(names)):
                raise VisitsUsed(
                    f"Row {covered.index(False) + 1} is one more than its person's visits allow. "
                    "Drop repeated people, or raise Privacy(visits=...)."
                )
            engine.warm_start(places, values)
            self.tracker.count_visits(names)
