"""The compiled driver: decide, draw the world's answer, settle, release."""

from typing import Any, NamedTuple

import numpy as np

from quietarm._jit import kernel
from quietarm.constraints.structure import Structure
from quietarm.learners.budgeted import arm_sums
from quietarm.learners.budgeted.arm_sums import GRID, ArmSums, Schedule
from quietarm.money.meter import SCALE, admit, draws_needed
from quietarm.money.rounds import close_round, open_round
from quietarm.policies.budgeted import registry  # noqa: F401  (its policies key this loop's cache)
from quietarm.policies.budgeted.interface import choose
from quietarm.privacy.seeded import discrete_gaussian, discrete_laplace
from quietarm.releases.arms import ArmReleases, Campaign
from quietarm.simulate.budgeted.worlds import World, draw


class Books(NamedTuple):
    """The private state of a campaign, and its source of noise."""

    schedule: Schedule
    sums: ArmSums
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


@kernel
def _release(books: Books, releases: ArmReleases, span: np.ndarray, arm: int, draws: Any) -> None:
    scale = arm_sums.release_scale(books.schedule, releases.counts[arm] + books.sums.waiting[arm])
    for row in range(2):
        if books.schedule.gaussian:
            draws[row] = discrete_gaussian(books.noise, scale)
        else:
            draws[row] = discrete_laplace(books.noise, scale)
    arm_sums.release(books.schedule, books.sums, releases, span, arm, draws)


@kernel
def play(
    state: Any,
    structure: Structure,
    campaign: Campaign,
    releases: ArmReleases,
    stream: np.ndarray,
    books: Books,
    world: World,
    seed: np.uint64,
    tally: Tally,
    scratch: Scratch,
    until_round: int,
    until_spend: float,
) -> bool:
    """Play on until the given round or spend is reached. Returns False if the meter stopped it."""
    chosen, due, outcomes, draws = scratch
    schedule, meter, progress = books.schedule, books.meter, tally.progress
    low, span = campaign.low, campaign.span
    while progress[0] < until_round and progress[1] < until_spend:
        for place in range(draws_needed(meter)):
            draws[place] = discrete_laplace(books.noise, float(meter[SCALE]))
        if not admit(meter, draws):
            return False
        progress[0] += 1
        round_number = int(progress[0])
        count = choose(state, structure, campaign, releases, round_number, stream, chosen)
        open_round(meter, releases.pulls, books.largest_costs, chosen, count)
        draw(world, seed, round_number, chosen, count, outcomes)
        for place in range(count):
            arm = chosen[place]
            tally.totals[0, arm] += outcomes[0, place]
            tally.totals[1, arm] += outcomes[1, place]
            progress[1] += outcomes[1, place]
            progress[2] += tally.means[0, arm]
            if schedule.mode == arm_sums.LOCAL:
                noise = discrete_laplace(books.noise, count * schedule.scale)
                outcomes[0, place] += span[0, arm] * noise / GRID
        close_round(meter, books.largest_costs, books.per_coin, chosen, count, outcomes)
        for place in range(
            arm_sums.add_round(
                schedule, books.sums, releases, low, span, chosen, count, outcomes, due
            )
        ):
            _release(books, releases, span, due[place], draws)
    return True
