"""`ContextualBandit`: its settings, what it has learnt, and changes to a running campaign."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from quietarm._checks import number, place_of, shown, whole
from quietarm.errors import InvalidInput, StoreError, UnsafeUse
from quietarm.learners.contextual.schedule import NEVER
from quietarm.learners.contextual.setup import Setup, check_size
from quietarm.learners.contextual.start import start_learner
from quietarm.learners.contextual.toeplitz import ToeplitzLearner
from quietarm.live.contextual import views
from quietarm.live.contextual.deciding import Deciding, checked_people, checked_rewards
from quietarm.live.contextual.engine import Engine, Shared
from quietarm.live.tracker import DecisionTracker, Name, Store, stored_settings
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.linear_sums import add_record, scale_rows
from quietarm.privacy.noise import Noise, SecureNoise
from quietarm.privacy.settings import Privacy
from quietarm.settings.features import listed
from quietarm.settings.inputs import Arm, Inputs, arm_names

if TYPE_CHECKING:
    import polars as pl


class ContextualBandit(Deciding):
    """Chooses an action for each person, and learns a linear model without revealing anyone.

    With `arms`, each arm has its own model of the person's `context`. Without, one model scores
    the rows of `actions`. Features are vectors of `dim` numbers, or named as `features` declares.
    A vector longer than `max_norm` is scaled down to it.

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

    def __init__(
        self,
        dim: int | None = None,
        *,
        privacy: Privacy | None,
        arms: Iterable[Arm] | None = None,
        features: Mapping[str, Any] | None = None,
        reward_range: tuple[float, float] = (0, 1),
        horizon: int | None = None,
        max_norm: float = 1.0,
        intercept: bool | None = None,
        policy: str = "auto",
        options: Mapping[str, float] | None = None,
        allow_leaks: bool = False,
        seed: int | None = None,
        store: Store | None = None,
        deadline: float | None = None,
        default_reward: float | None = None,
        max_open: int | None = None,
        log: bool = False,
        clock: Callable[[], float] = time.time,
        _noise: Noise | None = None,
        _member: tuple[Shared, int] | None = None,
    ) -> None:
        model = Inputs(dim, arms, features, reward_range, max_norm, intercept)
        self.horizon = None if horizon is None else whole(horizon, "horizon")
        low, high = model.scaling.low, model.scaling.high
        default = low if default_reward is None else number(default_reward, "default_reward")
        if not low <= default <= high:
            raise InvalidInput(f"default_reward is {default:g}. Put it within reward_range.")
        if _member is None:
            plan = Setup(
                shape=model.shape,
                privacy=privacy,
                decisions=self.horizon,
                policy=policy,
                options=options,
                **self._place(),
            )
            _member = start_shared(plan, allow_leaks, seed, _noise), 0
        self._engine = Engine(model, *_member, default, deadline is not None)
        plan = self._engine.group.plan
        self.policy = plan.policy
        settings = model.settings() | {
            "privacy": privacy and asdict(privacy),
            "horizon": self.horizon,
            "policy": plan.policy,
            "options": plan.options,
            "seed": None if seed is None else int(seed),
            "default_reward": default,
        }
        if plan.remote:
            # The noise does not depend on the number of sites, which may change under a store.
            fixed = ("aggregation", "colluders", "quorum")
            settings["sharing"] = {name: getattr(plan.sharing, name) for name in fixed}
        self.tracker = DecisionTracker(
            self._engine,
            kind="contextual",
            settings=settings,
            visits=privacy.visits if privacy else None,
            store=store,
            deadline=deadline,
            max_open=max_open,
            log=log,
            clock=clock,
        )

    def _place(self) -> dict[str, Any]:
        """The fields of the plan that say how this site joins others."""
        return {}

    @classmethod
    def reopen(cls, store: Store, **overrides: Any) -> "Self | ContextualBandit":
        """Open a store with the arguments that it was made with."""
        from quietarm.live.contextual.remote import RemoteSite

        settings = dict(stored_settings(store) or {})
        if settings.pop("kind", None) != "contextual":
            raise StoreError("This store holds no contextual bandit. Check its path.")
        settings["privacy"] = settings["privacy"] and Privacy(**settings["privacy"])
        settings["features"] = settings["features"] and dict(settings["features"])
        arguments: dict[str, Any] = settings | {"store": store, "allow_leaks": True} | overrides
        if sharing := arguments.pop("sharing", None):
            return RemoteSite(**{"sites": max(sharing["quorum"], 2)} | sharing | arguments)
        return cls(**arguments)

    @property
    def guarantee(self) -> Guarantee:
        """What is promised. `str()` explains it."""
        with self.tracker:
            return self._engine.guarantee

    @property
    def arms(self) -> tuple[Arm, ...] | None:
        """The arms, in the order of the columns of `probabilities`."""
        with self.tracker:
            return tuple(self._engine.arms) or None

    def estimates(self) -> list[views.Estimate]:
        """Each weight of the model, with an interval. It comes from releases, so it is private."""
        with self.tracker:
            return views.estimates(self._engine)

    def progress(self) -> views.Progress:
        """How far the campaign has come. These facts are public."""
        engine, tracker = self._engine, self.tracker
        with tracker:
            due = None if engine.group.next_sync == NEVER else engine.group.next_sync
            paused = tuple(arm for arm in engine.arms if not engine.active[engine.places[arm]])
            releases = engine.releases_made
            return views.Progress(
                tracker.issued, tracker.closed, self.horizon, releases, due, paused
            )

    def operator_view(self) -> views.OperatorView:
        """Exact counts, for the operator only."""
        with self.tracker as tracker:
            settled = tracker.closed + len(tracker.held())
            return views.OperatorView(tracker.issued, settled, tracker.issued - settled)

    def operator_log(self) -> "pl.DataFrame":
        """Every closed decision with its features and probability. It needs `log=True`."""
        with self.tracker:
            return views.log_frame(self._engine, self.tracker.log())

    def pause(self, arm: Arm) -> None:
        """Stop choosing an arm. Its open decisions can still be answered."""
        self._set_active(arm, False)

    def resume(self, arm: Arm) -> None:
        """Choose a paused arm again."""
        self._set_active(arm, True)

    def _set_active(self, arm: Arm, active: bool) -> None:
        engine = self._engine
        if not engine.arms:
            raise InvalidInput("This bandit has no arms=. Leave the row out of actions instead.")
        with self.tracker:
            flags = engine.active.copy()
            flags[place_of(arm, engine.places)] = active
            engine.set_arms(engine.arms, flags)

    def add_arms(self, arms: Iterable[Arm]) -> None:
        """Add arms, which start knowing nothing. The guarantee stays as it is."""
        engine, added = self._engine, arm_names(arms)
        if not engine.arms:
            raise InvalidInput("This bandit has no arms=. Add a row to actions instead.")
        with self.tracker:
            group, names = self._lone_group("Adding arms"), arm_names(engine.arms + added)
            check_size(1, group.shape._replace(models=len(names)))
            group.add_models(len(added))
            engine.set_arms(names, np.append(engine.active, [True] * len(added)))

    def warm_start(
        self,
        *,
        rewards: Any,
        contexts: Any = None,
        arms: Any = None,
        actions: Any = None,
        people: Sequence[Name | None] | None = None,
        overlap: bool = False,
    ) -> None:
        """Learn from past rows, through one private release. This can be done once.

        Pass each row's `contexts` and chosen `arms`, or as `actions` the chosen action's features.
        A row counts as a visit by its person. If unnamed people of these rows may come again, say
        `overlap=True`: the guarantee then adds both releases up, and its ε rises.
        """
        engine, model = self._engine, self._engine.model
        raw = model.rows(model.given(contexts, actions, "contexts"), "The past rows")
        scaled = model.scaling.rewards(checked_rewards(rewards))
        rows, people = np.empty((len(raw), model.shape.dim)), checked_people(people, len(raw))
        if not scale_rows(raw, model.scaling.max_norm, model.scaling.constant, rows):
            raise InvalidInput("The past rows hold NaN or an infinity. Fill them in, or drop them.")
        if (arms is None) != (model.arms is None):
            raise InvalidInput(
                "Pass arms=, the arm of each past row, with contexts= and only then."
            )
        with self.tracker:
            group, places = self._lone_group("A warm start"), [0] * len(rows)
            if arms is not None:
                places = [place_of(arm, engine.places) for arm in listed(arms, "arms")]
            if not 0 < len(rows) == len(places) == len(scaled):
                raise InvalidInput(
                    f"There are {len(rows)} past rows, {len(places)} arms and {len(scaled)} "
                    "rewards. Pass at least one row, and one of each for every row."
                )
            if group.warmth:
                raise UnsafeUse("This bandit has had its warm start. Another would spend privacy.")
            sums = np.zeros(group.shape.size, np.int64)
            for row in np.flatnonzero(self.tracker.covered(people)) if people else range(len(rows)):
                add_record(sums, places[row], rows[row], scaled[row])
            group.warm_start(sums, overlap=bool(overlap))
            self.tracker.count_visits(people)

    def _lone_group(self, what: str) -> ToeplitzLearner:
        group = self._engine.group
        if not isinstance(group, ToeplitzLearner) or group.plan.sharing.sites > 1:
            raise InvalidInput(f'{what} needs policy="auto", at a site that is in no federation.')
        return group


def start_shared(plan: Setup, allow_leaks: bool, seed: int | None, noise: Noise | None) -> Shared:
    """A live group, with secure noise unless a test injects its own."""
    seed = secrets.randbits(62) if seed is None else whole(seed, "seed", least=0)
    group = start_learner(plan, noise or SecureNoise(), seed)
    if group.guarantee.leaks and allow_leaks is not True:
        raise UnsafeUse(
            f"{shown(plan.policy)} does not deliver the privacy that it claims. "
            f'{" ".join(group.guarantee.leaks)} Use policy="auto", or pass allow_leaks=True.'
        )
    return Shared(group)
