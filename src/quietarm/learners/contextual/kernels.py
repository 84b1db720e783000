"""The compiled steps of a contextual bandit, which the simulator and the live objects share."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import generic, kernel
from quietarm._random import scramble
from quietarm.leaky.local_ucb import LocalUcb, choose, observe
from quietarm.policies.contextual import registry  # noqa: F401  (its policies key the cache)
from quietarm.policies.contextual.interface import chances as policy_chances
from quietarm.privacy.linear_sums import add_record


class Released(NamedTuple):
    """Sites that act on releases. Choosing reads `policy` only; learning writes `unsent` only."""

    circle_of: np.ndarray  # (sites,)
    policy: Any  # its state, with a view for each circle
    unsent: np.ndarray  # (sites, size) int64


@generic
def chances(
    state: Any, site: int, rows: np.ndarray, allowed: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Write each action's probability into `out`. `work` is (actions + 2, WORK)."""
    raise NotImplementedError


@generic
def learn(state: Any, site: int, model: int, features: np.ndarray, reward: float) -> bool:
    """Take a scaled record, and say whether the site asks for a sync."""
    raise NotImplementedError


@chances.register(Released)
@kernel
def _released_chances(
    state: Released,
    site: int,
    rows: np.ndarray,
    allowed: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    policy_chances(state.policy, state.circle_of[site], rows, allowed, work, out)


@learn.register(Released)
@kernel
def _released_learn(state: Released, site: int, model: int, x: np.ndarray, reward: float) -> bool:
    add_record(state.unsent[site], model, x, reward)
    return False


@chances.register(LocalUcb)
@kernel
def _ucb_chances(state: LocalUcb, site: int, rows: Any, allowed: Any, _: Any, out: Any) -> None:
    out[:] = 0.0
    out[choose(state, site, rows, allowed)] = 1.0


learn.register(LocalUcb)(observe)


@kernel
def mix_uniform(probabilities: np.ndarray, allowed: np.ndarray, share: float) -> None:
    """Spread `share` of the probability evenly over the allowed actions."""
    if share > 0:
        count = 0
        for action in range(len(allowed)):
            count += allowed[action]
        for action in range(len(allowed)):
            even = allowed[action] / count
            probabilities[action] += share * (even - probabilities[action])


@kernel
def pick(probabilities: np.ndarray, seed: int, site: int, id: int) -> int:
    """Draw an action. The draw is fixed by the decision's id, so no one shifts another's luck."""
    word = scramble(scramble(np.uint64(seed) + np.uint64(site)) + np.uint64(id))
    left = float(word >> np.uint64(11)) / 2.0**53
    chosen = 0
    for action in range(len(probabilities)):
        if probabilities[action] > 0:
            chosen = action
            left -= probabilities[action]
            if left < 0:
                break
    return chosen
