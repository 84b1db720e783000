"""The whole reproduction."""

from dataclasses import dataclass

from quietarm.papers.chapter import Cell, run_chapter
from quietarm.papers.chapter_claims import chapter_claims
from quietarm.papers.effort import Effort
from quietarm.papers.federated import Sweep, run_federated
from quietarm.papers.federated_claims import federated_claims
from quietarm.papers.timing import Timing, time_size
from quietarm.papers.verdicts import PaperClaim
from quietarm.simulate.runner import Runner


@dataclass(frozen=True, eq=False)
class Reproduction:
    """The results, and the verdicts that follow from them."""

    effort: Effort
    cells: list[Cell]
    timings: list[Timing]
    sweeps: dict[str, Sweep]
    claims: list[PaperClaim]


def reproduce(effort: Effort, runner: Runner) -> Reproduction:
    """Run every experiment. Timings are taken last, on this machine, with nothing else running."""
    cells, sweeps = run_chapter(effort, runner), run_federated(effort, runner)
    timings = []
    for arms, size in effort.timed_sizes:
        timings.append(time_size(arms, size, effort.timed_rounds))
        if runner.progress:
            runner.progress(len(timings), len(effort.timed_sizes))
    claims = chapter_claims(cells, timings) + federated_claims(sweeps)
    return Reproduction(effort, cells, timings, sweeps, claims)
