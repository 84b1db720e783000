"""Choosing at random: the floor that every policy should beat."""

from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm._random import below, uniform
from quietarm.constraints.greedy import part_greedy
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import ArmReleases, Campaign


class AtRandom(NamedTuple):
    weights: np.ndarray


def start(campaign: Campaign) -> AtRandom:
    return AtRandom(np.zeros(len(campaign.active)))


@choose.register(AtRandom)
@lean
def _choose(
    state: AtRandom,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    """Fill a random one of the matroids with arms in random order."""
    for arm in range(len(state.weights)):
        state.weights[arm] = uniform(stream)
    parts = len(structure.parts)
    first = below(stream, parts)
    for part in range(first, first + parts):
        count = part_greedy(structure, part % parts, state.weights, campaign.active, chosen)
        if count:
            return count
    return 0


POLICY = Policy(name="random", label="Random", start=start, releases="batched")
