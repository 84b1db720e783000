"""How often the 95% intervals of `evaluate` hold a known answer, and the Open Bandit logs."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.common import data_file, print_table
from quietarm import Privacy
from quietarm._random import new_stream
from quietarm.evaluate import Estimate, evaluate
from quietarm.evaluate.estimators import ESTIMATORS
from quietarm.evaluate.logs import read_log
from quietarm.evaluate.private import PrivateSums, private_ips
from quietarm.evaluate.targets import target_for
from quietarm.privacy.seeded import SeededNoise
from quietarm.tables import ReadOptions


@dataclass(frozen=True)
class World:
    """Equally common kinds of people. Each array has a row a kind and a column an action."""

    name: str
    rows: int
    means: np.ndarray
    logging: np.ndarray
    target: np.ndarray
    amounts: bool = False  # A success pays an exponential amount with mean 1, in place of 1.

    @property
    def truth(self) -> float:
        """The target's mean reward."""
        return float((self.target * self.means).sum(axis=1).mean())

    def log(self, seed: int) -> pl.DataFrame:
        """One log, with the target's chance of each action in columns p0, p1 and so on."""
        rng = np.random.default_rng(seed)
        cells = rng.choice(self.means.size, self.rows, p=self.logging.ravel() / len(self.means))
        kind, action = np.divmod(cells, self.means.shape[1])
        reward = (rng.random(self.rows) < self.means[kind, action]).astype(float)
        columns = {
            "x0": kind,
            "action": action,
            "reward": reward * (rng.exponential(size=self.rows) if self.amounts else 1),
            "propensity": self.logging[kind, action],
        }
        return pl.DataFrame(columns | {f"p{a}": p[kind] for a, p in enumerate(self.target.T)})


def worlds() -> list[World]:
    """Logs from easy to awkward."""
    rng = np.random.default_rng(0)
    means, even = rng.uniform(0.1, 0.9, (5, 4)), np.full((5, 4), 0.25)
    best, worst = np.eye(4)[means.argmax(axis=1)], np.eye(4)[means.argmin(axis=1)]
    skewed = np.geomspace(1, 100, 34)[None]
    clicks = rng.uniform(0.002, 0.01, (1, 34))
    return [
        World("random log, best policy", 2000, means, even, best),
        World("greedy log, uniform policy", 2000, means, 0.8 * best + 0.05, even),
        World("greedy log, opposite policy", 5000, means, 0.9 * worst + 0.025, best),
        World("a small log", 200, means, 0.6 * best + 0.1, even),
        World(
            "rare clicks, 34 actions", 10_000, clicks, skewed / skewed.sum(), 0 * clicks + 1 / 34
        ),
        World("skewed amounts", 3000, means / 5, 0.8 * best + 0.05, even, amounts=True),
    ]


def estimates(world: World, seed: int) -> list[Estimate]:
    """The four estimates, then private IPS at ε = 1 with seeded noise of the live distribution."""
    frame = world.log(seed)
    log = read_log(frame, ReadOptions())
    target = target_for(log, "p*", actions=None, private=True)
    sums = PrivateSums(Privacy(1.0), SeededNoise(new_stream(seed)))
    bounds = {"reward_range": (0, 10 if world.amounts else 1), "max_weight": 20}
    private = private_ips(log, target, sums, level=0.95, **bounds)
    return [*evaluate(frame, "p*", seed=seed).estimates.values(), private.estimates["ips"]]


def coverage(world: World, trials: int) -> np.ndarray:
    """The share of trials in which each interval holds the truth."""
    found = [[world.truth in each for each in estimates(world, seed)] for seed in range(trials)]
    return np.mean(found, axis=0)


def open_bandit() -> Iterator[list[str]]:
    """The uniform policy's click rate from the Thompson log, and as it was really run."""
    thompson, random = (
        evaluate(data_file(f"open_bandit/{policy}/men/men.csv.gz")) for policy in ("bts", "random")
    )
    rows = {f"Thompson log: {ESTIMATORS[name]}": e for name, e in thompson.estimates.items()}
    for label, each in (rows | {"Random log: its own mean": random.logged}).items():
        yield [label, f"{each.value:.2%}", f"{each.low:.2%} to {each.high:.2%}"]


def main(trials: int = 500) -> None:
    """Print both tables."""
    print_table(
        [
            "Log",
            "Rows",
            "IPS",
            "Self-normalised",
            "Doubly robust",
            "Replay",
            "Private IPS",
            "Target",
        ],
        (
            [w.name, f"{w.rows:,}", *(f"{share:.1%}" for share in coverage(w, trials)), "≥ 92%"]
            for w in worlds()
        ),
    )
    if os.environ.get("QUIETARM_DATA"):
        print_table(["The uniform policy's clicks", "Estimate", "95% interval"], open_bandit())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
