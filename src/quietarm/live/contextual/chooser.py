"""How a contextual campaign chooses and learns: one site's end of a shared learner."""

import json
import secrets
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._jit.shortcut import Shortcut
from quietarm._values import Arm
from quietarm.algorithms.contextual.base import ContextualLearner
from quietarm.algorithms.contextual.registry import LOGISTIC
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.start import start_learner
from quietarm.algorithms.fixed import weights_of
from quietarm.algorithms.logistic.releases import CostModel
from quietarm.design.shares import Shares, contextual_shares, contextual_terms, learner_may_gain
from quietarm.errors import InvalidInput
from quietarm.live.chooser import ArmFindings, Chooser
from quietarm.live.contextual import kernels, views
from quietarm.live.contextual.earlier import earlier_evidence
from quietarm.live.contextual.offers import Offers
from quietarm.live.contextual.tickets import ContextualTickets
from quietarm.live.order import AnswerOrder
from quietarm.live.tickets import DecisionRequest
from quietarm.money.budget import Budget
from quietarm.money.pacer import Pacer
from quietarm.money.total_spend import TotalSpend
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import SLOW_DRAW, Noise, SecureNoise
from quietarm.settings.contextual import ContextualSettings
from quietarm.settings.predictions import checked_predictions

_new: Any = tuple.__new__  # a third of the time of a NamedTuple's own constructor
_PREDICTIONS = "anyone on whom the model behind the predictions was fitted without privacy"
_UNLIKE = "This site is unlike the rest of its federation, so it relies on its own evidence."


class SharedLearner:
    """A learner with the lock that its sites take in turn. A copy gets a lock of its own."""

    def __init__(self, learner: ContextualLearner, shares: Shares) -> None:
        self.learner, self.shares, self.lock = learner, shares, threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedLearner, (self.learner, self.shares)


def start_shared(
    settings: ContextualSettings,
    decisions: int | None,
    noise: Noise | None,
    *,
    exact: bool = True,
    **place: Any,
) -> SharedLearner:
    """A live learner, with secure noise unless some is injected. `place` joins it to others.

    Campaigns that began before version 0.3 add their shares of ε up, and are not `exact`.
    """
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
        costs=_cost_model(settings),
        constraint=settings.constraint,
        half_life=settings.half_life,
        earlier=earlier_evidence(settings, _cost_model(settings)),
        least_price=settings.least_price / (np.ptp(settings.reward_range) or 1),
        **place,
    )
    if exact and settings.privacy and setup.sharing.sites == 1 and setup.policy in LOGISTIC:
        gains = learner_may_gain(settings)
        shares = shares.composed(settings.privacy, gaussian=setup.norm == 2, gains=gains)
        setup = replace(setup, privacy=shares.rest(settings.privacy))
    seed = secrets.randbits(62) if settings.seed is None else settings.seed
    return SharedLearner(start_learner(setup, noise or SecureNoise(), seed), shares)


def _cost_model(settings: ContextualSettings) -> CostModel | None:
    """What the settings say of each arm's cost, for outcomes that run from 0 to 1."""
    if (costs := settings.costs) is None:
        # Sets are compared by expected rewards, which the policy works out along with costs.
        sets = settings.constraint
        return CostModel(*np.zeros((3, len(sets.arms)))) if sets else None
    span, none = costs.high - costs.low, np.zeros(len(costs.low))
    return CostModel(costs.low, *((none, span) if costs.prices is None else (span, none)))


class ContextualChooser(Chooser):
    """Chooses from the learner's releases and a person's own features, so the choice is private."""

    private_arms, ends_at_horizon = True, False
    learner: ContextualLearner
    tickets: ContextualTickets

    def __init__(self, settings: ContextualSettings, shared: SharedLearner, site: int) -> None:
        self.settings, self._shared, self.site = settings, shared, site
        self.learner, self.shares, self.lock = shared.learner, shared.shares, shared.lock
        self.inputs, self.constraint, self.costs = (
            settings.inputs,
            settings.constraint,
            settings.costs,
        )
        setup, costs, (low, high) = self.learner.setup, settings.costs, settings.reward_range
        self.policy, self.options = setup.record, dict(setup.options or {})
        self.slows_spending = self.learner.paces and not (costs and costs.high.all())
        self.terms = contextual_terms(settings, self.shares)
        self.whole_rewards = min(low, low * setup.plays), max(high, high * setup.plays)
        self.seed, self.tickets = self.learner.seed + site, ContextualTickets(settings, [])
        self._priced_at = 0  # the learner's releases when money was last priced
        self.scaling = scaling = self.inputs.scaling
        if settings.minimize:
            # Rewards change places within their range. Only a model through the origin, which no
            # shift suits, gets their negatives.
            centre = (
                low + high - scaling.centre if self.policy.releases == "moments" else scaling.centre
            )
            self.scaling = scaling._replace(centre=centre, spread=-scaling.spread)
        rewards = map(float, self.scaling[2:])
        self._learning = kernels.LearningRules._make(
            [self.tickets.layout, site, bool(settings.arms), *rewards, self.cost_table()]
        )
        self._learn_rows = Shortcut(kernels.learn_rows)
        self.set_arms(self.inputs.arms or [])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None, "_arrays": None}  # which may hold a handle to an oracle

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=state["_shared"].lock)

    def set_arms(self, arms: list[Arm]) -> None:
        """Take on a list of arms, for which the learner has models."""
        self.arms = self.tickets.arms = arms
        self.reward_ends = np.tile(self.settings.reward_range, (len(arms), 1)).T
        self._names = np.frombuffer(json.dumps(arms).encode(), np.uint8)
        self.slow_noise = (
            self.learner.setup.size * max(len(arms), 1) >= SLOW_DRAW * self.inputs.shape.models
        )
        self._arrays: Any = None

    def request(
        self, given: Any, features: np.ndarray, predicted: Any, batch: bool
    ) -> DecisionRequest:
        """A call's checked features, with its predictions checked against the present arms."""
        count, actions = len(features), len(self.arms) or features.shape[1]
        if predicted is not None or self.inputs.predictions:
            people = count if batch else None
            predicted = checked_predictions(self.inputs, predicted, self.arms, actions, people)
            predicted = predicted if predicted is None else predicted * self.settings.sign
        logged = given if self.settings.log and self.inputs.features else None
        return _new(DecisionRequest, (count, batch, actions, features, predicted, logged))

    def spend(self, pacer: Pacer) -> TotalSpend:
        self.offers = Offers(self, pacer)
        return self.offers.spend

    def clipped_to(self) -> np.ndarray:
        return np.array(self.settings.reward_range)[:, None]

    def arrays(self) -> Any:
        """The learner's arrays, with what is needed to draw from them."""
        if self._arrays is None or self._arrays.learner is not self.learner.arrays:
            settings, learner, scaling = self.settings, self.learner, self.inputs.scaling
            rows = float(scaling.max_norm), float(scaling.constant), not self.inputs.features
            rules = kernels.DrawRules(learner.seed, self.site, *rows, settings.holdout or 0.0)
            control = [self.arms.index(arm) for arm in settings.controls]
            if self.constraint:
                (low, high), flags = settings.reward_range, np.isin(range(len(self.arms)), control)
                floor = 0.0 if settings.minimize else low / (high - low or 1)
                sets = self.constraint.structure(), self.tickets.slots, floor
                self._arrays = kernels.SetOfArms(learner.arrays, rules, flags, *sets)
            else:
                uniform = float(learner.setup.option("uniform", 0))
                self._arrays = kernels.OneArm(
                    learner.arrays,
                    rules,
                    [*control, -1][0],
                    uniform,
                    weights_of(self.options, self.arms * settings.is_fixed, settings.controls),
                    settings.holdout_follows_predictions,
                )
        return self._arrays

    def with_notes(
        self,
        tickets: list[bytes],
        first_id: int,
        request: DecisionRequest,
        mask: np.ndarray,
        now: float,
    ) -> list[bytes]:
        """New tickets, each with its features as they were given, and what was allowed."""
        return [
            ticket + views.log_note(self.settings, request, row, mask[row % len(mask)])
            for row, ticket in enumerate(tickets)
        ]

    def pace(self, budget: Budget, available: np.ndarray, decisions: int) -> None:
        """Set the price of money afresh, from the pacer's target and from releases."""
        assert self.offers is not None
        with self.lock:
            self.offers.pace(budget, available, budget.target(decisions))
            self._priced_at = self.learner.received

    def learn(self, table: np.ndarray, outcomes: np.ndarray) -> bool:
        """Add closed decisions to the site's sums, and sync whenever it is time."""
        learner, shortcut, done, count = self.learner, self._learn_rows, 0, len(table)
        while done < count:
            state, stop = learner.arrays, min(count, done + learner.next_sync - learner.seen)
            call = shortcut.call if shortcut.key is state else shortcut.start(state)
            reached = call(state, self._learning, table, outcomes, done, stop)
            learner.advance(abs(reached) - done, self.site if reached < 0 else -1)
            done = abs(reached)
        return self._priced_at != learner.received and self.terms is not None

    def draw_noise_ahead(self, closing: int, still_open: int) -> None:
        """Draw a large model's noise. Only a call that is about to need it waits."""
        learner = self.learner
        if closing and self.settings.deadline is None and not learner.setup.remote:
            learner.prepare(closing, wait=True)
        learner.prepare(still_open, wait=False)

    def clauses(self, shared: list[Clause]) -> list[Clause]:
        """The clauses that every campaign has, after what its callers' mistakes can show."""
        settings = self.settings
        strict = self.inputs.features and settings.unknown_categories == "refuse"
        example = ', as an unknown category does unless unknown_categories="missing"' * bool(strict)
        refusal = f"that a context was refused, which leaves its batch out of the count{example}"
        allowed = "the same for a person's allowed=, if it is malformed or names an unknown arm"
        if settings.control is None:
            allowed += ", or leaves nothing that can be given, which control= prevents"
        elif settings.holdout and not (settings.costs or settings.holdout_follows_predictions):
            allowed += "; and the warning that it leaves out the holdout's control"
        gaps = refusal, allowed, *[_PREDICTIONS] * self.inputs.predictions
        earlier = self.learner.setup.earlier
        return [
            Clause(
                not_covered=gaps,
                earlier=earlier and earlier.spent,
                exact=self.shares.learner_gain > 1,
            ),
            *shared,
        ]

    @property
    def changes(self) -> tuple[int, ...]:
        return tuple(self.learner.changes)

    def warnings(self) -> list[str]:
        """What the operator should know, from releases."""
        return [_UNLIKE] * self.learner.unlike(self.site)

    def arm_findings(self, order: AnswerOrder, *, final: bool) -> ArmFindings:
        """For each arm, about how many people got it, and its reward had everyone got it."""
        with self.lock:
            return views.arm_findings(self, order, final=final).explained()

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {
            "arms": self._names,
            "priced_at": np.array([self._priced_at]),
        } | self.learner.state()

    def reshape(self, state: Mapping[str, np.ndarray]) -> bool:
        if np.array_equal(state["arms"], self._names):
            return False
        arms = json.loads(state["arms"].tobytes())
        if (added := len(arms) - len(self.arms)) > 0:
            self.learner.add_models(added)
        self.set_arms(arms)
        return True

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on the rest of a stored state."""
        self.learner.restore(state)
        self._priced_at, self._arrays = state["priced_at"].item(), None
