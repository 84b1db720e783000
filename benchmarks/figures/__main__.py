"""Hold every figure against the truth: python -m benchmarks.figures [--runs 300] [WORLD ...]

A cell has the share of intervals that hold, their median width, and the share that is withheld.
"""

import argparse
import time

import numpy as np

from benchmarks.common import print_table
from benchmarks.figures.checks import INTERVALS
from benchmarks.figures.studies import tally_of_studies
from benchmarks.figures.tally import STAGES, Score, Tally, tally_of
from benchmarks.figures.worlds import WORLDS

STUDIES = "Studies"


def cell(score: Score | None) -> str:
    """One figure's score."""
    if score is None:
        return ""
    withheld = score.withheld / (score.withheld + len(score.widths))
    shown = f"{score.holds:.1%}, {np.median(score.widths):.2f}" if score.widths else "never shown"
    return f"{shown}, {withheld:.0%}"


def print_scores(tallies: dict[str, Tally], names: list[str], stage: str) -> None:
    """A row for each kind of world, and a column for each of these figures that it has."""
    names = [x for x in names if any((x, stage) in each.scores for each in tallies.values())]
    rows = (
        [world, *(cell(t.scores.get((x, stage))) for x in names)] for world, t in tallies.items()
    )
    print_table([stage.capitalize(), *names], rows)


def print_winners(tallies: dict[str, Tally]) -> None:
    """How often a run ever names a winner, where there is none and where there is one."""
    columns = {
        "Equal arms: an arm is named": ("arm", True),
        "Equal arms: the campaign is": ("campaign", True),
        "Unequal: the wrong arm is named": ("wrong arm", False),
        "Unequal: an arm is": ("arm", False),
        "Unequal: the campaign is": ("campaign", False),
    }
    rows = (
        [world, *(f"{tally.share(name, equal=equal):.1%}" for name, equal in columns.values())]
        for world, tally in tallies.items()
    )
    print_table(["Winners", *columns], rows)


def main() -> None:
    """Run the worlds that are named, or all of them and the studies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help=f"any of {[*WORLDS, STUDIES]}")
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    asked, started = parser.parse_args(), time.process_time()
    seeds = range(asked.first_seed, asked.first_seed + asked.runs)
    names = asked.worlds or [*WORLDS, STUDIES]
    tallies = {world: tally_of(world, seeds) for world in names if world != STUDIES}
    for stage in reversed(STAGES) if tallies else ():
        print_scores(tallies, list(INTERVALS), stage)
    if STUDIES in names:
        tallies[STUDIES] = studies = tally_of_studies(seeds)
        print_scores({STUDIES: studies}, [name for name, _ in studies.scores], "final")
    print_winners(tallies)
    broken = [f"{world}, seed {seed}: {x}" for world, t in tallies.items() for x, seed in t.broken]
    print(f"\nExact figures that were wrong: {len(broken)}", *broken[:20], sep="\n")
    print(f"Processor time: {time.process_time() - started:.0f} s")


if __name__ == "__main__":
    main()
