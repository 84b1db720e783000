"""A plain trial: arms are given in fixed shares, whatever has been learnt. Both bandits have it.

Someone who may not have an arm gets the others in the same proportions. Someone who may have none
that has a share gets the control, or failing that any arm that they may have.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quietarm._jit import lean
from quietarm._random import uniform
from quietarm._values import Arm
from quietarm.algorithms.logistic.policy import voters
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import ArmReleases, Campaign

FIXED = "fixed"
_CONTROL, _ANY = -1.0, -2.0  # in place of a share: who stands in first, and who last


def weights_of(
    shares: Mapping[str, float], arms: Sequence[Arm], control: Sequence[Arm]
) -> np.ndarray:
    """Each arm's share, or its rank as a stand-in."""
    return np.array([shares.get(str(x)) or (_CONTROL if x in control else _ANY) for x in arms])


@lean
def fixed_chances(weights: np.ndarray, allowed: np.ndarray, out: np.ndarray) -> None:
    """Write each arm's probability into `out`."""
    most, total = _ANY, 0.0
    for arm in range(len(out)):
        most = max(most, weights[arm] if allowed[arm] else _ANY)
    for arm in range(len(out)):
        out[arm] = allowed[arm] * (max(weights[arm], 0.0) if most > 0 else weights[arm] == most)
        total += out[arm]
    for arm in range(len(out) * (total > 0)):
        out[arm] /= total


class FixedShares(NamedTuple):
    weights: np.ndarray
    chances: np.ndarray


def start(campaign: Campaign, weights: np.ndarray) -> FixedShares:
    return FixedShares(weights, np.zeros(len(weights)))


@choose.register(FixedShares)
@lean
def _choose(
    state: FixedShares,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    fixed_chances(state.weights, campaign.active, state.chances)
    left, count = uniform(stream), 0
    for arm in range(len(state.chances)):
        if state.chances[arm] > 0 and left >= 0:
            chosen[0], count = arm, 1
            left -= state.chances[arm]
    return count


POLICY = Policy(name=FIXED, label="Fixed shares", start=start, releases="batched", by_arm=True)
# The default's model is still fitted, for the readout's arms and for `model()`.
WITH_FEATURES = replace(POLICY, start=voters.start_first_version, releases="moments")
