"""Speed and restart time of a SQLite store after ten thousand decisions, and after a million."""

import statistics
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import quietarm as qa
from benchmarks.common import print_table

SIZES, TURNS, PAIRS, BATCH = (10_000, 1_000_000), 15, 100, 5000


def open_bandit(store: Path) -> qa.BudgetedBandit:
    ranges = {"reward_range": (0, 1), "cost_range": (0, 1)}
    return qa.BudgetedBandit(
        qa.Uniform(range(10), size=3), budget=1e9, privacy=qa.Privacy(1.0), store=store, **ranges
    )


def fill(store: Path, size: int) -> None:
    """Each decision names a new person, since people are what a store must keep for good."""
    with open_bandit(store) as bandit:
        for first in range(0, size, BATCH):
            made = bandit.decide_many(BATCH, people=range(first, first + BATCH))
            values = [dict.fromkeys(decision.arms, 0.5) for decision in made]
            bandit.feedback_many([decision.id for decision in made], rewards=values, costs=values)


def pairs(bandit: qa.BudgetedBandit, count: int) -> None:
    for _ in range(count):
        id, arms = bandit.decide(key=uuid.uuid4().hex, person=uuid.uuid4().hex)
        bandit.feedback(id, rewards=dict.fromkeys(arms, 0.5), costs=dict.fromkeys(arms, 0.5))


@contextmanager
def timed(times: dict[str, list[float]], name: str, count: int = 1) -> Iterator[None]:
    """Waiting for the disk can hide growing work, so processor time is shown too."""
    wall, processor = time.perf_counter(), time.process_time()
    yield
    times[f"{name}, ms"].append(1e3 * (time.perf_counter() - wall) / count)
    times[f"{name}, processor ms"].append(1e3 * (time.process_time() - processor) / count)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        stores = [Path(folder, f"{size}.db") for size in SIZES]
        for store, size in zip(stores, SIZES, strict=True):
            fill(store, size)
        results = [defaultdict(list) for _ in SIZES]
        for _ in range(TURNS):
            for store, times in zip(stores, results, strict=True):
                with timed(times, "Reopening and a first pair"):
                    pairs(bandit := open_bandit(store), 1)
                with bandit, timed(times, "A durable pair", PAIRS):
                    pairs(bandit, PAIRS)
        megabytes = [f"{store.stat().st_size / 1e6:.1f}" for store in stores]
    rows = []
    for name in results[0]:
        small, large = (statistics.median(times[name]) for times in results)
        rows.append((name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f} (at most 1.5)"))
    header = ("Measure", *(f"After {size:,}" for size in SIZES), "Ratio (target)")
    print_table(header, [*rows, ("File, MB", *megabytes, "")])


if __name__ == "__main__":
    main()
