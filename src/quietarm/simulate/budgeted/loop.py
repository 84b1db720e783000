"""The compiled driver: decide, draw the world's answer, settle, release."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import generic, kernel, lean
from quietarm.algorithms.budgeted import (
    arm_sums,
    registry,  # noqa: F401  (its policies key this loop's cache)
)
from quietarm.algorithms.budgeted.arm_sums import GRID, ArmSums, Schedule
from quietarm.algorithms.planned_index.sums import ClippedSums, add_person
from quietarm.constraints.structure import Structure
from quietarm.money.meter import SCALE, admit, draws_needed
from quietarm.money.rounds import close_round, open_round
from quietarm.policies.budgeted.interface import choose
from quietarm.privacy.seeded import discrete_gaussian, discrete_laplace
from quietarm.releases.arms import ArmReleases, Campaign
from quietarm.simulate.budgeted.worlds import World, draw

STOPPED, REACHED, RELEASE_DUE = range(3)


class PrivateState(NamedTuple):
    """The private state of a campaign, and its source of noise."""

    schedule: Schedule
    sums: ArmSums | ClippedSums
    meter: np.ndarray
    largest_costs: np.ndarray
    per_coin: float
    noise: np.ndarray


class Tally(NamedTuple):
    """What only a simulator can know."""

    means: np.ndarray  # (2, arms)
    totals: np.ndarray  # (2, arms): rewards and costs as drawn
    progress: np.ndarray  # rounds, spend, expected reward


class Scratch(NamedTuple):
    """Room for one round."""

    chosen: np.ndarray
    due: np.ndarray
    outcomes: np.ndarray
    draws: np.ndarray


@generic
def _learn(
    sums: Any,
    private: PrivateState,
    campaign: Campaign,
    releases: ArmReleases,
    scratch: Scratch,
    count: int,
) -> bool:
    """Add a round's outcomes to the sums, and say whether Python has a release to make."""
    raise NotImplementedError


@_learn.register(ClippedSums)
@lean
def _add_clipped(
    sums: Any,
    private: PrivateState,
    campaign: Campaign,
    releases: ArmReleases,
    scratch: Scratch,
    count: int,
) -> bool:
    parameters, shapes, tallies, pending = sums
    return add_person(parameters, shapes, tallies, pending, scratch.chosen, count, scratch.outcomes)


@_learn.register(ArmSums)
@lean
def _add_and_release(
    sums: Any,
    private: PrivateState,
    campaign: Campaign,
    releases: ArmReleases,
    scratch: Scratch,
    count: int,
) -> bool:
    chosen, due, outcomes, draws = scratch
    schedule, low, span = private.schedule, campaign.low, campaign.span
    ready = arm_sums.add_round(schedule, sums, releases, low, span, chosen, count, outcomes, due)
    for place in range(ready):
        arm = due[place]
        scale = arm_sums.release_scale(schedule, releases.counts[arm] + sums.waiting[arm])
        for row in range(2):
            if schedule.gaussian:
                draws[row] = discrete_gaussian(private.noise, scale)
            else:
                draws[row] = discrete_laplace(private.noise, scale)
        arm_sums.release(schedule, sums, releases, span, arm, draws)
    return False


@kernel
def play(
    state: Any,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    stream: np.ndarray,
    private: PrivateState,
    world: World,
    seed: np.uint64,
    tally: Tally,
    scratch: Scratch,
    until_round: int,
    until_spend: float,
) -> int:
    """Play until the given round or spend is REACHED, it is STOPPED, or there is a RELEASE_DUE."""
    chosen, _, outcomes, draws = scratch
    schedule, meter, progress = private.schedule, private.meter, tally.progress
    span = campaign.span
    while progress[0] < until_round and progress[1] < until_spend:
        for place in range(draws_needed(meter)):
            draws[place] = discrete_laplace(private.noise, float(meter[SCALE]))
        if not admit(meter, draws):
            return STOPPED
        progress[0] += 1
        round_number = int(progress[0])
        count = choose(state, structure, campaign, releases, round_number, stream, chosen)
        open_round(meter, releases.pulls, private.largest_costs, chosen, count)
        draw(world, seed, round_number, chosen, count, outcomes)
        for place in range(count):
            arm = chosen[place]
            tally.totals[0, arm] += outcomes[0, place]
            tally.totals[1, arm] += outcomes[1, place]
            progress[1] += outcomes[1, place]
            progress[2] += tally.means[0, arm]
            if schedule.mode == arm_sums.LOCAL:
                noise = discrete_laplace(private.noise, count * schedule.scale)
                outcomes[0, place] += span[0, arm] * noise / GRID
        close_round(meter, private.largest_costs, private.per_coin, chosen, count, outcomes)
        if _learn(private.sums, private, campaign, releases, scratch, count):
            return RELEASE_DUE
    return REACHED
