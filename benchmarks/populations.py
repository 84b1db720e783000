"""Made-up people meet a live contextual bandit, for the benchmarks of features and of coupons.

The defaults were tuned on seeds from 100, and figures come from seeds that start at 0.
"""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.common import print_table
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.intervals import mean_of

PRIVACY = qa.Privacy(1.0)
# Gives the seeds for a figure that would like this many.
Runs = Callable[[int], range]


def seeded(seed: int, privacy: qa.Privacy | None = PRIVACY, **settings: Any) -> Any:
    """A bandit whose noise has the live distribution, and can be repeated."""
    noise = SeededNoise(new_stream(seed, 2))
    return qa.ContextualBandit(privacy=privacy, seed=seed, _noise=noise, **settings)


def arrivals(seed: int, pool: int, people: int) -> tuple[np.ndarray, np.ndarray]:
    """Who comes, and each one's luck."""
    generator = np.random.default_rng([seed, 5])
    return generator.integers(pool, size=people), generator.random(people)


def serve(
    bandit: Any,
    features: Any,
    chances: np.ndarray,
    visitors: tuple[np.ndarray, np.ndarray],
    *,
    step: int = 100,
    predicted: np.ndarray | None = None,
    worths: np.ndarray | None = None,
) -> np.ndarray:
    """The arm that each visitor gets. With `worths`, costs are reported too."""
    given = []
    for start in range(0, len(visitors[0]), step):
        rows, luck = (each[start : start + step] for each in visitors)
        named = isinstance(features, dict)
        contexts = {name: features[name][rows] for name in features} if named else features[rows]
        made = bandit.decide_many(
            contexts=contexts, predicted=None if predicted is None else predicted[rows]
        )
        rewards = luck < chances[rows, made.arms]
        bandit.feedback_many(
            made.ids, rewards, None if worths is None else rewards * worths[made.arms]
        )
        given.append(made.arms)
    return np.concatenate(given)


def lift(chances: np.ndarray, rows: np.ndarray, arms: Any) -> float:
    """The share earned of the gain over random choice that knowing the truth would bring."""
    met = chances[rows]
    return float((chances[rows, arms].mean() - met.mean()) / (met.max(axis=1).mean() - met.mean()))


def summary(values: Iterable[float], *, worst: bool = False) -> str:
    """A mean with its 95% interval, and the worst run."""
    values = list(values)
    mean, _, high = mean_of(values)
    return f"{mean:.2f} ± {high - mean:.2f}" + f" ({min(values):.2f})" * worst


def print_tables(tables: Mapping[str, tuple[list[str], Any]], description: str) -> None:
    """Print the tables that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; by default, all")
    parser.add_argument("--runs", type=int, default=1000, help="the most runs for a figure")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    for name in given.tables or tables:
        header, rows = tables[name]
        print_table(
            header, rows(lambda count: range(given.first, given.first + min(count, given.runs)))
        )
