"""MRCB (Xia et al., 2016) on hybrid counters, as in Liu and Li, 13.7.1.

The rule is our reconstruction: the best ratio of Σ min(ṽ + e, 1) to Σ max(c̃ - e, 0), with
e = √(κ ln t / n). The radius takes no account of the privacy noise.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from quietarm._checks import one_of, positive
from quietarm._jit import callback, kernel, lean
from quietarm.constraints.linear_program import best_ratio_by_lp
from quietarm.constraints.search import copy_set
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import best_scaled_ratio, noisy_mean, to_units, try_unseen
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign


class Mrcb(NamedTuple):
    kappa: float
    table: np.ndarray


class MrcbByLp(NamedTuple):
    kappa: float
    table: np.ndarray


def start(
    campaign: Campaign, *, kappa: float = 2**-4, solver: str = "best_ratio"
) -> Mrcb | MrcbByLp:
    """`solver="lp"` solves a linear program each round, as the chapter does."""
    kind = MrcbByLp if one_of(solver, ("best_ratio", "lp"), "solver") == "lp" else Mrcb
    return kind(positive(kappa, "kappa"), np.zeros_like(campaign.low))


@lean
def _fill_bounds(table: np.ndarray, releases: ArmReleases, width: float) -> None:
    for arm in range(table.shape[1]):
        radius = math.sqrt(width / max(releases.counts[arm], 1))
        table[REWARD, arm] = min(noisy_mean(releases, REWARD, arm) + radius, 1.0)
        table[COST, arm] = max(noisy_mean(releases, COST, arm) - radius, 0.0)


@choose.register(Mrcb)
@lean
def _choose(
    state: Mrcb,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    table = state.table
    count = try_unseen(structure, campaign, releases, table[REWARD], chosen)
    if count:
        return count
    _fill_bounds(table, releases, state.kappa * math.log(round_number))
    return best_scaled_ratio(structure, campaign, table, chosen)


@callback
def _solve(structure: Structure, table: np.ndarray, active: np.ndarray) -> np.ndarray:
    with numba.objmode(arms="int64[::1]"):
        arms = best_ratio_by_lp(structure, table[REWARD], table[COST], active)
    return arms  # noqa: RET504 (Numba cannot return from within objmode)


@choose.register(MrcbByLp)
@kernel
def _choose_by_lp(
    state: MrcbByLp,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    table = state.table
    count = try_unseen(structure, campaign, releases, table[REWARD], chosen)
    if count:
        return count
    _fill_bounds(table, releases, state.kappa * math.log(round_number))
    to_units(campaign, table)
    arms = _solve(structure, table, campaign.active)
    return copy_set(arms, len(arms), chosen)


POLICY = Policy(name="mrcb", label="MRCB", start=start, releases="hybrid")
