"""What a campaign releases beside its learner: a holdout's totals, and money with features."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from quietarm._jit import lean
from quietarm.audit.privacy.checks import AuditNoise, Check, ClaimedPrivacy, checkpoint, group_size
from quietarm.errors import BudgetExhausted, QuietarmWarning
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.holdout import CAMPAIGN, HELD, HoldoutTotals, add_reward
from quietarm.money.meter import GRANT, RESERVED
from quietarm.privacy.settings import Privacy

_FREE, _DEAR = "none", "coupon"


def _bandit(privacy: Privacy, **settings: Any) -> ContextualBandit:
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        return ContextualBandit(dim=1, arms=[_FREE, _DEAR], privacy=privacy, seed=0, **settings)


def _offers(privacy: Privacy, budget: float, **settings: Any) -> ContextualBandit:
    return _bandit(privacy, budget=budget, cost_per_reward={_FREE: 0, _DEAR: 1}, **settings)


@lean
def _add_rewards(totals: HoldoutTotals, group: int, rewards: np.ndarray) -> None:
    for reward in rewards:
        add_reward(totals, group, reward, reward)


def holdout_check(name: str, privacy: Privacy, group: int) -> Check:
    """The people who differ are in one `group`, with rewards far below or far above the range."""
    holdout = _bandit(privacy, control=_FREE, holdout=0.5, horizon=1)._engine.holdout
    assert holdout is not None
    epsilon = privacy.epsilon if group == HELD else holdout.clause().epsilon
    people, restore = group_size(epsilon), checkpoint(holdout)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        rows, rewards = [], np.full(people * privacy.visits, 9.0 if side else -9.0)
        for _ in range(runs):
            restore()
            _add_rewards(holdout.totals(), group, rewards)
            holdout.release_if_due(noise)
            holdout.flush(noise)
            means = (holdout.means(final=final)[group] for final in (False, True))
            rows.append([mean.value for mean in means if mean])
        return np.array(rows)

    sees = "a group's mean, on the way and at the finish"
    return Check(name, sees, experiment, ClaimedPrivacy(epsilon), runs=4_000, people=people)


def spend_check(name: str, privacy: Privacy) -> Check:
    """The people who differ cost nothing in one input, and the most in the other."""
    budget: Any = _offers(privacy, 1e4 / privacy.epsilon)._engine.budget
    spending, epsilon = budget.spend, budget.spend.total.mechanism.epsilon
    people, restore = group_size(epsilon), checkpoint(spending)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        rows, costs = [], np.full(people * privacy.visits, float(side))
        for _ in range(runs):
            restore()
            spending.total.add(costs)
            spending.release(noise)
            rows.append([spending.released()[0]])
        return np.array(rows)

    sees = "the released spend"
    return Check(name, sees, experiment, ClaimedPrivacy(epsilon), runs=4_000, people=people)


def offers_check(name: str, privacy: Privacy, *, broken: bool = False) -> Check:
    """One person gets the free arm in one input and redeems a coupon in the other. Then a crowd
    asks for more than the budget can hold, and the campaign is played to its end.

    Holds are flat. The `broken` bandit refuses by what the chosen arm can cost.
    """
    budget = round(100 / privacy.epsilon) + 20

    def offer(bandit: ContextualBandit, count: int, arm: str) -> np.ndarray:
        return bandit.decide_many(contexts=np.zeros((count, 1)), allowed=[arm]).ids

    def observe(bandit: ContextualBandit, side: int) -> list[float]:
        money, person = bandit._engine.budget, offer(bandit, 1, _DEAR if side else _FREE)
        assert money is not None
        if broken and not side:
            money.meter[[RESERVED, GRANT]] += np.array([-1, 1]) * money.terms.worst_round
        crowd = offer(bandit, 2 * budget, _DEAR)
        bandit.feedback_many(person, [side])
        bandit.feedback_many(crowd, np.arange(len(crowd)) < 0.64 * budget)
        later, spend = 0, bandit.progress().estimated_spend or 0.0
        with suppress(BudgetExhausted):
            while True:
                later += len(ids := offer(bandit, group_size(privacy.epsilon, 3), _DEAR))
                bandit.feedback_many(ids, np.full(len(ids), 0.25))
        return [len(crowd), spend, later]

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        bandit, rows = _offers(privacy, budget, hold="flat", _noise=noise), []
        restore = checkpoint(bandit._engine)
        for _ in range(runs):
            restore()
            rows.append(observe(bandit, side))
        return np.array(rows)

    return Check(
        name,
        "who is admitted, the estimated spend, and the stop",
        experiment,
        privacy,
        runs=100 if broken else 200,
        expected="leak" if broken else "private",
    )


def campaign_checks(privacy: Privacy) -> list[Check]:
    """The checks that must pass."""
    return [
        holdout_check("holdout, those in it", privacy, HELD),
        holdout_check("holdout, the others", privacy, CAMPAIGN),
        spend_check("offers, released spend", privacy),
        offers_check("offers, whole campaign", privacy),
    ]
