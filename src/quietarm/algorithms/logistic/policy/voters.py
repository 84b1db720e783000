"""The default policy: logistic models drawn from the posterior vote for an action.

An action's probability is its share of the votes, so it is exact. With a budget, a voter chooses
the largest expected reward less its price of money times the expected cost.
"""

from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.logistic.policy.fitting import LogisticFit
from quietarm.algorithms.logistic.policy.pooling import OWN_SLOPES, Posterior
from quietarm.policies.contextual.votes import VOTERS, score
from quietarm.policies.interface import Policy

# Each pair of voters' share of `exploration`. One is wide, so that no arm is shut out for good.
_WIDTHS = np.array([1.0] * 15 + [3.0])
# People differ, so slopes are explored whatever is chosen, and their draws can be narrower.
_SLOPES = 0.75
# As arms' own slopes grow through these log odds, optimism grows to this multiple of `exploration`.
_STRONG, _BONUS = (0.6, 1.0), 3.5
# The columns of an arm's costs.
_FIXED, _PER_REWARD, _SPAN = range(3)


class Voters(NamedTuple):
    """The weights of a row, and then an offset: for each model's reward, and then for its cost."""

    weights: np.ndarray  # (outcomes × models, row + 1, VOTERS)


def start(
    fitted: LogisticFit, generator: np.random.Generator, *, exploration: float = 0.4
) -> Voters:
    """Draw the voters. With nothing to go on, and no money to mind, they all tie."""
    releases, layout = fitted.releases, fitted.releases.layout
    weights = np.zeros((len(fitted.posteriors) * releases.blocks.models, layout.width + 1, VOTERS))
    if (informed := fitted.informed) or layout.predictions or releases.costs:
        widths = _WIDTHS * (exploration if informed or layout.predictions else 1.0)
        if informed and releases.blocks.dim:
            widths = np.outer([1, *[_SLOPES] * releases.blocks.dim], widths)
        drawn = [posterior.draw(widths, generator) for posterior in fitted.posteriors]
        drawn[0][:, 0] += _optimism(fitted.posteriors[0])[:, None] * exploration
        weights[:, [-1, *layout.columns]] = fitted.basis.T @ np.concatenate(drawn)
    return Voters(weights)


def _optimism(posterior: Posterior) -> np.ndarray:
    """A bonus for the arms about which least is known, where arms suit very different people.

    An arm that does badly on average may then be the best for some, whom it must meet to find out.
    """
    variances = (posterior.own**2).sum(axis=2)
    doubt = np.sqrt(variances[:, 0] + variances[:, 1:].mean(axis=1))
    return np.interp(posterior.sizes[OWN_SLOPES], _STRONG, (0, _BONUS)) * (doubt - doubt.mean())


@lean
def score_actions(
    voters: np.ndarray, costs: np.ndarray, prices: np.ndarray, rows: np.ndarray, work: np.ndarray
) -> None:
    """Write what each action is worth to each voter into `work`, which has two spare rows.

    Without `costs` that is the reward's log odds.
    """
    spare = len(work) - 2
    for action in range(spare):
        row = action % len(rows)
        score(voters, action % len(voters), rows, row, work, action)
        if len(costs):
            fixed, per_reward = costs[action, _FIXED], costs[action, _PER_REWARD]
            for v in range(work.shape[1]):
                reward = _chance(work[action, v])
                work[action, v] = reward - prices[v] * (fixed + per_reward * reward)
            span = costs[action, _SPAN]
            if span > 0:
                score(voters, len(costs) + action, rows, row, work, spare)
                for v in range(work.shape[1]):
                    cost = span * _chance(work[spare, v])
                    work[action, v] -= prices[v] * cost


@lean
def _chance(logit: float) -> float:
    """The logistic function, through a Padé form of exp that a loop can do several at a time."""
    t = min(max(logit, -20.0), 20.0) / 16
    even = 1 + t * t / 3
    up, down = (even + t) ** 2, (even - t) ** 2
    up, down = up * up, down * down
    return up * up / (up * up + down * down)


POLICY = Policy(
    name="logistic-thompson", label="Default", start=start, releases="moments", automatic=True
)
