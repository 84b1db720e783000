"""One simulated campaign of one policy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quietarm._checks import whole
from quietarm._random import new_stream
from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.design.budgeted import Design, design_campaign
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.seeded import SeededNoise
from quietarm.privacy.settings import LocalPrivacy, Privacy
from quietarm.releases.arms import Measured
from quietarm.settings.ladders import ladder_places
from quietarm.simulate.budgeted.loop import (
    RELEASE_DUE,
    STOPPED,
    PrivateState,
    Scratch,
    Tally,
    play,
)
from quietarm.simulate.budgeted.problems import Problem

CURVE_POINTS = 100
POLICY_STREAM, NOISE_STREAM = 1, 2
# Compiled code does not hear Ctrl-C, so it comes back to Python at least this often.
_ROUNDS_AT_ONCE = 100_000


@dataclass(frozen=True, eq=False)
class Run:
    """What happened. It is computed from raw data, so none of it is private.

    `expected_reward` adds up the true means of the arms played, and so has less luck in it than
    `reward`. `curve` has three rows (rounds, spend and expected reward), with a column for each
    hundredth of the horizon if there is one, and otherwise of the budget. `pulls_so_far` has a row
    for each of the same points.
    """

    guarantee: Guarantee
    rounds: int
    reward: float
    expected_reward: float
    spent: float
    pulls: np.ndarray
    arm_spent: np.ndarray
    curve: np.ndarray
    pulls_so_far: np.ndarray
    measured: Measured  # what the releases said at the end


def design_for(
    problem: Problem,
    *,
    policy: str,
    privacy: Privacy | LocalPrivacy | None,
    stop: str,
    options: Mapping[str, Any] | None = None,
) -> Design:
    """Check these settings against a problem, without playing."""
    return design_campaign(
        problem.constraint,
        problem.low,
        problem.high,
        budget=problem.budget,
        horizon=problem.horizon,
        privacy=privacy,
        stop=stop,
        policy=policy_named(policy),
        options=options,
        ladders=problem.ladders,
    )


def run_once(
    problem: Problem,
    *,
    policy: str = "auto",
    privacy: Privacy | LocalPrivacy | None,
    stop: str = "private",
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    half_life: float | None = None,
) -> Run:
    """Play one campaign. Runs with the same seed meet the same people, whatever their policy."""
    seed = whole(seed, "seed", least=0)
    design = design_for(problem, policy=policy, privacy=privacy, stop=stop, options=options)
    arms, size = len(problem.constraint.arms), problem.constraint.max_size
    campaign, structure = design.campaign(), problem.constraint.structure()
    noise = new_stream(seed, NOISE_STREAM)
    learner = design.learner(SeededNoise(noise), half_life)
    planner = learner.planner(design.policy, design.options)
    if planner:
        planner.ladders = ladder_places(design.ladders, problem.constraint.arms)
    state = design.policy.start(campaign, **design.options)
    sums, releases = learner.arrays, learner.releases
    private = PrivateState(
        design.calibration.schedule,
        sums,
        design.terms.new_meter(),
        design.terms.largest_costs,
        design.terms.per_coin,
        noise,
    )
    tally = Tally(problem.means, np.zeros((2, arms)), np.zeros(3))
    chosen, due, draws = (np.zeros(length, np.int64) for length in (size, size, 2))
    arguments = (
        structure,
        campaign,
        releases,
        new_stream(seed, POLICY_STREAM),
        private,
        problem.world,
        np.uint64(seed),
        tally,
        Scratch(chosen, due, np.zeros((2, size)), draws),
    )
    progress, curve, running = tally.progress, np.zeros((3, CURVE_POINTS)), True
    pulls_so_far = np.zeros((CURVE_POINTS, arms))
    for point in range(1, CURVE_POINTS + 1):
        rounds, spend = 2**62, math.inf
        if problem.horizon:
            rounds = problem.horizon * point // CURVE_POINTS
        elif point < CURVE_POINTS:
            spend = problem.budget * point / CURVE_POINTS
        while running and progress[0] < rounds and progress[1] < spend:
            until = min(rounds, int(progress[0]) + _ROUNDS_AT_ONCE)
            if planner:
                state = planner.current(structure, campaign, int(progress[0]) + 1)
                until = min(until, state.last_round)
            ended = play(state, *arguments, until, spend)
            if ended == RELEASE_DUE:
                learner.release()
            running = ended != STOPPED
        curve[:, point - 1] = progress
        pulls_so_far[point - 1] = releases.pulls
    return Run(
        guarantee=design.guarantee(),
        rounds=int(progress[0]),
        reward=float(tally.totals[0].sum()),
        expected_reward=float(progress[2]),
        spent=float(progress[1]),
        pulls=releases.pulls,
        arm_spent=tally.totals[1],
        curve=curve,
        pulls_so_far=pulls_so_far,
        measured=learner.measured(),
    )
