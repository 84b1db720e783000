"""Lists, holds that follow the chosen arm, and people who come back."""

import warnings
from typing import Any

import numpy as np

from quietarm.audit.privacy.checks import AuditNoise, Check, ClaimedPrivacy, checkpoint, group_size
from quietarm.errors import QuietarmWarning
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.holdout import CAMPAIGN, add_reward, capped_reward
from quietarm.money import meter
from quietarm.money.blocks import MEAN, add_hold
from quietarm.money.lists import least_price
from quietarm.money.reserves import GrantRequest
from quietarm.privacy.settings import Privacy
from quietarm.privacy.totals import GRID

_CAP = 3  # on a person's cost and on their reward, where an offer costs at most 1


def _engine(privacy: Privacy, **settings: Any) -> Any:
    money: Any = {"budget": 3000 / privacy.epsilon, "cost_per_reward": {1: 1}, "control": 0}
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        return ContextualBandit(dim=1, arms=[0, 1], privacy=privacy, **money | settings)._engine


def price_check(name: str, privacy: Privacy) -> Check:
    """Those who differ add to a list's cost at the lowest price alone, or at all the others."""
    epsilon = _engine(privacy).budget.spend.blocks.epsilon
    people, lowest = group_size(epsilon, 2), np.arange(8) == 0

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        curves = (lowest == side)[None] * people * GRID
        found = [least_price(curves, np.zeros(1), epsilon, noise) for _ in range(runs)]
        return np.array(found)[:, None] == 0

    claim = ClaimedPrivacy(epsilon)
    return Check(name, "the price that is found", experiment, claim, runs=4_000, people=people)


def holds_check(name: str, privacy: Privacy) -> Check:
    """Those who differ hold nothing in one input and the most in the other, among a crowd."""
    blocks = _engine(privacy).budget.spend.blocks
    people = group_size(blocks.epsilon)
    crowd, arrays = 20 * people * privacy.visits, blocks.arrays()

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        blocks.begin(0, 0)
        for visit in range(crowd):
            add_hold(arrays, 99.0 * side if visit < people * privacy.visits else 0.5)
        waiting, rows = arrays.total.copy(), np.zeros((runs, 1))
        for row in rows:
            arrays.total[:] = waiting
            blocks.release(crowd, noise, foreseen=False)
            row[0] = blocks.table[0, MEAN]
        return rows

    claim = ClaimedPrivacy(blocks.epsilon)
    return Check(name, "what a block holds", experiment, claim, runs=4_000, people=people)


def stop_check(name: str, privacy: Privacy, *, returning: bool) -> Check:
    """A test at which those who differ hold the most, and one after that has come back.

    If they are `returning`, those of the other input hold the most by the second test.
    """
    budget = _engine(privacy, per_person={"cost": _CAP} if returning else None).budget
    (stated,) = budget.terms.clause().mechanisms
    people, state = group_size(stated.epsilon, 2), budget.meter
    most = people * budget.terms.worst_round * (_CAP if returning else privacy.visits)
    edge = state[meter.BUDGET] - meter.margin(state) - state[meter.SCALE] - state[meter.WORST_ROUND]
    holds = (0, most * returning), (most, 0)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        rows = np.zeros((runs, 1))
        for row in rows:
            meter.restart(state, state[meter.BUDGET])
            for held in holds[side]:
                budget._test(GrantRequest(edge + held), noise)
                row += not budget.stopped
        return rows == 1

    claim = ClaimedPrivacy(stated.epsilon, stated.delta)
    return Check(name, "the test that fails", experiment, claim, runs=6_000, people=people)


def returning_check(name: str, privacy: Privacy) -> Check:
    """Those who differ buy again and again: before a release in one input, or else after it."""
    caps = {"cost": _CAP, "reward": _CAP}
    engine = _engine(privacy, per_person=caps, holdout=0.1, horizon=1)
    holdout, spend = engine.holdout, engine.budget.spend.total
    epsilon = holdout.clause().mechanisms[0].epsilon + spend.mechanism.epsilon
    people, restore = group_size(epsilon, 3), checkpoint(holdout)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        restore()
        totals, accounts = holdout.totals(), np.zeros((people, 2), np.int64)
        parts, rows = (holdout._stages[0][CAMPAIGN], spend), np.zeros((runs, 2, 2))
        for batch in range(2):
            for total in parts:
                total.array[:] = 0
            for account in [*accounts] * (2 * _CAP):
                reward = capped_reward(totals, CAMPAIGN, float(batch == side), account)
                add_reward(totals, CAMPAIGN, reward, reward)
                spend.add(np.array([reward]))  # The cap on cost ends offers at the same visit.
            for place, total in enumerate(parts):
                waiting = total.array.copy()
                for row in rows:
                    total.array[:] = waiting
                    total.release(noise)
                    row[batch, place] = total.mean().value / total.noise
        return rows.reshape(runs, -1)

    sees = "two releases of the reward and of the spend"
    return Check(name, sees, experiment, ClaimedPrivacy(epsilon), runs=4_000, people=people)


def list_checks(privacy: Privacy) -> list[Check]:
    """The checks that must pass."""
    return [
        price_check("lists, the price", privacy),
        holds_check("lists, what is held", privacy),
        stop_check("the stop, with own holds", privacy, returning=False),
        stop_check("people who come back, the stop", privacy, returning=True),
        returning_check("people who come back, totals", privacy),
    ]
