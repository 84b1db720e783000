"""The best-ratio search and OPBM's fast search, against a linear program in HiGHS."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.common import best_times, print_table
from quietarm import Uniform
from quietarm.constraints.linear_program import best_ratio_by_lp
from quietarm.papers.effort import TABLE_SIZES
from quietarm.papers.timing import chooser, sample_releases, settled_counts
from quietarm.releases.arms import COST
from quietarm.simulate.budgeted.problems import chapter_problem

# The quick jobs get many different inputs, so that the processor cannot learn their branches.
ROUNDS, LP_ROUNDS = 400, 8


def each(call: Callable, inputs: list) -> list:
    return [call(*arguments) for arguments in inputs]


def row(arms: int, size: int) -> list[str]:
    constraint = Uniform(range(arms), size)
    means = chapter_problem(constraint, seed=0).means
    settled = sample_releases(means, settled_counts(means), ROUNDS)
    # Nearly equal costs give every arm a claim to be the sentinel, which is OPBM's hard case.
    level = means.copy()
    level[COST] = 0.5 + 0.01 * means[COST]
    tied = sample_releases(level, np.full(arms, 1e4), ROUNDS)
    ratios = [tuple(releases.sums / releases.counts) for releases in settled]
    solve = partial(best_ratio_by_lp, constraint.structure(), active=np.ones(arms, bool))
    for values, costs in ratios[:LP_ROUNDS]:
        assert tuple(np.sort(solve(values, costs))) == constraint.best_ratio(values, costs)
    opbm = chooser(constraint, "opbm")
    jobs = {
        "lp": (solve, ratios[:LP_ROUNDS]),
        "best_ratio": (constraint.best_ratio, ratios),
        "opbm": (opbm, [(releases,) for releases in settled]),
        "tied": (opbm, [(releases,) for releases in tied]),
    }
    times = best_times({name: partial(each, *job) for name, job in jobs.items()}, repeats=5)
    lp, *ours = (1e6 * times[name] / len(inputs) for name, (_, inputs) in jobs.items())
    return [f"{arms}, {size}", f"{lp:,.0f} µs", *(f"{t:.1f} µs, {lp / t:.0f}×" for t in ours)]


if __name__ == "__main__":
    header = ["Arms, set size", "HiGHS", "`best_ratio` (target 200×)"]
    header += ["OPBM, fast search (target 20×)", "The same, nearly equal costs"]
    print_table(header, (row(*size) for size in TABLE_SIZES))
