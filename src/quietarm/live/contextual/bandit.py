"""`ContextualBandit`: choose for each person by their features."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._values import Arm, arm_names, by_action, check_rows, people_of
from quietarm.algorithms.contextual.registry import POLICIES
from quietarm.algorithms.contextual.schedule import NEVER
from quietarm.constraints import Constraint
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.live import books
from quietarm.live.bandit import Bandit
from quietarm.live.contextual import views
from quietarm.live.contextual.chooser import ContextualChooser, SharedLearner, start_shared
from quietarm.live.contextual.model import Model
from quietarm.live.contextual.past import past_records
from quietarm.live.issuing import allowed_flags, issue
from quietarm.live.results import (
    ContextualOperatorView,
    ContextualProgress,
    Decision,
    Decisions,
    Interval,
    WeightEstimate,
)
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy
from quietarm.settings.contextual import ContextualSettings
from quietarm.settings.ranges import Range
from quietarm.store.tracker import Name, Store, stored_settings

if TYPE_CHECKING:
    import polars as pl


class ContextualBandit(Bandit):
    """Chooses an action for each person, and learns a model without revealing anyone.

    With `arms`, each arm has its own model of the person's `context`. Without, one model scores
    the rows of `actions`.

    Args:
        dim: The length of a feature vector. Give this or `features`.
        privacy: The guarantee to meet, or None for no privacy.
        arms: The arms' names.
        constraint: In place of `arms`, which sets of arms a person may get. A decision then has
            `arms`, and `feedback` takes `rewards=` and `costs=`, each by arm.
        features: Named features: {name: (low, high)} for a number, and {name: [...]} for
            categories.
        unknown_categories: "refuse", or "missing" to count a category that was not declared as a
            missing value. A store may be opened with either.
        reward_range: The least and the most that a decision earns.
        minimize: Whether less is better, as with churn. Rewards and figures keep their own sign.
        half_life: The number of decisions after which an observation counts for half. Without it,
            the past is forgotten only after a clear change.
        horizon: The number of decisions that are expected. Releases, and any budget, are
            spread over them.
        budget: The money, if offers cost any. It is a hard cap, unless `reserve` says not.
        cost_range: The least and the most that an arm costs: one pair, or {arm: pair}.
        cost_per_reward: In place of `cost_range`: {arm: price}, or one price for all. An arm then
            costs its price times its reward, and feedback needs no cost.
        stop: "private", or "exact" to spend more of the money at a time that is not covered.
        value_per_reward: The money that one unit of reward brings. An offer is then given only
            where it pays, costs need no budget, and the readout has the profit.
        reserve: What an open decision holds of the budget: its "worst" cost, which makes the
            budget a hard cap, or its "expected" cost, for offers that few people take up.
        hold: Whose cost that is: the "chosen" arm's, which prices lists as a whole and takes a
            little ε, or one "flat" amount for all. "auto" is "chosen", or what a store began with.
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
            in all, "reward": the most that they count for in the readout}.
        control: The arm that people get without the campaign. It costs nothing, and is given when
            there is no money or no other arm is allowed.
        holdout: The share of people who get the control by a coin, so that `readout` can measure
            the lift.
        holdout_gets: "control", or "predictions" for the best allowed arm by your own model, so
            that the lift is over that model. No arm may then cost money.
        metrics: Further outcomes to compare with the holdout's, as {name: (low, high)}. The policy
            does not learn from them. Each takes some ε, and may have a cap in `per_person`.
        guardrails: {metric: the most by which the campaign may raise its mean}. When releases show
            more, everyone gets what the holdout gets, until `resume()`.
        max_norm: The length to which a longer feature vector is scaled down.
        intercept: Whether the model has one. By default, it has with named features only.
        predictions: Whether every decision comes with `predicted=`, the expected rewards from a
            model of your own. The bandit follows them, and learns a correction.
        start_from: An earlier campaign's `model()`, or its JSON. What it learnt is believed until
            new evidence overrules it. Arms and features are matched by name, and may be new.
        policy: A policy's name. "auto" is the default at the time that the campaign begins, and
            "fixed" is a plain trial.
        options: The policy's own options. Those of "fixed" are {arm: its share}.
        allow_leaks: Whether a published policy that breaks the guarantee may run.
        seed: Fixes the exploration and the holdout's coin, and never the noise.
        store: A SQLite path or a PostgreSQL address. Without one, nothing outlives the process.
        deadline: The seconds, or the `timedelta`, that a decision waits for its feedback.
        window: How soon after a decision an event counts for it, in `feedback_events`. It is at
            most the deadline, which is also its default.
        default_reward: The reward of a decision that is cancelled, or not answered in time. It is
            the low end of `reward_range` unless given.
        default_cost: Its cost, which is moved into the arm's range.
        max_open: The most decisions that may be open at once. The default is a million.
        log: Whether to keep raw feedback for `operator_log`.
        clock: Gives the time, in seconds since 1970.

    >>> import quietarm as qa
    >>> site = qa.ContextualBandit(
    ...     features={"age": (18, 90), "chol": (100, 400)},
    ...     arms=["call", "letter"],
    ...     privacy=qa.Privacy(1.0),
    ... )
    >>> decision = site.decide(context={"age": 63, "chol": None})
    >>> decision.id, decision.probability
    (1, 0.5)
    >>> site.feedback(decision.id, reward=1.0)
    """

    settings_type, _policies = ContextualSettings, POLICIES
    _chooser: ContextualChooser

    def __init__(
        self,
        dim: int | None = None,
        *,
        privacy: Privacy | None,
        arms: Iterable[Arm] | None = None,
        constraint: Constraint | None = None,
        features: Mapping[str, Any] | None = None,
        unknown_categories: str = "refuse",
        reward_range: tuple[float, float] = (0, 1),
        minimize: bool = False,
        horizon: int | None = None,
        half_life: float | None = None,
        budget: float | None = None,
        cost_range: Range | None = None,
        cost_per_reward: float | Mapping[Any, float] | None = None,
        value_per_reward: float | None = None,
        stop: str = "private",
        reserve: str = "worst",
        hold: str = "auto",
        expected_cost: float | Mapping[Any, float] | None = None,
        overspend_chance: float = 0.01,
        ends: datetime | date | str | None = None,
        timezone: str | None = None,
        daily_budget: float | None = None,
        arm_caps: Mapping[Any, int] | None = None,
        returning: str = "new",
        per_person: Mapping[str, float] | None = None,
        control: Arm | None = None,
        holdout: float | None = None,
        metrics: Mapping[str, tuple[float, float]] | None = None,
        guardrails: Mapping[str, float] | None = None,
        holdout_gets: str = "control",
        max_norm: float = 1.0,
        intercept: bool | None = None,
        predictions: bool = False,
        start_from: Model | str | None = None,
        policy: str = "auto",
        options: Mapping[str, float] | None = None,
        allow_leaks: bool = False,
        seed: int | None = None,
        store: Store | None = None,
        deadline: float | None = None,
        window: float | None = None,
        default_reward: float | None = None,
        default_cost: float = 0.0,
        max_open: int | None = None,
        log: bool = False,
        clock: Callable[[], float] = time.time,
        _noise: Noise | None = None,
        _member: tuple[SharedLearner, int] | None = None,
        _sharing: Sharing | None = None,
    ) -> None:
        settings = self._resumed(ContextualSettings.among(locals()), store)
        place: dict[str, Any] = {"sharing": _sharing, "remote": True} if _sharing else {}
        exact = not (kept := stored_settings(store)) or kept.get("exact_composition", False)
        place["exact"] = exact
        _member = _member or (start_shared(settings, settings.horizon, _noise, **place), 0)
        self._chooser, self.horizon = ContextualChooser(settings, *_member), settings.horizon
        # The noise does not depend on the number of sites, which may change under a store.
        fixed = ("aggregation", "colluders", "quorum")
        more = {"sharing": {name: getattr(_sharing, name) for name in fixed}} if _sharing else {}
        self._open(settings, store, clock, exact_composition=exact, **more)

    @classmethod
    def _arguments_from(cls, kept: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
        if sharing := kept.get("sharing"):
            overrides = {
                "_sharing": Sharing(sites=max(sharing["quorum"], 2), **sharing),
                **overrides,
            }
        return super()._arguments_from(kept, overrides)

    def decide(
        self,
        *,
        context: Any = None,
        actions: Any = None,
        predicted: Any = None,
        allowed: Any = None,
        key: Name | None = None,
        person: Name | None = None,
    ) -> Decision:
        """Choose an arm for a `context`, or one row of `actions`, from those `allowed`.

        A call repeated with the same `key` gives the first call's decision. A `person` who has had
        the visits that the guarantee covers still gets a decision, but nothing is learnt from it.

        Args:
            context: The person's features, where each arm has a model.
            actions: A row of features for each action, where one model scores them all.
            predicted: With `predictions=True`, each arm's expected reward, by name or in order.
            allowed: The arms or rows that this person may get. By default, all. Someone in the
                holdout gets the control even if it is left out, and so may anyone under a budget.
            key: Names the call, so that a retry changes nothing.
            person: Who it is for, so that their visits are counted.
        """
        chooser = self._chooser
        if actions is not None and type(actions) not in (list, np.ndarray):
            allowed = by_action(actions, predicted, allowed)
        given, features = chooser.inputs.one(context, actions)
        with self.tracker.changing as tracker:
            request = chooser.request(given, features, predicted, False)
            people = None if person is None else [person]
            ids, table = issue(tracker, self._engine, request, allowed, key, people)
            decision = chooser.tickets.decision(ids[0], table)
        if chooser.slow_noise:
            self._draw_noise_ahead()
        return decision

    def decide_many(
        self,
        *,
        contexts: Any = None,
        actions: Any = None,
        predicted: Any = None,
        allowed: Any = None,
        key: Name | None = None,
        people: Sequence[Name | None] | None = None,
        name: Name | None = None,
    ) -> Decisions:
        """Make a decision for each row of `contexts`, or each matrix of `actions`.

        Under a budget with no control, there are fewer decisions than rows if the money runs out.

        Args:
            contexts: A row for each person: an array, a frame, a dict of columns or a list.
            actions: For each decision, a row of features for each action.
            predicted: With `predictions=True`, expected rewards shaped (people, arms).
            allowed: One list of arms for all, a list for each person, or a table of booleans.
                The holdout gets the control even if it is left out. Without a control, a row that
                leaves nothing to give refuses the whole batch.
            key: Names the call, so that a retry changes nothing.
            people: Who each row is for, or None, so that their visits are counted.
            name: Names a list of `people` for good. The same name again gives each of them the same
                decision, however many have been made since. Someone who has been erased then has a
                probability of 0, and an arm that means nothing.
        """
        chooser = self._chooser
        rows = {"contexts": contexts, "actions": actions, "predicted": predicted}
        check_rows(**rows, allowed=allowed, people=people)
        given, features = chooser.inputs.many(contexts, actions, records=self.settings.log)
        with self.tracker as tracker:
            request = chooser.request(given, features, predicted, True)
            made = issue(tracker, self._engine, request, allowed, key, people, name)
            decisions = chooser.tickets.decisions(*made)
        if chooser.slow_noise:
            self._draw_noise_ahead()
        return decisions

    def probabilities(
        self,
        *,
        contexts: Any = None,
        actions: Any = None,
        predicted: Any = None,
        allowed: Any = None,
    ) -> np.ndarray:
        """What `decide_many` would draw from now: a row a decision, a column an arm or action.

        Nothing is recorded, and no privacy is spent.

        Args:
            contexts: A row for each person.
            actions: For each decision, a row of features for each action.
            predicted: With `predictions=True`, expected rewards shaped (people, arms).
            allowed: As for `decide_many`.
        """
        check_rows(contexts=contexts, actions=actions, predicted=predicted, allowed=allowed)
        engine, asked = self._engine, self._chooser.inputs.many(contexts, actions)
        with self.tracker.reading:
            request = self._chooser.request(*asked, predicted, True)
            flags = None if allowed is None else allowed_flags(engine, request, allowed)
            return engine.stepper.probabilities(
                request, engine.stepper.mask(flags, request.actions)
            )

    def estimates(self) -> list[WeightEstimate]:
        """Each weight of the model, with an interval. It comes from releases, so it is private."""
        chooser = self._chooser
        with self.tracker.reading, chooser.lock:
            return views.estimates(chooser)

    def model(self) -> Model:
        """What has been learnt, as a model that scores people anywhere. It comes from releases."""
        chooser = self._chooser
        with self.tracker.reading, chooser.lock:
            return views.model(chooser, self._engine.guarantee)

    def progress(self) -> ContextualProgress:
        """How far the campaign has come. These facts are public."""
        learner = self._chooser.learner
        with self.tracker.reading as tracker:
            return ContextualProgress(
                closed=tracker.closed,
                next_release=None if learner.next_sync == NEVER else learner.next_sync,
                unlike=learner.unlike(self._chooser.site),
                **books.public_figures(tracker, self._engine),
            )

    def operator_view(self) -> ContextualOperatorView:
        """Exact counts and money, for the operator only."""
        with self.tracker.reading as tracker:
            figures = books.exact_figures(tracker, self._engine)
            return ContextualOperatorView(open=tracker.issued - figures["settled"], **figures)

    def operator_log(self) -> "pl.DataFrame":
        """Every closed decision with its features and probability. It needs `log=True`."""
        chooser = self._chooser
        return self._logged(partial(views.log_frame, chooser.settings, chooser.tickets))

    def _table(self) -> list[list[str]]:
        return [["arm", "feature", "weight"]] + [
            ["" if arm is None else str(arm), feature, f"{Interval(*numbers):.3g}"]
            for arm, feature, *numbers in map(astuple, self.estimates())
        ]

    def add_arms(self, arms: Iterable[Arm]) -> None:
        """Add arms, which start knowing nothing. The guarantee stays as it is.

        Args:
            arms: Their names: strings or integers.
        """
        self._check_not_fixed()
        chooser, added = self._chooser, arm_names(arms, "arms")
        if not chooser.arms:
            raise InvalidInput("This bandit has no arms=. Add a row to actions instead.")
        if chooser.learner.setup.costs:
            raise InvalidInput(
                "Arms cannot be added under a budget or a constraint. Declare them all at the "
                "start, and pause those that must wait."
            )
        with self.tracker:
            names = list(arm_names([*chooser.arms, *added], "arms"))
            chooser.learner.check_more_arms(len(added))
            chooser.learner.add_models(len(added))
            chooser.set_arms(names)
            self._engine.change(self._engine.take_arms)

    @property
    def _warmed(self) -> bool:
        return self._chooser.learner.warmed(self._chooser.site)

    def warm_start(
        self,
        *,
        rewards: Any,
        contexts: Any = None,
        arms: Any = None,
        actions: Any = None,
        costs: Any = None,
        predicted: Any = None,
        people: Sequence[Name | None] | None = None,
        overlap: bool = False,
    ) -> None:
        """Learn from past rows, through a private release. This can be done once.

        At a site of a federation, the rows go into its next sync.

        Args:
            rewards: Each row's reward.
            contexts: Each row's features, where each arm has a model.
            arms: The arm that each of those rows was given.
            actions: The features of each row's chosen action, where one model scores them all.
            costs: Each row's cost, under a budget whose costs are learnt. It books no money.
            predicted: With `predictions=True`, each row's predictions for every arm or, without
                arms, for its chosen action.
            people: Whose each row is. A row counts as one visit.
            overlap: Whether unnamed people of these rows may come again. The guarantee then adds
                both releases up, and its ε rises.
        """
        chooser = self._chooser
        rows = {"contexts": contexts, "actions": actions, "predicted": predicted}
        check_rows(**rows, arms=arms, rewards=rewards, costs=costs, people=people)
        with self.tracker as tracker:
            chooser.learner.check_warm_start(chooser.site, overlap=bool(overlap))
            records = past_records(chooser, rewards, contexts, arms, actions, costs, predicted)
            if hashes := tracker.hashed_people(people_of(people, len(records.rows))):
                records.models[~np.array(tracker.covered(hashes))] = -1
            with chooser.lock:
                chooser.learner.warm_start(chooser.site, records, overlap=bool(overlap))
            tracker.count_visits(hashes)
            self._engine.replan()
