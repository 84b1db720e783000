"""Keeping a policy's plan current, in the same way for the live bandit and the simulator."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from quietarm.algorithms.planned_index.policy.plans import SetPlan
from quietarm.algorithms.planned_index.releases import LONE_SKEW
from quietarm.constraints.structure import Structure
from quietarm.policies.interface import Policy
from quietarm.releases.arms import COST, Campaign

if TYPE_CHECKING:
    from quietarm.algorithms.planned_index.learner import ClippedLearner


class Planner:
    """Makes a new plan when the last has run out, or when there is new evidence.

    Both happen on public facts. The plan is part of the stored state, never a cache, so whether a
    process has had to load that state cannot show in a decision.
    """

    def __init__(
        self, policy: Policy, options: Mapping[str, object], learner: "ClippedLearner"
    ) -> None:
        self._policy, self._options, self._learner = policy, options, learner
        self.guesses: np.ndarray | None = None  # the user's, at each arm's mean cost
        self.least_price, self.lone_skew = 0.0, LONE_SKEW
        self.ladders: tuple[np.ndarray, ...] = ()
        self.plan, self._events = (
            SetPlan(np.zeros((0, 1), np.int64), np.zeros(0), np.zeros(0), 0),
            0,
        )

    def current(self, structure: Structure, campaign: Campaign, round_number: int) -> SetPlan:
        """The plan for this round."""
        learner, policy = self._learner, self._policy
        if round_number > self.plan.last_round or self._events != learner.events:
            assert policy.plan is not None
            options = policy.start(campaign, **self._options)
            evidence = learner.evidence()._replace(
                most_costs=self._most_costs(campaign),
                least_price=self.least_price,
                ladders=self.ladders,
                lone_skew=self.lone_skew,
            )
            made = policy.plan(options, structure, campaign, evidence, round_number)
            learner.follow(made[1])
            self.plan, self._events = made[0], learner.events
        return self.plan

    def _most_costs(self, campaign: Campaign) -> np.ndarray | float:
        """Each guess, unless the arm's releases lie above it and are not mostly noise."""
        if self.guesses is None:
            return np.inf
        measured, span = self._learner.measured(), campaign.span[COST]
        least = campaign.low[COST] + span * (measured.means[COST] - measured.variances[COST] ** 0.5)
        return np.where((measured.counts > 0) & (least > self.guesses), np.inf, self.guesses)

    def expire(self) -> None:
        """End the plan, because the campaign's settings have changed."""
        self.plan = self.plan._replace(last_round=0)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        *arrays, last_round = self.plan
        return dict(zip(_NAMES, [*arrays, np.array([last_round, self._events])], strict=True))

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        sets, bounds, priorities, clock = (state[name] for name in _NAMES)
        last_round, self._events = clock.tolist()
        self.plan = SetPlan(sets, bounds, priorities, last_round)


_NAMES = "plan_sets", "plan_bounds", "plan_priorities", "plan_clock"
