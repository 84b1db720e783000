"""How often a study says "worthwhile" when nothing helps, and when something does.

python -m benchmarks.placebos [STUDIES]

Each study gets a table of its own. Hillstrom's needs QUIETARM_DATA.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

import quietarm as qa
from benchmarks.common import data_file, print_table

Made = tuple[dict[str, Any], pl.DataFrame]
SHARED = {"reward_range": (0, 1), "runs": 4, "sweep": {"epsilons": []}}
HILLSTROM = {"recency": (1, 12), "history": (0, 1000), "mens": (0, 1), "womens": (0, 1)}


def trial(rng: np.random.Generator, rows: int, chances: Callable[[Any], Any]) -> pl.DataFrame:
    """Three arms at random, and four features."""
    features, arm = rng.uniform(-1, 1, (rows, 4)), rng.integers(3, size=rows)
    chance = np.choose(arm, chances(features[:, 0]))
    outcomes = {"arm": np.array(["none", "a", "b"])[arm], "reward": 1 * (rng.random(rows) < chance)}
    return pl.DataFrame(dict(zip("wxyz", features.T, strict=True)) | outcomes)


def arms(rng: np.random.Generator, *, rates: Any, control: bool) -> Made:
    """A budgeted campaign of 30,000 people, from a trial of 9,000."""
    problem = {
        "kind": "table",
        "arm": "arm",
        "reward": "reward",
        "cost": {"none": 0, "a": 1, "b": 1},
    }
    spec = {"job": "budgeted", "budget": 20_000, "horizon": 30_000, "problem": problem}
    return spec | {"control": "none" if control else None}, trial(rng, 9000, lambda x: rates)


def personal(rng: np.random.Generator, *, slope: float) -> Made:
    """A campaign with features that meets five times the people of its trial."""
    spec = {"job": "contextual", "features": dict.fromkeys("wxyz", (-1, 1)), "horizon": 15_000}
    table = trial(rng, 3000, lambda x: (0.3 + 0 * x, 0.3 + slope * x, 0.3 - slope * x))
    return spec | {"problem": {"kind": "table", "arm": "arm", "reward": "reward"}}, table


def labels(rng: np.random.Generator) -> Made:
    """A small table of labels that have nothing to do with its features, resampled 50 times."""
    table = pl.DataFrame(rng.uniform(-1, 1, (200, 10))).with_columns(
        label=rng.integers(2, size=200)
    )
    problem = {"kind": "table", "label": "label", "sites": 1, "horizon": 10_000}
    return {"job": "contextual", "problem": problem, "reward_range": None}, table


@cache
def _hillstrom() -> pl.DataFrame:
    return pl.read_csv(data_file("hillstrom/hillstrom.csv.gz"))


def hillstrom(rng: np.random.Generator, *, job: str) -> Made:
    """The real customers and visits, with the e-mails shuffled among them."""
    table = _hillstrom().with_columns(pl.col("treatment").shuffle(int(rng.integers(2**31))))
    problem = {"kind": "table", "arm": "treatment", "reward": "visit", "cost": 1}
    own = {"features": HILLSTROM} if job == "contextual" else {"budget": 40_000}
    return {"job": job, "control": "No E-Mail", "horizon": 64_000, "problem": problem} | own, table


KINDS: dict[str, Callable[[np.random.Generator], Made]] = {
    "Placebo: three arms at 1%, one of them free": partial(arms, rates=[0.01] * 3, control=False),
    "Placebo: three arms at 20%, with a control": partial(arms, rates=[0.2] * 3, control=True),
    "Placebo: an export with features": partial(personal, slope=0),
    "Placebo: 200 random labels, resampled": labels,
    "Hillstrom, shuffled": partial(hillstrom, job="budgeted"),
    "Hillstrom, shuffled, with features": partial(hillstrom, job="contextual"),
    "Real: arms at 20%, 20% and 28%": partial(arms, rates=[0.2, 0.2, 0.28], control=True),
    "Real: chances of 0.3 ± 0.25·x": partial(personal, slope=0.25),
}


def worthwhile(make: Callable[[np.random.Generator], Made], seed: int) -> bool:
    """One study's verdict."""
    spec, table = make(np.random.default_rng([seed, 14]))
    return qa.Study(SHARED | spec, data=table).simulate(workers=1).summary["worthwhile"]


def main(studies: int = 40) -> None:
    """Print how many studies of each kind say worthwhile."""
    rows = (
        (name, f"{sum(worthwhile(make, seed) for seed in range(studies))} of {studies}")
        for name, make in KINDS.items()
    )
    print_table(["Table", "Studies that say worthwhile"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
