"""What the published algorithms share: LinUCB on the last sync plus a site's own raw records.

Acting on raw records is their common leak. One person changes the site's later actions, and so
many records in its next message, while the noise is calibrated to one.
"""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm.algorithms.contextual.kernels import chances, learn
from quietarm.algorithms.leaky.linucb import confidence_width, most_optimistic, regress
from quietarm.algorithms.linear.sums import add_record

RAW_DATA_LEAK = (
    "A site acts on its own raw records between syncs. One person can change many later actions, "
    "so messages move by more than the noise allows for, and the site's decisions have no noise."
)


class Constants(NamedTuple):
    """A published algorithm's settings for one group of sites that sync together."""

    regulariser: float = 1.0  # added to the diagonal of the summed Σxxᵀ
    floor: float = 1.0  # the least eigenvalue that the analysis assumes of regulariser plus noise
    bias: float = 1.0  # the part of β that does not grow with the data
    sigma: float = 0.0  # the noise in one node of a site's tree
    diagonal: float = 1.0  # how many times larger that noise is on the diagonal of Σxxᵀ
    syncs: int = 0  # the most that the tree has room for
    threshold: float = np.inf  # D; a site asks for a sync when its evidence passes this


class LocalUcb(NamedTuple):
    """Every site's estimators. A site uses its own in turn; with pooling, sites share one."""

    first: np.ndarray  # (sites,): the site's first estimator
    turns: int  # estimators a site (γ)
    exploration: float  # multiplies β
    seen: np.ndarray  # (sites,)
    inverse: np.ndarray  # (estimators, models, dim, dim)
    weights: np.ndarray  # (estimators, models, dim)
    log_volume: np.ndarray  # (estimators,): ln det V at the last sync, less the floor's
    growth: np.ndarray  # (estimators,): of ln det V since then
    rounds: np.ndarray  # (estimators,): since then
    bias: np.ndarray  # (estimators,)
    threshold: np.ndarray  # (estimators,)
    unsent: np.ndarray  # (estimators, size) int64
    gain: np.ndarray  # (dim,) scratch


@kernel
def choose(state: LocalUcb, site: int, rows: np.ndarray, allowed: np.ndarray) -> int:
    """The action that the site's current estimator is most optimistic about."""
    at = state.first[site] + state.seen[site] % state.turns
    width = confidence_width(state.log_volume[at] + state.growth[at], state.bias[at])
    return most_optimistic(
        state.inverse[at], state.weights[at], state.exploration * width, rows, allowed
    )


@kernel
def observe(state: LocalUcb, site: int, model: int, features: np.ndarray, reward: float) -> bool:
    """Learn from a record at once, and say whether the site now asks for a sync."""
    at = state.first[site] + state.seen[site] % state.turns
    state.seen[site] += 1
    state.rounds[at] += 1
    state.growth[at] += regress(
        state.inverse[at, model], state.weights[at, model], features, reward, state.gain
    )
    add_record(state.unsent[at], model, features, reward)
    return state.rounds[at] * state.growth[at] > state.threshold[at]


@chances.register(LocalUcb)
@kernel
def _ucb_chances(state: LocalUcb, site: int, rows: Any, allowed: Any, _: Any, out: Any) -> None:
    out[:] = 0.0
    out[choose(state, site, rows, allowed)] = 1.0


@learn.register(LocalUcb)
@kernel
def _ucb_learn(state: LocalUcb, site: int, model: int, row: Any, reward: float, _: float) -> bool:
    return observe(state, site, max(model, 0), row if model >= 0 else np.zeros(len(row)), reward)
