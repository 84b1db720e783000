"""Drawing each person's set from the policy's plan, or asking a policy that has no plan."""

import math
from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm._values import Arm
from quietarm.algorithms.fixed import fixed_chances, weights_of
from quietarm.algorithms.planned_index.planner import Planner
from quietarm.algorithms.planned_index.policy.plans import draw_set, stand_in
from quietarm.constraints.structure import KIND, ORACLE
from quietarm.design.budgeted import AnyArmLearner, Design
from quietarm.errors import HorizonReached, InvalidInput
from quietarm.live.chooser import choose_ahead, choose_now
from quietarm.policies.budgeted.interface import choose
from quietarm.releases.arms import COST, Campaign

# The entries of `own`: the id that Python has chosen for, the number of the set that was drawn for
# it or -1, whether the choice is given, and then a set in the form of a plan's.
_ID, _DRAWN, _GIVEN, _SET = range(4)


class PlanArrays(NamedTuple):
    """A plan that holds until its `last_round`, and room for a choice that Python makes."""

    sets: np.ndarray
    bounds: np.ndarray
    last_round: int
    stream: np.ndarray
    own: np.ndarray
    in_campaign: float  # the share of people who count as the policy's rounds
    logged: bool  # whether Python must see every choice


@choose_ahead.register(PlanArrays)
@lean
def _nothing_ahead(
    arrays: PlanArrays,
    features: Any,
    predicted: Any,
    mask: Any,
    chances: Any,
    table: Any,
    first_id: int,
) -> int:
    return -1


@choose_now.register(PlanArrays)
@lean
def _draw(
    arrays: PlanArrays, allowed: np.ndarray, ticket: np.ndarray, id: int, given: bool
) -> bool:
    own, chosen = arrays.own, arrays.own[_SET:]
    if own[_ID] != id:
        own[_DRAWN], own[_GIVEN] = -1, given
        if math.ceil(id * arrays.in_campaign) > arrays.last_round:
            return False
        own[_DRAWN] = draw_set(arrays.bounds, arrays.stream) if given else 0
        chosen, fits = arrays.sets[own[_DRAWN]], not arrays.logged
        for place in range(chosen[0] if len(allowed) else 0):
            fits &= allowed[chosen[1 + place]]
        if not fits:
            return False
    own[_ID] = 0
    for slot in range(1, len(ticket)):
        ticket[slot] = chosen[slot] if slot <= chosen[0] else -1
    return True


class Draws:
    """Keeps `PlanArrays` current. All that it holds in memory follows from stored state.

    With `logged`, `chances` collects each arm's chance by decision id, for its owner to empty.
    """

    campaign: Campaign
    _arrays: PlanArrays

    def __init__(
        self,
        design: Design,
        learner: AnyArmLearner,
        planner: Planner | None,
        in_campaign: float,
        control: list[Arm],
        *,
        logged: bool,
    ) -> None:
        self._design, self._learner, self._planner = design, learner, planner
        self._in_campaign, self._logged = in_campaign, logged
        self._options, self._is_fixed = design.options, design.policy.by_arm
        if self._is_fixed:
            self._options = {"weights": weights_of(design.options, design.constraint.arms, control)}
        self._own = np.zeros(_SET + 1 + design.constraint.max_size, np.int64)
        self.has_oracle = ORACLE in design.constraint.structure().parts[:, KIND]
        self._limits = _oracle_limits(design) if self.has_oracle else []
        self.chances: dict[int, np.ndarray] = {}

    def restart(self, campaign: Campaign, stream: np.ndarray) -> None:
        """Take the campaign as it now is."""
        self.campaign, self._events = campaign, -1
        no_plan = np.zeros((0, 1), np.int64), np.zeros(0), 0
        self._arrays = PlanArrays(*no_plan, stream, self._own, self._in_campaign, self._logged)
        self.drop_cache()

    def drop_cache(self) -> None:
        """Forget whatever a policy without a plan has worked out, which could sway a choice."""
        if self._planner is None:
            self.policy_state = self._design.policy.start(self.campaign, **self._options)

    def arrays(self) -> PlanArrays:
        """The plan, unless there has been a release since it was made."""
        if self._arrays.last_round and self._learner.events != self._events:  # type: ignore[union-attr]
            self._arrays = self._arrays._replace(last_round=0)
        return self._arrays

    def prepare(self, id: int, allowed: np.ndarray) -> None:
        """Make a new plan, or a choice for this person alone."""
        if not self.campaign.active.any():
            raise HorizonReached("Every arm has reached its cap, or is paused.")
        design, own, round_number = self._design, self._own, math.ceil(id * self._in_campaign)
        structure, campaign = design.constraint.structure(), self.campaign
        active = campaign.active & allowed if len(allowed) else campaign.active
        chances = np.full(len(active), np.nan) if self._logged else None  # a kernel does not tell
        if self._planner is None:
            seen = structure, campaign._replace(active=active), self._learner.releases, round_number
            own[_SET] = own[_GIVEN] and choose(
                self.policy_state, *seen, self._arrays.stream, own[_SET + 1 :]
            )
            if self._is_fixed and chances is not None:
                fixed_chances(self.policy_state.weights, active, chances)
        elif own[_DRAWN] < 0:
            plan = self._planner.current(structure, campaign, round_number)
            for number in range(len(plan.sets) if self._limits else 0):
                self._check_oracle(plan.arms(number))
            self._events = self._learner.events  # type: ignore[union-attr]
            self._arrays = PlanArrays(
                plan.sets, plan.bounds, int(plan.last_round), *self._arrays[3:]
            )
            return
        else:
            arms = self._planned_arms(own.item(_DRAWN), active)
            own[_SET : _SET + 1 + len(arms)] = len(arms), *arms
            if chances is not None:
                chances[:] = 0
                for number, chance in enumerate(np.diff(self._arrays.bounds, prepend=0).tolist()):
                    chances[self._planned_arms(number, active)] += chance
        self._check_oracle(own[_SET + 1 : _SET + 1 + own[_SET]])
        own[_ID] = id
        if chances is not None:
            self.chances[id] = np.minimum(chances, 1.0)

    def _planned_arms(self, number: int, active: np.ndarray) -> np.ndarray:
        """One of the plan's sets, with stand-ins for the arms that a person may not have."""
        assert self._planner is not None
        plan = self._planner.plan
        if active[arms := plan.arms(number)].all():
            return arms
        return stand_in(plan, arms, self._design.constraint.structure(), active)

    def _check_oracle(self, places: np.ndarray) -> None:
        for weights, most in self._limits:
            if weights[places].sum() > most:
                raise InvalidInput(
                    "is_independent is not a matroid: it allows a set that is larger or dearer "
                    "than any that greedy finds, on which the cap and the noise rely. Fix it, or "
                    "join several matroids with AnyOf."
                )


def _oracle_limits(design: Design) -> list[tuple[np.ndarray, float]]:
    """Weights whose largest total the design relies on, where a user's oracle could belie it."""
    span, largest_total = design.high - design.low, design.constraint.largest_total
    counted = design.terms.largest_costs.astype(float), (span > 0).sum(axis=0).astype(float)
    limits = [(weights, largest_total(weights)) for weights in counted]
    return [*limits, (span[COST], largest_total(span[COST]) * (1 + 1e-13))]
