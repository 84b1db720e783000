"""The default policy: logistic models drawn from the posterior vote for an action.

An action's probability is its share of the votes, so it is exact. With a budget, a voter chooses
the largest expected reward less its price of money times the expected cost.
"""

from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm.algorithms.logistic.policy.fitting import LogisticFit
from quietarm.algorithms.logistic.policy.pooling import OWN_SLOPES, Posterior
from quietarm.algorithms.logistic.policy.tuning import FIRST_NAME, NAME
from quietarm.policies.contextual.votes import VOTERS, score
from quietarm.policies.interface import Policy

# Each pair of voters' share of `exploration`. One is wide, so that no arm is shut out for good.
_WIDTHS = np.array([1.0] * 15 + [3.0])
# People differ, so slopes are explored whatever is chosen, and their draws can be narrower.
_SLOPES = 0.75
# Exploring pays as far as later rewards can show through the noise. As their variance grows from
# the first number to the second, in units of the noise, so do the widths of levels and of slopes.
_PROSPECT, _LEVEL_WIDTHS, _SLOPE_WIDTHS = (60, 300), (0.75, 1.1), (0.375, 1.1)
# Where arms suit very different people, their differences and the bonus below explore enough.
_TARGETED_WIDTHS = 0.4, 0.25
# As arms' own slopes grow through these log odds, optimism grows to this multiple of `exploration`,
# times the logarithm of the number of arms. The first version has one multiple for all.
_STRONG, _BONUS, _FIRST_BONUS = (0.6, 1.0), 1.2, 3.5
# The columns of an arm's costs.
_FIXED, _PER_REWARD, _SPAN = range(3)


class Voters(NamedTuple):
    """The weights of a row, and then an offset: for each model's reward, and then for its cost."""

    weights: np.ndarray  # (outcomes × models, row + 1, VOTERS)


def start(
    fitted: LogisticFit, generator: np.random.Generator, *, exploration: float = 0.4
) -> Voters:
    """Draw the voters. With nothing to go on, and no money to mind, they all tie."""
    releases, rate = fitted.releases, fitted.evidence[0].rate
    shares = 1.0, _SLOPES
    if releases.blocks.dim and not (releases.costs or releases.layout.predictions):
        prospect, ends = np.log(releases.to_come * rate * (1 - rate) + 1), np.log(_PROSPECT)
        shares = np.interp(prospect, ends, _LEVEL_WIDTHS), np.interp(prospect, ends, _SLOPE_WIDTHS)
        shares = _TARGETED_WIDTHS if fitted.posteriors[0].targeted else shares
    return _drawn(fitted, generator, exploration, shares, _BONUS * np.log(releases.blocks.models))


def start_first_version(
    fitted: LogisticFit, generator: np.random.Generator, *, exploration: float = 0.4
) -> Voters:
    """Draw the voters as version 0.2 did, whatever the time that is left."""
    return _drawn(fitted, generator, exploration, (1.0, _SLOPES), _FIRST_BONUS)


def _drawn(
    fitted: LogisticFit,
    generator: np.random.Generator,
    exploration: float,
    shares: tuple[float, float],
    bonus: float,
) -> Voters:
    """Levels and slopes get these `shares` of `exploration`."""
    releases, layout = fitted.releases, fitted.releases.layout
    weights = np.zeros((len(fitted.posteriors) * releases.blocks.models, layout.width + 1, VOTERS))
    if (informed := fitted.informed) or layout.predictions or releases.costs:
        widths = _WIDTHS * (exploration if informed or layout.predictions else 1.0)
        if informed and releases.blocks.dim:
            widths = np.outer([shares[0], *[shares[1]] * releases.blocks.dim], widths)
        drawn = [posterior.draw(widths, generator) for posterior in fitted.posteriors]
        drawn[0][:, 0] += _optimism(fitted.posteriors[0], bonus)[:, None] * exploration
        weights[:, [-1, *layout.columns]] = fitted.basis.T @ np.concatenate(drawn)
    return Voters(weights)


def _optimism(posterior: Posterior, bonus: float) -> np.ndarray:
    """A bonus for the arms about which least is known, where arms suit very different people.

    An arm that does badly on average may then be the best for some, whom it must meet to find out.
    """
    variances = (posterior.own**2).sum(axis=2)
    doubt = np.sqrt(variances[:, 0] + variances[:, 1:].mean(axis=1))
    return np.interp(posterior.sizes[OWN_SLOPES], _STRONG, (0, bonus)) * (doubt - doubt.mean())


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


POLICIES = (
    Policy(name=NAME, label="Default", start=start, releases="moments", automatic=True),
    Policy(
        name=FIRST_NAME,
        label="Logistic Thompson, first version",
        start=start_first_version,
        releases="moments",
        automatic=True,
    ),
)
