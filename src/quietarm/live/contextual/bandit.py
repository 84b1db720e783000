"""`ContextualBandit`: its settings, what it has learnt, and changes to a running campaign."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm._values import Arm, arm_names, people_of
from quietarm.algorithms.contextual.registry import POLICIES
from quietarm.algorithms.contextual.schedule import NEVER
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.start import start_learner
from quietarm.algorithms.logistic.releases import CostModel
from quietarm.constraints import Constraint
from quietarm.design.shares import contextual_shares
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.live.contextual import views
from quietarm.live.contextual.choosing import Shared
from quietarm.live.contextual.deciding import Deciding
from quietarm.live.contextual.engine import ContextualEngine
from quietarm.live.contextual.model import Model, model_of
from quietarm.live.contextual.past import past_records
from quietarm.live.contextual.set_engine import SetEngine
from quietarm.live.contextual.sets import SetDeciding
from quietarm.live.results import (
    ContextualOperatorView,
    ContextualProgress,
    Interval,
    WeightEstimate,
)
from quietarm.privacy.noise import SLOW_DRAW, Noise, SecureNoise
from quietarm.privacy.settings import Privacy
from quietarm.settings.contextual import ContextualSettings
from quietarm.settings.ranges import Range
from quietarm.store.tracker import Name, Store

if TYPE_CHECKING:
    import polars as pl


class ContextualBandit(Deciding):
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
            missing value.
        reward_range: The least and the most that a decision earns.
        half_life: The number of decisions after which an observation counts for half. Without it,
            the past is forgotten only after a clear change.
        horizon: The number of decisions that are expected. Releases, and any budget, are
            spread over them.
        budget: The money, if offers cost any. It is a hard cap, unless `reserve` says not.
        cost_range: The least and the most that an arm costs: one pair, or {arm: pair}.
        cost_per_reward: In place of `cost_range`: {arm: price}, or one price for all. An arm then
            costs its price times its reward, and feedback needs no cost.
        stop: "private", or "exact" to spend more of the money at a time that is not covered.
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
        control: The arm that people get without the campaign. It costs nothing, and is given when
            there is no money or no other arm is allowed.
        holdout: The share of people who get the control by a coin, so that `readout` can measure
            the lift.
        max_norm: The length to which a longer feature vector is scaled down.
        intercept: Whether the model has one. By default, it has with named features only.
        predictions: Whether every decision comes with `predicted=`, the expected rewards from a
            model of your own. The bandit follows them, and learns a correction.
        policy: A policy's name. "auto" is the default at the time that the campaign begins.
        options: The policy's own options.
        allow_leaks: Whether a published policy that breaks the guarantee may run.
        seed: Fixes the exploration, and never the noise.
        store: A SQLite path or a PostgreSQL address. Without one, nothing outlives the process.
        deadline: The seconds, or the `timedelta`, that a decision waits for its feedback.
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
        horizon: int | None = None,
        half_life: float | None = None,
        budget: float | None = None,
        cost_range: Range | None = None,
        cost_per_reward: float | Mapping[Any, float] | None = None,
        stop: str = "private",
        reserve: str = "worst",
        expected_cost: float | Mapping[Any, float] | None = None,
        overspend_chance: float = 0.01,
        ends: datetime | date | str | None = None,
        timezone: str | None = None,
        daily_budget: float | None = None,
        arm_caps: Mapping[Any, int] | None = None,
        returning: str = "new",
        control: Arm | None = None,
        holdout: float | None = None,
        max_norm: float = 1.0,
        intercept: bool | None = None,
        predictions: bool = False,
        policy: str = "auto",
        options: Mapping[str, float] | None = None,
        allow_leaks: bool = False,
        seed: int | None = None,
        store: Store | None = None,
        deadline: float | None = None,
        default_reward: float | None = None,
        default_cost: float = 0.0,
        max_open: int | None = None,
        log: bool = False,
        clock: Callable[[], float] = time.time,
        _noise: Noise | None = None,
        _member: tuple[Shared, int] | None = None,
        _sharing: Sharing | None = None,
    ) -> None:
        settings = self._resumed(ContextualSettings.among(locals()), store)
        place: dict[str, Any] = {"sharing": _sharing, "remote": True} if _sharing else {}
        _member = _member or (start_shared(settings, settings.horizon, _noise, **place), 0)
        if settings.constraint and type(self) is ContextualBandit:
            self.__class__ = ContextualSetBandit  # whose decisions and feedback are about sets
        engine = SetEngine if settings.constraint else ContextualEngine
        self._engine, self.horizon = engine(settings, *_member), settings.horizon
        special = settings.log, settings.holdout, settings.ends, settings.arm_caps
        self._simple = not (any(special) or settings.constraint)
        self._slow_noise = self._engine.learner.setup.size >= SLOW_DRAW
        # The noise does not depend on the number of sites, which may change under a store.
        fixed = ("aggregation", "colluders", "quorum")
        more = {"sharing": {name: getattr(_sharing, name) for name in fixed}} if _sharing else {}
        self._open(store, clock, more=more)

    @classmethod
    def _arguments_from(cls, kept: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
        if sharing := kept.get("sharing"):
            overrides = {
                "_sharing": Sharing(sites=max(sharing["quorum"], 2), **sharing),
                **overrides,
            }
        return super()._arguments_from(kept, overrides)

    @property
    def arms(self) -> tuple[Arm, ...] | None:
        """The arms, in the order of the columns of `probabilities`."""
        with self.tracker.reading:
            return tuple(self._engine.arms) or None

    def estimates(self) -> list[WeightEstimate]:
        """Each weight of the model, with an interval. It comes from releases, so it is private."""
        with self.tracker.reading:
            return views.estimates(self._engine)

    def model(self) -> Model:
        """What has been learnt, as a model that scores people anywhere. It comes from releases."""
        engine = self._engine
        with self.tracker.reading, engine.shared.lock:
            scorer = engine.learner.scorer(engine.site)
            return model_of(engine.inputs, engine.arms, scorer, engine.guarantee.headline())

    def progress(self) -> ContextualProgress:
        """How far the campaign has come. These facts are public."""
        engine, tracker = self._engine, self.tracker
        with tracker.reading:
            due = None if engine.learner.next_sync == NEVER else engine.learner.next_sync
            budget, spend = engine.budget, engine.spend()
            return ContextualProgress(
                decisions=tracker.issued,
                closed=tracker.closed,
                releases=engine.releases_made,
                next_release=due,
                paused=engine.paused,
                open=tracker.open_count,
                budget=budget.amount if budget else None,
                estimated_spend=spend and spend.value,
                stopped=budget is not None and budget.stopped,
                finished=engine.finished,
                changes=engine.changes,
                unlike=engine.learner.unlike(engine.site),
                warnings=tuple(engine.warnings()),
                **self._schedule(),
            )

    def operator_view(self) -> ContextualOperatorView:
        """Exact counts and money, for the operator only."""
        with self.tracker.reading as tracker:
            settled = tracker.closed + tracker.held_totals()[0]
            counts, engine = (tracker.issued, settled, tracker.issued - settled), self._engine
            if engine.budget is None:
                return ContextualOperatorView(*counts)
            return ContextualOperatorView(*counts, **self._books())

    def operator_log(self) -> "pl.DataFrame":
        """Every closed decision with its features and probability. It needs `log=True`."""
        with self.tracker.reading:
            return views.log_frame(self._engine, self.tracker.log())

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
        engine, added = self._engine, arm_names(arms, "arms")
        if not engine.arms:
            raise InvalidInput("This bandit has no arms=. Add a row to actions instead.")
        if engine.learner.setup.costs:
            raise InvalidInput(
                "Arms cannot be added under a budget or a constraint. Declare them all at the "
                "start, and pause those that must wait."
            )
        with self.tracker:
            learner, names = engine.learner, list(arm_names([*engine.arms, *added], "arms"))
            learner.check_more_arms(len(added))
            learner.add_models(len(added))
            self._slow_noise = learner.size >= SLOW_DRAW
            engine.set_arms(names, np.append(engine.active, [True] * len(added)))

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
        engine = self._engine
        with self.tracker:
            engine.learner.check_warm_start(engine.site, overlap=bool(overlap))
            records = past_records(engine, rewards, contexts, arms, actions, costs, predicted)
            if names := people_of(people, len(records.rows)):
                records.models[
                    ~np.array(self.tracker.covered(self.tracker.hashed_people(names)))
                ] = -1
            with engine.shared.lock:
                engine.learner.warm_start(engine.site, records, overlap=bool(overlap))
            self.tracker.count_visits(self.tracker.hashed_people(names))
            engine.repace()


class ContextualSetBandit(SetDeciding, ContextualBandit):  # type: ignore[misc]
    """What `ContextualBandit(constraint=...)` makes."""


def start_shared(
    settings: ContextualSettings, decisions: int | None, noise: Noise | None, **place: Any
) -> Shared:
    """A live learner, with secure noise unless some is injected. `place` joins it to others."""
    shares = contextual_shares(settings)
    if settings.half_life and place.get("remote"):
        raise InvalidInput("The sites of a network share one model, so none can set half_life.")
    remote, rest = place.get("remote"), shares.rest(settings.privacy)
    setup = Setup(
        shape=settings.inputs.shape,
        # A networked site adds the noise that was agreed, whatever else it spends ε on.
        privacy=settings.privacy if remote else rest,
        limit=rest if remote and rest != settings.privacy else None,
        decisions=decisions,
        policy=settings.policy,
        options=settings.options,
        layout=settings.inputs.layout,
        costs=_known_costs(settings),
        constraint=settings.constraint,
        half_life=settings.half_life,
        **place,
    )
    seed = secrets.randbits(62) if settings.seed is None else settings.seed
    return Shared(start_learner(setup, noise or SecureNoise(), seed), shares)


def _known_costs(settings: ContextualSettings) -> CostModel | None:
    """What the settings say of each arm's cost, for outcomes that run from 0 to 1."""
    if (costs := settings.costs) is None:
        # Sets are compared by expected rewards, which the policy works out along with costs.
        return (
            CostModel(*np.zeros((3, len(settings.constraint.arms))))
            if settings.constraint
            else None
        )
    span, none = costs.high - costs.low, np.zeros(len(costs.low))
    return (
        CostModel(costs.low, none, span)
        if costs.prices is None
        else CostModel(costs.low, span, none)
    )
