"""MRCB (Xia et al., 2016) on hybrid counters, as in Liu and Li, 13.7.1.

The rule is our reconstruction: the best ratio of Σ min(ṽ + e, 1) to Σ max(c̃ - e, 0), with
e = √(κ ln t / n). The radius takes no account of the privacy noise.
"""

from typing import NamedTuple

import numba
import numpy as np

from quietarm._checks import one_of, positive
from quietarm._jit import callback, kernel
from quietarm.algorithms.published.ratio_of_bounds import Bounds, fill_bounds
from quietarm.constraints.linear_program import best_ratio_by_lp
from quietarm.constraints.search import copy_set
from quietarm.constraints.structure import Structure
from quietarm.policies.budgeted.common import to_units, try_unseen
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign


class BoundsByLp(NamedTuple):
    bounds: Bounds


def start(
    campaign: Campaign, *, kappa: float = 2**-4, solver: str = "best_ratio"
) -> Bounds | BoundsByLp:
    """`solver="lp"` solves a linear program each round, as the chapter does."""
    by_lp = one_of(solver, ("best_ratio", "lp"), "solver") == "lp"
    bounds = Bounds(positive(kappa, "kappa"), 1.0, 0.0, np.zeros_like(campaign.low))
    return BoundsByLp(bounds) if by_lp else bounds


@callback
def _solve(structure: Structure, table: np.ndarray, active: np.ndarray) -> np.ndarray:
    with numba.objmode(arms="int64[::1]"):
        arms = best_ratio_by_lp(structure, table[REWARD], table[COST], active)
    return arms  # noqa: RET504 (Numba cannot return from within objmode)


@choose.register(BoundsByLp)
@kernel
def _choose_by_lp(
    state: BoundsByLp,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    table = state.bounds.table
    count = try_unseen(structure, campaign, releases, table[REWARD], chosen)
    if count:
        return count
    fill_bounds(state.bounds, releases, round_number)
    to_units(campaign, table)
    arms = _solve(structure, table, campaign.active)
    return copy_set(arms, len(arms), chosen)


POLICY = Policy(name="mrcb", label="MRCB", start=start, releases="hybrid")
