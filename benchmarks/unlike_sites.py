"""Eight sites of 8,000 people, where some respond the other way round.

One feature x is uniform on (-1, 1), and two arms have the chances 0.3 ± 0.15x. A lift of 0 is
random choice and 1 is the best. The constants of the weighing were chosen on seeds from 1000.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.common import print_table
from quietarm import Privacy
from quietarm.settings.inputs import Inputs
from quietarm.simulate.contextual.problems import Tabular
from quietarm.simulate.contextual.run import run_once
from quietarm.simulate.intervals import mean_of

SITES, PEOPLE, ROWS = 8, 8000, 2000
SECURE = {"aggregation": "secure", "quorum": SITES - 1}
WAYS: dict[str, dict[str, Any]] = {
    "Each site alone": {"alone": True},
    "Plain": {},
    "Plain, shared model only": {"options": {"own_evidence": 0}},
    "Secure": SECURE,
    "Secure, shared model only": SECURE | {"options": {"own_evidence": 0}},
}


def problem(reversed_sites: int) -> Tabular:
    """The first sites are the reversed ones."""
    inputs = Inputs(None, ["a", "b"], {"x": (-1, 1)}, (0, 1), 1.0, None)
    x, origin = np.tile(np.linspace(-1, 1, ROWS), SITES), np.repeat(np.arange(SITES), ROWS)
    slopes = 0.15 * x * np.where(origin < reversed_sites, -1, 1)
    return Tabular(
        name="Unlike sites",
        sites=SITES,
        horizon=PEOPLE,
        scaling=inputs.scaling,
        layout=inputs.layout,
        rows=inputs.scaled(inputs.rows({"x": x}, "x"), "x"),
        rewards=inputs.scaling.rewards(0.3 + np.column_stack([slopes, -slopes])),
        arms=("a", "b"),
        origin=origin,
        coin=True,
    )


def lifts(people: Tabular, seeds: range, **way: Any) -> np.ndarray:
    """(seeds, sites)."""
    runs = [run_once(people, privacy=Privacy(1.0), seed=seed, **way) for seed in seeds]
    return np.array([(run.earned - run.chance) / (run.best - run.chance) for run in runs])


def rows(seeds: range, policy: str) -> Iterator[list[str]]:
    def cell(values: np.ndarray) -> str:
        mean, _, high = mean_of(values.mean(axis=1))
        return f"{mean:.2f} ± {high - mean:.2f} ({values.min():.2f})"

    for name, way in WAYS.items():
        mixed, alike = (lifts(problem(count), seeds, policy=policy, **way) for count in (2, 0))
        yield [name, cell(mixed[:, :2]), cell(mixed[:, 2:]), cell(alike)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="auto")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 20), metavar=("FROM", "TO"))
    given = parser.parse_args()
    print("Mean lift with a 95% interval, and in brackets the worst site of any run.")
    header = ["ε = 1", "The two reversed sites", "The other six", "All eight alike"]
    print_table(header, rows(range(*given.seeds), given.policy))


if __name__ == "__main__":
    main()
