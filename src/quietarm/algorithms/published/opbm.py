"""OPBM (Liu and Li, Algorithm 3): an optimistic ratio of noisy means from hybrid counters.

The chapter's values lie in [0, r] and [0, s]. Here a range may start elsewhere: r is the largest
size of a reward, s is the largest cost, and θ applies to the width of the range.
"""

import math
from typing import NamedTuple

import numpy as np

from quietarm._checks import one_of, positive
from quietarm._jit import kernel, lean
from quietarm.algorithms.published.opbm_search import (
    DOUBT,
    GAIN,
    LEVER,
    PRICE,
    REMAINING,
    WEIGHT,
    fast_search,
    parametric_search,
)
from quietarm.constraints.structure import ARM, Structure
from quietarm.policies.budgeted.common import heaviest_with, noisy_mean, try_unseen
from quietarm.policies.budgeted.interface import Policy, choose
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign

# Further rows of the table: θ, and its two factors that depend on an arm's count alone.
_RADIUS, _COUNT, _SAMPLING, _NOISE = range(REMAINING + 1, REMAINING + 5)
_TINY = 1e-9


class Opbm(NamedTuple):
    """Options, ς, and a table with a column for each arm."""

    scale: float
    spread: float
    terms: np.ndarray


class ParametricOpbm(NamedTuple):
    """The same under another type, so that the slow search is compiled only if it is wanted."""

    opbm: Opbm


def start(campaign: Campaign, *, scale: float = 1.0, search: str = "fast") -> Opbm | ParametricOpbm:
    """`scale` multiplies θ; the chapter has 1. `search` is "fast" or "parametric"."""
    high = campaign.low + campaign.span
    reward = max(np.abs(campaign.low[REWARD]).max(), np.abs(high[REWARD]).max())
    spread = reward / high[COST].min(where=high[COST] > 0, initial=np.inf)
    terms = np.zeros((_NOISE + 1, len(campaign.active)))
    state = Opbm(positive(scale, "scale"), float(spread), terms)
    is_fast = one_of(search, ("fast", "parametric"), "search") == "fast"
    return state if is_fast else ParametricOpbm(state)


@lean
def fill_terms(state: Opbm, campaign: Campaign, releases: ArmReleases, round_number: int) -> None:
    """Work out each arm's terms of the index, with the confidence radius

    θ = √(3 ln t / 2n) + √8 · ln(4t³) · (1 + ln n) / εn.

    Where f = max(c̃ - θ, 0) is zero, the lever is infinite.
    """
    terms, low, span = state.terms, campaign.low, campaign.span
    log_time = math.log(max(round_number - 1, 2))
    sampling = state.scale * math.sqrt(1.5 * log_time)
    noise = state.scale * math.sqrt(8) * (math.log(4) + 3 * log_time) / campaign.epsilon
    for arm in range(terms.shape[1]):
        count = max(releases.counts[arm], 1)
        if terms[_COUNT, arm] != count:
            terms[_COUNT, arm], terms[_SAMPLING, arm] = count, 1 / math.sqrt(count)
            terms[_NOISE, arm] = (1 + math.log(count)) / count
        radius = sampling * terms[_SAMPLING, arm] + noise * terms[_NOISE, arm]
        reward, cost = noisy_mean(releases, REWARD, arm), noisy_mean(releases, COST, arm)
        terms[_RADIUS, arm] = radius
        terms[GAIN, arm] = low[REWARD, arm] + span[REWARD, arm] * (reward + radius)
        terms[DOUBT, arm] = span[COST, arm] * radius
        terms[PRICE, arm] = low[COST, arm] + span[COST, arm] * cost
        least = low[COST, arm] + span[COST, arm] * max(cost - radius, 0.0)
        if span[COST, arm] == 0:
            terms[LEVER, arm] = state.spread
        else:
            most = low[COST, arm] + span[COST, arm]
            terms[LEVER, arm] = state.spread * most / least if least else np.inf


@lean
def _explore(
    state: Opbm,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    chosen: np.ndarray,
) -> int:
    """Choose a set whose index is infinite, or else return 0 and leave finite terms.

    The chapter plays any basis that holds an arm with f = 0. That is most of a run, so this takes
    the least certain such arm, and fills the basis by optimistic ratio.
    """
    terms = state.terms
    count = try_unseen(structure, campaign, releases, terms[WEIGHT], chosen)
    if count:
        return count
    fill_terms(state, campaign, releases, round_number)
    first, widest = -1, 0.0
    for member in range(structure.members.shape[1]):
        arm = structure.members[ARM, member]
        if terms[_RADIUS, arm] > widest and terms[LEVER, arm] == np.inf and campaign.active[arm]:
            first, widest = arm, terms[_RADIUS, arm]
    if first < 0:
        for arm in range(terms.shape[1]):  # any that are still infinite cannot be played
            terms[LEVER, arm] = terms[LEVER, arm] if terms[LEVER, arm] < np.inf else 0.0
        return 0
    for arm in range(terms.shape[1]):
        least = max(terms[PRICE, arm] - terms[DOUBT, arm], campaign.low[COST, arm], _TINY)
        terms[WEIGHT, arm] = terms[GAIN, arm] / least
    return heaviest_with(structure, first, terms[WEIGHT], campaign.active, chosen)


@choose.register(Opbm)
@lean
def _choose(
    state: Opbm,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    count = _explore(state, structure, campaign, releases, round_number, chosen)
    return count if count else fast_search(structure, state.terms, campaign.active, chosen)


@choose.register(ParametricOpbm)
@kernel
def _choose_parametric(
    state: ParametricOpbm,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    round_number: int,
    stream: np.ndarray,
    chosen: np.ndarray,
) -> int:
    count = _explore(state.opbm, structure, campaign, releases, round_number, chosen)
    return (
        count if count else parametric_search(structure, state.opbm.terms, campaign.active, chosen)
    )


POLICY = Policy(name="opbm", label="OPBM", start=start, releases="hybrid")
