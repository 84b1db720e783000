"""Table 13.2 of Liu and Li: the time to choose one round's set."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from quietarm._random import new_stream
from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.constraints import Uniform
from quietarm.papers.effort import TABLE_SIZES
from quietarm.policies.budgeted.interface import choose
from quietarm.releases.arms import COST, ArmReleases, Campaign
from quietarm.simulate.budgeted.problems import chapter_problem

# The chapter's milliseconds for OPBM and MRCB, on a Pentium G3250 with CPLEX.
_OPBM, _MRCB = (0.11, 0.31, 0.48, 0.85, 1.14, 1.96), (2.85, 7.23, 11.77, 23.73, 34.42, 82.74)
PUBLISHED = dict(zip(TABLE_SIZES, zip(_OPBM, _MRCB, strict=True), strict=True))


class Timing(NamedTuple):
    """Milliseconds a choice, called from Python.

    Early in a run some arm's cost may be zero, and OPBM then skips its search. Its other two times
    are for a run that has settled.
    """

    arms: int
    size: int
    opbm_early: float
    opbm_parametric: float
    opbm_fast: float
    mrcb_lp: float
    mrcb_best_ratio: float


def sample_releases(means: np.ndarray, counts: np.ndarray, rounds: int) -> list[ArmReleases]:
    """Releases with about these counts, and means that differ from round to round."""
    rng, samples = np.random.default_rng(0), []
    for _ in range(rounds):
        n = np.ceil(counts * rng.uniform(1, 2, len(counts))).astype(np.int64)
        sums = n * means + np.sqrt(n * means * (1 - means)) * rng.normal(size=means.shape)
        samples.append(ArmReleases(n, n, n, sums, np.zeros(len(n))))
    return samples


def settled_counts(means: np.ndarray) -> np.ndarray:
    """Pulls after which θ is well below each arm's cost, so that OPBM must search."""
    return np.maximum((20 / np.maximum(means[COST], 1e-6)) ** 2, 1e5)


def chooser(constraint: Uniform, policy: str, **options: Any) -> Callable[[ArmReleases], int]:
    """One decision of a policy at ε = 1, as a function of the releases."""
    shape, chosen = (2, len(constraint.arms)), np.empty(constraint.max_size, np.int64)
    campaign = Campaign(np.zeros(shape), np.ones(shape), np.ones(shape[1], bool), 1e5, 0, 1.0)
    state, structure = policy_named(policy).start(campaign, **options), constraint.structure()
    stream = new_stream(0)
    return lambda releases: choose(state, structure, campaign, releases, 10**6, stream, chosen)


def _milliseconds(decide: Callable[[ArmReleases], int], samples: Sequence[ArmReleases]) -> float:
    """The median, which leaves out a first call that compiles. Slow searches get three calls."""
    taken: list[float] = []
    for releases in samples:
        wall, started = time.perf_counter(), time.process_time()
        decide(releases)
        # Processor time ignores other programs, but on Windows it is too coarse for a quick call.
        taken.append(time.process_time() - started or time.perf_counter() - wall)
        if len(taken) >= 3 and sum(taken[1:]) > 0.5:
            break
    return 1e3 * float(np.median(taken))


def time_size(arms: int, size: int, rounds: int) -> Timing:
    """One column of the table, on the chapter's problem."""
    constraint = Uniform(range(arms), size)
    problem = chapter_problem(constraint, seed=0)
    means = problem.means
    early = sample_releases(means, np.full(arms, problem.budget / means[COST].sum() / 2), rounds)
    settled = sample_releases(means, settled_counts(means), rounds)
    parametric = chooser(constraint, "opbm", search="parametric")
    return Timing(
        arms,
        size,
        _milliseconds(parametric, early),
        _milliseconds(parametric, settled),
        _milliseconds(chooser(constraint, "opbm"), settled),
        _milliseconds(chooser(constraint, "mrcb", solver="lp"), settled),
        _milliseconds(chooser(constraint, "mrcb"), settled),
    )
