"""`BudgetedBandit`: choose a set of arms for one person after another, until the money is spent."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from quietarm._checks import shown, whole
from quietarm._values import check_rows, columns, people_of
from quietarm.algorithms.budgeted.registry import POLICIES
from quietarm.algorithms.planned_index.releases import LONE_SKEW
from quietarm.constraints import Arm, Constraint, constraint_from
from quietarm.errors import InvalidInput, VisitsUsed
from quietarm.live import books
from quietarm.live.bandit import Bandit
from quietarm.live.budgeted import views
from quietarm.live.budgeted.chooser import BudgetedChooser
from quietarm.live.budgeted.past import past_rows
from quietarm.live.issuing import issue
from quietarm.live.results import (
    ArmEstimate,
    BudgetedOperatorView,
    BudgetedProgress,
    SetDecision,
    SetDecisions,
)
from quietarm.live.tickets import DecisionRequest
from quietarm.privacy.noise import Noise, SecureNoise
from quietarm.privacy.settings import LocalPrivacy, Privacy
from quietarm.settings.budgeted import BudgetedSettings, checked_constraint
from quietarm.settings.costs import both_ends, costs_of
from quietarm.settings.ranges import Range, range_ends
from quietarm.store.tracker import Name, Store, stored_settings

if TYPE_CHECKING:
    import polars as pl

_ONE_PERSON = DecisionRequest(people=1, batch=False, actions=0)


class BudgetedBandit(Bandit):
    """Learns which set of arms earns most for its money. By default the budget is a hard cap.

    Args:
        constraint: The arms, and which sets of them may be played together.
        arms: In place of a constraint, the names of arms of which each person gets one.
        budget: The money. It is a hard cap, unless `reserve` says not. A plain trial needs none.
        privacy: The guarantee to meet, or None for no privacy.
        reward_range: The least and the most that an arm earns: one pair, or {arm: pair}.
        minimize: Whether less is better, as with churn. Rewards and figures keep their own sign.
        cost_range: The least and the most that an arm costs: one pair, or {arm: pair}.
        cost_per_reward: In place of `cost_range`: {arm: price}, or one price for all. An arm then
            costs its price times its reward, and feedback needs no costs.
        value_per_reward: The money that one unit of reward brings. An offer is then given only
            where it pays, costs need no budget, and the readout has the profit.
        ladders: Lists of arms, such as one task's prices, along each of which the mean reward, as
            a share of its range, never falls. What is learnt of one rung then informs the others.
        reserve: What an open decision holds of the budget: its "worst" cost, which makes the
            budget a hard cap, or its "expected" cost, for offers that few people take up.
        expected_cost: A generous guess at the mean cost of a decision: {arm: cost}, or one for
            all. It is used until releases know better.
        overspend_chance: The chance of overspending that expected reserves allow.
        ends: When the campaign ends. The money is spread over the people expected until then.
            A date means the end of that day.
        timezone: The zone of days, and of an end that names none. It is that of `ends`, or UTC.
        daily_budget: The most that one day's decisions may cost, counted as `reserve` says.
        arm_caps: {arm: the most decisions that may give it}.
        returning: "same" gives a `person` the decision that they already have, while it is open.
        per_person: Serves a `person` however often they come: {"cost": the most that they may cost
            in all, "reward": the most that they count for in the readout}. Arms are public here,
            so each offer counts at its largest cost.
        control: The arm, or the set, that people get without the campaign. It costs nothing, and
            is given in place of `BudgetReserved` and `BudgetExhausted`.
        holdout: The share of people who get the control by a coin, so that `readout` can measure
            the lift.
        metrics: Further outcomes to compare with the holdout's, as {name: (low, high)}. The policy
            does not learn from them. Each takes some ε, and may have a cap in `per_person`.
        guardrails: {metric: the most by which the campaign may raise its mean}. When releases show
            more, everyone gets what the holdout gets, until `resume()`.
        horizon: The number of decisions that there will be. The money is spread over them.
        half_life: The number of decisions after which an observation counts for half. Without it,
            the past is forgotten only after a clear change.
        stop: "private", or "exact" to spend more of the money at a time that is not covered.
        policy: A policy's name. "auto" is the default at the time that the campaign begins, and
            "fixed" is a plain trial.
        options: The policy's own options. Those of "fixed" are {arm: its share}.
        seed: Fixes the exploration and the holdout's coin, and never the noise.
        store: A SQLite path or a PostgreSQL address. Without one, nothing outlives the process.
        deadline: The seconds, or the `timedelta`, that a decision waits for its feedback.
        window: How soon after a decision an event counts for it, in `feedback_events`. It is at
            most the deadline, which is also its default.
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
    _chooser: BudgetedChooser

    def __init__(
        self,
        constraint: Constraint | None = None,
        *,
        arms: Iterable[Arm] | None = None,
        budget: float | None = None,
        privacy: Privacy | LocalPrivacy | None,
        reward_range: Range,
        minimize: bool = False,
        cost_range: Range | None = None,
        cost_per_reward: float | Mapping[Any, float] | None = None,
        value_per_reward: float | None = None,
        ladders: Iterable[Iterable[Arm]] | None = None,
        reserve: str = "worst",
        expected_cost: float | Mapping[Any, float] | None = None,
        overspend_chance: float = 0.01,
        ends: datetime | date | str | None = None,
        timezone: str | None = None,
        daily_budget: float | None = None,
        arm_caps: Mapping[Any, int] | None = None,
        returning: str = "new",
        per_person: Mapping[str, float] | None = None,
        control: Arm | Iterable[Arm] | None = None,
        holdout: float | None = None,
        metrics: Mapping[str, tuple[float, float]] | None = None,
        guardrails: Mapping[str, float] | None = None,
        horizon: int | None = None,
        half_life: float | None = None,
        stop: str = "private",
        policy: str = "auto",
        options: Mapping[str, Any] | None = None,
        seed: int | None = None,
        store: Store | None = None,
        deadline: float | None = None,
        window: float | None = None,
        default_reward: float = 0.0,
        default_cost: float = 0.0,
        max_open: int | None = None,
        log: bool = False,
        allow_leaks: bool = False,
        clock: Callable[[], float] = time.time,
        _noise: Noise | None = None,
    ) -> None:
        settings = self._resumed(BudgetedSettings.among(locals()), store)
        kept = stored_settings(store)
        skew = settings.upgraded(kept)["lone_skew"] if kept else LONE_SKEW
        self._chooser = BudgetedChooser(settings, _noise or SecureNoise(), skew)
        self._open(settings, store, clock, lone_skew=skew)

    def decide(
        self, *, key: Name | None = None, person: Name | None = None, allowed: Any = None
    ) -> SetDecision:
        """Choose arms for one person, and reserve the most that they can cost.

        Raises BudgetExhausted or HorizonReached, which are final, or BudgetReserved, which is not.
        With a control, lack of money gives that instead.

        Args:
            key: Names the call. Repeating it gives the first decision again.
            person: Who it is, to be counted against `visits`.
            allowed: The arms that this person may get, or a boolean for each arm. It is taken as
                a public fact, which the guarantee does not cover. The control is always allowed,
                and the holdout gets it.
        """
        people, chooser = None if person is None else [person], self._chooser
        with self.tracker.changing as tracker:
            chooser.begin_call(tracker.stored)
            ids, table = issue(tracker, self._engine, _ONE_PERSON, allowed, key, people)
            return chooser.tickets.decision(ids[0], table)

    def decide_many(
        self,
        count: int,
        *,
        key: Name | None = None,
        people: Iterable[Name | None] | None = None,
        allowed: Any = None,
        name: Name | None = None,
    ) -> SetDecisions:
        """Decisions for many people at once: fewer if the money or the horizon runs out midway.

        Args:
            count: How many are wanted.
            key: Names the call. Repeating it gives the same decisions again.
            people: Who each is, or None for a stranger.
            allowed: One list of arms for all, a list for each person, or a table of booleans.
                The control is always allowed, and the holdout gets it.
            name: Names a list of `people` for good. The same name again gives each of them the same
                decision, however many have been made since.
        """
        check_rows(people=people, allowed=allowed)
        request = DecisionRequest(whole(count, "count"), batch=True, actions=0)
        with self.tracker as tracker:
            self._chooser.begin_call(tracker.stored)
            made = issue(tracker, self._engine, request, allowed, key, people, name)
            return self._chooser.tickets.decisions(*made)

    def estimates(self) -> dict[Arm, ArmEstimate]:
        """What has been learnt about each arm. It comes from releases, so it is safe to share.

        The rewards along a ladder are one curve, and their intervals are its band.
        """
        with self.tracker.reading:
            return views.estimates(self._chooser, self._engine.active)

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
        with self.tracker.reading as tracker:
            return BudgetedProgress(**books.public_figures(tracker, self._engine))

    def operator_view(self) -> BudgetedOperatorView:
        """The exact books, for the operator alone: no guarantee covers them."""
        with self.tracker.reading as tracker:
            return BudgetedOperatorView(**books.exact_figures(tracker, self._engine))

    def operator_log(self) -> "pl.DataFrame":
        """With `log=True`, a row for each arm of each closed decision. It is raw, not private."""
        return self._logged(lambda entries: views.log_frame(self._chooser.tickets, entries))

    def add_arms(
        self,
        constraint: Constraint,
        *,
        reward_range: Range,
        cost_range: Range | None = None,
        cost_per_reward: float | Mapping[Any, float] | None = None,
        ladders: Iterable[Iterable[Arm]] | None = None,
    ) -> None:
        """Move to a constraint that holds every present arm and some new ones.

        If rounds get larger or dearer, the noise grows to match. A store is still reopened with
        its first arguments, and remembers the rest.

        Args:
            constraint: The new constraint.
            reward_range: One pair for all the new arms, or {new arm: pair}.
            cost_range: The same for their costs.
            cost_per_reward: Their prices, if the campaign began with `cost_per_reward`.
            ladders: All the ladders from now on, if the new arms are to join any.
        """
        self._check_not_fixed()
        arms = checked_constraint(constraint).arms
        if self.tracker.stored:
            constraint_from(constraint.describe())  # refuses an oracle, which cannot be stored
        with self.tracker:
            engine, present = self._engine, self._engine.places
            for arm in sorted(set(present) - set(arms), key=str):
                raise InvalidInput(
                    f"The new constraint lacks arm {shown(arm)}. Keep every arm, and pause those "
                    "that should not be played."
                )
            if not (new := [arm for arm in arms if arm not in present]):
                raise InvalidInput("The new constraint has no new arm. Add at least one.")
            rewards = range_ends(new, reward_range, "reward_range")
            costs = costs_of(new, rewards, cost_range, cost_per_reward)
            if (costs.prices is None) != (self._chooser.costs.prices is None):
                raise InvalidInput("Give the new arms' costs in the way that the first arms' were.")
            assert engine.budget is not None
            ends = both_ends(rewards, costs)
            self._chooser.extend(constraint, ends, costs, engine.budget, ladders)
            engine.change(engine.take_arms)

    @property
    def _warmed(self) -> bool:
        return self._chooser.warm

    def warm_start(
        self,
        arms: Iterable[Arm],
        *,
        rewards: Iterable[float],
        costs: Iterable[float] | None = None,
        people: Iterable[Name] | None = None,
        overlap: bool = False,
    ) -> None:
        """Learn from past rows, one a person, through one private release. They cost no money.

        It works once, before the first decision.

        Args:
            arms: The arm of each row.
            rewards: What each earned.
            costs: What each cost, unless that follows from the settings.
            people: Who each was. A row is one of its person's `visits`; this has that counted.
            overlap: Whether unnamed people of these rows may come again. The guarantee then adds
                both releases up, and its ε rises.
        """
        check_rows(arms=arms, rewards=rewards, costs=costs, people=people)
        rows = columns(arms=arms, rewards=rewards)
        rows.append(
            [None] * len(rows[0]) if costs is None else columns(arms=rows[0], costs=costs)[1]
        )
        names = people_of(people, len(rows[0]))
        with self.tracker as tracker:
            engine, chooser, hashes = self._engine, self._chooser, tracker.hashed_people(names)
            if chooser.warm or tracker.issued:
                raise InvalidInput("warm_start works once, before the first decision.")
            chooser.learner.check_warm_start()
            places, values = past_rows(rows, engine.places, chooser.costs)
            if not all(covered := tracker.covered(hashes)):
                raise VisitsUsed(
                    f"Row {covered.index(False) + 1} is one more than its person's visits allow. "
                    "Drop repeated people, or raise Privacy(visits=...)."
                )
            chooser.warm_start(places, values, overlap=bool(overlap))
            engine.change(engine.take_arms)
            tracker.count_visits(hashes)
