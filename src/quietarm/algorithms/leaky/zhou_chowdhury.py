"""Zhou and Chowdhury's (2024) repair of FedUCB: syncs at fixed times. Constants reconstructed."""

import math

from quietarm.algorithms.leaky.linucb import FAILURE
from quietarm.algorithms.leaky.local_ucb import RAW_DATA_LEAK, Constants
from quietarm.algorithms.leaky.tree import tree_depth
from quietarm.privacy.settings import Privacy

LEAKS = (RAW_DATA_LEAK,)


def batch_length(sites: int, rounds: float) -> int:
    """Rounds between two syncs: √(T/M)."""
    return math.ceil(math.sqrt(rounds / sites))


def constants(
    privacy: Privacy | None, sites: int, syncs: int, dim: int, *, shift: float = 1.0
) -> Constants:
    """For `sites` that sync `syncs` times. `shift` multiplies the regulariser."""
    if privacy is None:
        return Constants(syncs=syncs)
    depth, epsilon = tree_depth(syncs), privacy.epsilon
    sigma = math.sqrt(8 * depth * (math.log(2 / privacy.delta) + epsilon)) / epsilon
    sigma *= privacy.visits
    # A high-probability bound on the spectral norm of all the sites' noise.
    spectral = math.sqrt(dim) + math.sqrt(8 * math.log(syncs / FAILURE))
    ridge = max(1.0, shift * sigma * math.sqrt(sites * depth) * spectral)
    return Constants(
        regulariser=ridge, floor=ridge, bias=math.sqrt(ridge), sigma=sigma, syncs=syncs
    )
