"""FedUCB (Dubey and Pentland, 2020). The slides give no constants, so these are reconstructed."""

import math

from quietarm.algorithms.leaky.linucb import FAILURE
from quietarm.algorithms.leaky.local_ucb import RAW_DATA_LEAK, Constants
from quietarm.algorithms.leaky.tree import tree_depth
from quietarm.privacy.settings import Privacy

LEAKS = (
    "A site asks for a sync when its raw data has grown enough, so the time of each message tells "
    "other sites about its people (Zhou and Chowdhury, 2024).",
    RAW_DATA_LEAK,
)


def constants(
    privacy: Privacy | None,
    sites: int,
    rounds: float,
    dim: int,
    *,
    shift: float = 1.0,
    threshold: float | None = None,
    syncs: int | None = None,
) -> Constants:
    """For `sites` that each give one estimator `rounds` records. `shift` multiplies Λ."""
    usual = threshold or rounds * math.log(1 + sites * rounds) / (dim * sites)
    wanted = syncs or math.ceil(math.log2(2 + rounds))
    if syncs is None:
        # A sync needs rounds × growth > D, and over a run both factors have bounded sums.
        most = 2 * math.sqrt(rounds * _growth(sites * rounds, dim, 1.0) / usual)
        syncs = math.ceil(min(most, sites * rounds)) + 4
    if privacy is None:
        return Constants(syncs=syncs, threshold=usual)
    depth = tree_depth(syncs)
    # σ² = 16m(L² + 1)² ln²(2/δ) / ε², with L = 1.
    sigma = 8 * math.sqrt(depth) * math.log(2 / privacy.delta) * privacy.visits / privacy.epsilon
    tail = 2 * math.log(2 * syncs * sites / FAILURE)
    bound = shift * sigma * math.sqrt(2 * depth) * (4 * math.sqrt(dim) + tail)  # Λ
    kappa = shift * sigma * math.sqrt(depth / bound) * (math.sqrt(dim) + math.sqrt(tail))
    return Constants(
        regulariser=2 * sites * bound,
        floor=sites * bound,
        bias=math.sqrt(3 * sites * bound) + kappa * math.sqrt(sites),
        sigma=sigma,
        diagonal=math.sqrt(2),
        syncs=syncs,
        threshold=threshold or threshold_for(wanted, sites, rounds, dim, 2 * sites * bound),
    )


def threshold_for(syncs: int, sites: int, rounds: float, dim: int, regulariser: float) -> float:
    """The D at which a run has about this many syncs.

    If they are evenly spread, each follows rounds / syncs rounds, in which one site adds its part
    of the whole growth. D is the product of the two. It must fall as the regulariser rises, or
    ln det V grows too little for any data to cause a sync.
    """
    return rounds * _growth(sites * rounds, dim, regulariser) / (sites * syncs**2)


def _growth(records: float, dim: int, regulariser: float) -> float:
    """The most by which this many records can raise ln det V."""
    return dim * math.log1p(records / (dim * regulariser))
