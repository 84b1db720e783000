"""Choosing the sets of rounds that have been admitted, and reserving what they can cost."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.planned_index.planner import Planner
from quietarm.algorithms.planned_index.policy.plans import SetPlan, draw_set, stand_in
from quietarm.constraints import Arm
from quietarm.constraints.structure import KIND, ORACLE
from quietarm.design.budgeted import AnyArmLearner, Design
from quietarm.errors import InvalidInput
from quietarm.live.budgeted.tickets import Tickets
from quietarm.money.budget import Budget
from quietarm.money.rounds import open_round
from quietarm.policies.budgeted.interface import choose
from quietarm.releases.arms import COST, Campaign


class Choice(NamedTuple):
    """A ticket, and the names of its arms."""

    ticket: bytes
    arms: tuple[Arm, ...]


@lean
def _draw_rounds(
    sets: np.ndarray,
    bounds: np.ndarray,
    stream: np.ndarray,
    meter: np.ndarray,
    pulls: np.ndarray,
    largest_costs: np.ndarray,
    drawn: np.ndarray,
) -> int:
    """Fill `drawn` with numbers of a plan's sets, open a round for each, and give the last."""
    number = 0
    for row in range(len(drawn)):
        drawn[row] = number = draw_set(bounds, stream)
        open_round(meter, pulls, largest_costs, sets[number, 1:], sets[number, 0])
    return number


class Chooser:
    """Asks the policy's kernel in every round. A `mask` says which arms a person may be given."""

    campaign: Campaign

    def __init__(
        self, design: Design, tickets: Tickets, learner: AnyArmLearner, budget: Budget
    ) -> None:
        self._design, self._tickets, self._learner, self._budget = design, tickets, learner, budget
        self.structure, self._largest = design.constraint.structure(), design.terms.largest_costs
        self._chosen = np.zeros(design.constraint.max_size, np.int64)
        self._limits = _oracle_limits(design) if ORACLE in self.structure.parts[:, KIND] else []

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A copied structure would hold a handle to an oracle that is not its own.
        vars(self).update(state, structure=state["_design"].constraint.structure())

    def restart(self, campaign: Campaign) -> None:
        """Take the campaign as it now is."""
        self.campaign = campaign
        self.drop_cache()

    def drop_cache(self) -> None:
        """Forget whatever is not stored and could sway a choice."""
        self._state = self._design.policy.start(self.campaign, **self._design.options)

    def one(self, round_number: int, stream: np.ndarray, mask: np.ndarray | None = None) -> Choice:
        """Choose for one round, and open it."""
        campaign, learner, chosen = self.campaign, self._learner, self._chosen
        if mask is not None:
            campaign = campaign._replace(active=campaign.active & mask)
        seen = self.structure, campaign, learner.releases, round_number
        return self._opened(chosen[: choose(self._state, *seen, stream, chosen)])

    def many(self, round_number: int, count: int, stream: np.ndarray) -> np.ndarray:
        """The same for as many of `count` rounds as is convenient: a row of objects for each."""
        return _table([self.one(round_number, stream)])

    def chances(self, round_number: int, mask: np.ndarray | None) -> np.ndarray:
        """The chance that each arm is in this round's set. A kernel does not tell."""
        return np.full(len(self._largest), np.nan)

    def _opened(self, places: np.ndarray) -> Choice:
        choice = self._choice(places)
        open_round(self._budget.meter, self._learner.pulls, self._largest, places, len(places))
        return choice

    def _choice(self, places: np.ndarray) -> Choice:
        for weights, most in self._limits:
            if weights[places].sum() > most:
                raise InvalidInput(
                    "is_independent is not a matroid: it allows a set that is larger or dearer "
                    "than any that greedy finds, on which the cap and the noise rely. Fix it, or "
                    "join several matroids with AnyOf."
                )
        ticket = self._tickets.write(self._budget.term, places)
        return Choice(ticket, self._tickets.read(ticket).arms)


class PlanChooser(Chooser):
    """Draws from the planner's plan. All that it keeps in memory follows from that plan."""

    def __init__(self, planner: Planner, *parts: Any) -> None:
        super().__init__(*parts)
        self._planner, self._drawn = planner, np.zeros(1, np.int64)
        self._listed: SetPlan | None = None
        self._choices: list[Choice] = []

    def drop_cache(self) -> None:
        """There is nothing of the kind."""

    def one(self, round_number: int, stream: np.ndarray, mask: np.ndarray | None = None) -> Choice:
        """Choose for one round, and open it."""
        if mask is not None:
            plan = self._planner.current(self.structure, self.campaign, round_number)
            return self._opened(self._allowed(plan, draw_set(plan.bounds, stream), mask))
        number = self._draw(self._plan(round_number), stream, self._drawn)
        return self._choices[number]

    def many(self, round_number: int, count: int, stream: np.ndarray) -> np.ndarray:
        """The same for as many of `count` rounds as the plan lasts: a row of objects for each."""
        plan = self._plan(round_number)
        drawn = np.empty(min(count, plan.last_round - round_number + 1), np.int64)
        self._draw(plan, stream, drawn)
        return _table(self._choices)[drawn]

    def chances(self, round_number: int, mask: np.ndarray | None) -> np.ndarray:
        """The chance that each arm is in this round's set."""
        plan = self._planner.current(self.structure, self.campaign, round_number)
        chances = np.zeros(len(self._largest))
        for number, chance in enumerate(np.diff(plan.bounds, prepend=0).tolist()):
            chances[self._allowed(plan, number, mask)] += chance
        return np.minimum(chances, 1.0)

    def _allowed(self, plan: SetPlan, number: int, mask: np.ndarray | None) -> np.ndarray:
        arms = plan.arms(number)
        if mask is None or mask[arms].all():
            return arms
        return stand_in(plan, arms, self.structure, self.campaign.active & mask)

    def _plan(self, round_number: int) -> SetPlan:
        plan = self._planner.current(self.structure, self.campaign, round_number)
        if plan is not self._listed:
            self._choices = [self._choice(plan.arms(number)) for number in range(len(plan.sets))]
            self._listed = plan
        return plan

    def _draw(self, plan: SetPlan, stream: np.ndarray, drawn: np.ndarray) -> int:
        meter, pulls = self._budget.meter, self._learner.pulls
        return _draw_rounds(plan.sets, plan.bounds, stream, meter, pulls, self._largest, drawn)


def _table(choices: list[Choice]) -> np.ndarray:
    table = np.empty((len(choices), 2), object)
    for row, choice in zip(table, choices, strict=True):
        row[0], row[1] = choice
    return table


def _oracle_limits(design: Design) -> list[tuple[np.ndarray, float]]:
    """Weights whose largest total the design relies on, where a user's oracle could belie it."""
    span, largest_total = design.high - design.low, design.constraint.largest_total
    counted = design.terms.largest_costs.astype(float), (span > 0).sum(axis=0).astype(float)
    limits = [(weights, largest_total(weights)) for weights in counted]
    return [*limits, (span[COST], largest_total(span[COST]) * (1 + 1e-13))]
