"""A contextual learner's part in the compiled steps: an arm or a set for each row, and learning."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import kernel, lean
from quietarm.algorithms.contextual.kernels import (
    add_predictions,
    chances,
    learn,
    mix_uniform,
    pick,
)
from quietarm.algorithms.fixed import fixed_chances
from quietarm.algorithms.linear.sums import scale_rows
from quietarm.algorithms.logistic.policy.sets import mark_best, share_of
from quietarm.algorithms.logistic.policy.voters import score_actions
from quietarm.constraints.structure import Structure
from quietarm.live.chooser import best_predicted, choose_ahead, choose_now
from quietarm.live.contextual.tickets import ACTION, FEATURES, PROBABILITY, ROLE
from quietarm.live.tickets import TicketLayout
from quietarm.money.funds import HIGH, LOW, PRICE, UNLEARNT, cost_of
from quietarm.policies.contextual.interface import WORK
from quietarm.policies.contextual.votes import VOTERS


class DrawRules(NamedTuple):
    """How features become a learner's rows, and how a draw is made from its probabilities."""

    seed: int
    site: int
    max_norm: float
    constant: float
    shorten: bool
    holdout: float  # the share of people who get the control by a coin


class OneArm(NamedTuple):
    """A policy that gives each arm a probability. `control` is -1 if there is none."""

    learner: Any
    rules: DrawRules
    control: int
    uniform: float
    fixed: np.ndarray  # the weights of a plain trial's arms, or empty
    follows_predictions: bool  # whether the holdout does


class SetOfArms(NamedTuple):
    """Voters that each take the best feasible set. `control` flags its arms."""

    learner: Any
    rules: DrawRules
    control: np.ndarray
    structure: Structure
    slots: int
    floor: float  # what is added to each score, so that a reward of 0 scores 0


@lean
def _fill_rows(rules: DrawRules, features: Any, predicted: Any, row: int, rows: np.ndarray) -> bool:
    if not scale_rows(features[row], rules.max_norm, rules.constant, rows, rules.shorten):
        return False
    if predicted is not None:
        add_predictions(rows, features.shape[1], predicted[row])
    return True


@lean
def scale_people(rules: DrawRules, features: Any, predicted: Any, rows: Any, out: Any) -> None:
    """Write the learner's rows for some people. Those of one that are not finite stay zero."""
    for place in range(len(rows)):
        if not _fill_rows(rules, features, predicted, rows[place], out[place]):
            for row in out[place]:
                for j in range(len(row)):
                    row[j] = 0.0


@lean
def _write_chances(
    ticket: np.ndarray, holdout: float, own: float, control: float, same: bool
) -> None:
    """The chance of the policy's choice and that of the control, once the coin is allowed for."""
    ticket[ROLE] = control * (1 - holdout) + holdout
    ticket[PROBABILITY] = ticket[ROLE] if same else own * (1 - holdout)


@choose_ahead.register(OneArm)
@kernel
def _choose_arms(
    arrays: OneArm,
    features: Any,
    predicted: Any,
    mask: np.ndarray,
    all_chances: np.ndarray,
    table: np.ndarray,
    first_id: int,
) -> int:
    rules, actions = arrays.rules, mask.shape[1]
    rows = np.empty(
        (features.shape[1] if predicted is None else actions, table.shape[1] - FEATURES)
    )
    work, spare = np.empty((actions + 2, WORK)), np.empty(actions)
    for i in range(len(table)):
        if not _fill_rows(rules, features, predicted, i, rows):
            return i
        allowed, out = mask[i % len(mask)], all_chances[i] if len(all_chances) else spare
        if len(arrays.fixed):
            fixed_chances(arrays.fixed, allowed, out)
        else:
            chances(arrays.learner, rules.site, rows, allowed, work, out)
        mix_uniform(out, allowed, arrays.uniform)
        table[i, ACTION] = action = pick(out, rules.seed, rules.site, first_id + i)
        control = arrays.control
        if arrays.follows_predictions:
            control = best_predicted(predicted, i, allowed)
        _write_chances(table[i], rules.holdout, out[action], out[control], action == control)
        for j in range(rows.shape[1]):
            table[i, FEATURES + j] = rows[action % len(rows), j]
    return -1


@choose_ahead.register(SetOfArms)
@kernel
def _choose_sets(
    arrays: SetOfArms,
    features: Any,
    predicted: Any,
    mask: np.ndarray,
    all_chances: np.ndarray,
    table: np.ndarray,
    first_id: int,
) -> int:
    state, rules, arms = arrays.learner, arrays.rules, mask.shape[1]
    slot = (table.shape[1] - FEATURES) // arrays.slots
    rows = np.empty((1 if predicted is None else arms, slot - FEATURES))
    work, scores, even = np.empty((arms + 2, VOTERS)), np.empty((VOTERS, arms)), np.empty(VOTERS)
    marks, chosen = np.empty((VOTERS, arms), np.bool_), np.empty(arrays.slots, np.int64)
    voters = state.voters[state.circle_of[rules.site]]
    for i in range(len(table)):
        if not _fill_rows(rules, features, predicted, i, rows):
            return i
        score_actions(voters, state.costs, state.prices[rules.site], rows, work)
        for v in range(VOTERS):
            even[v] = 1 / VOTERS
            for arm in range(arms):
                scores[v, arm] = work[arm, v] + arrays.floor
        mark_best(arrays.structure, scores, mask[i % len(mask)], chosen, marks)
        given, at, same = marks[pick(even, rules.seed, rules.site, first_id + i)], FEATURES, True
        for j in range(table.shape[1]):
            table[i, j] = 0.0
        for arm in range(arms):
            same &= given[arm] == arrays.control[arm]
            if len(all_chances):
                all_chances[i, arm] = _share_with(marks, arm)
            if given[arm]:
                table[i, at + ACTION], table[i, at + ROLE] = arm, 1.0
                for j in range(rows.shape[1]):
                    table[i, at + FEATURES + j] = rows[arm % len(rows), j]
                at += slot
        own, control = share_of(marks, given), share_of(marks, arrays.control)
        _write_chances(table[i], rules.holdout, own, control, same)
    return -1


@lean
def _share_with(marks: np.ndarray, arm: int) -> float:
    votes = 0
    for voter in range(len(marks)):
        votes += marks[voter, arm]
    return votes / len(marks)


@choose_now.register(OneArm)
@choose_now.register(SetOfArms)
@lean
def _chosen_already(arrays: Any, allowed: Any, ticket: Any, id: int, given: bool) -> bool:
    return True


class LearningRules(NamedTuple):
    """How closed decisions become a learner's records. `costs` is empty without a budget."""

    layout: TicketLayout
    site: int
    per_arm: bool
    low: float
    high: float
    centre: float
    spread: float
    costs: np.ndarray


@lean
def learn_rows(
    state: Any, rules: LearningRules, table: np.ndarray, outcomes: np.ndarray, start: int, stop: int
) -> int:
    """Learn from some rows, and give the next. It is negated if the site asks for a sync there."""
    layout, costs = rules.layout, rules.costs
    slots = (table.shape[1] - layout.first_slot) // layout.slot_width
    for i in range(start, stop):
        role, asked = int(table[i, ROLE]) - layout.role_offset, False
        counted = role >= 0 and not role & UNLEARNT and table[i, PROBABILITY] > 0
        for slot in range(slots):
            at = layout.first_slot + slot * layout.slot_width
            arm, row = int(table[i, at]), table[i, at + FEATURES : at + layout.slot_width]
            reward, cost = min(max(outcomes[i, slot], rules.low), rules.high), 0.0
            if (
                costs.shape[1]
                and np.isnan(costs[PRICE, arm])
                and costs[HIGH, arm] > costs[LOW, arm]
            ):
                cost = cost_of(costs, arm, reward, outcomes[i, slots + slot]) - costs[LOW, arm]
                cost /= costs[HIGH, arm] - costs[LOW, arm]
            model = arm * rules.per_arm if counted and table[i, at + ROLE] else -1
            asked |= learn(
                state, rules.site, model, row, (reward - rules.centre) / rules.spread, cost
            )
        if asked:
            return -i - 1
    return stop
