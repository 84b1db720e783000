"""What a SQLite store costs the README's campaign: for one pair, and for a batch of named people.

Times are by the wall's clock, so they include the wait for the disk.
"""

import itertools
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

import quietarm as qa
from benchmarks.common import print_table
from benchmarks.decision_speed import BY_ARM, CONTEXTS, DAYS, DEVICES, SALES, campaign, wabbit

PAIRS, ROUNDS, BATCH = 100, 40, 200_000
COLUMNS = {"days_since_order": np.resize(DAYS, BATCH), "device": np.resize(DEVICES, BATCH)}
REWARDS = np.resize(SALES[:, 1], BATCH)


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def pairs(bandit: qa.ContextualBandit) -> None:
    for step in range(PAIRS):
        decision = bandit.decide(context=CONTEXTS[step])
        bandit.feedback(decision.id, reward=BY_ARM[step][decision.arm])


def bare_commits(database: sqlite3.Connection) -> None:
    for _ in range(2 * PAIRS):
        database.execute("INSERT INTO rows VALUES (?)", [bytes(64)])


def report_pairs(store: Path, bare: Path) -> None:
    with (
        campaign(store=store) as bandit,
        closing(sqlite3.connect(bare, isolation_level=None)) as database,
    ):
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (data)"
        )
        # In the first rounds both logs are still growing, which makes a commit dearer.
        jobs = partial(bare_commits, database), partial(pairs, bandit)
        rounds = [list(map(seconds, jobs)) for _ in range(ROUNDS)][ROUNDS // 4 :]
    commits, stored = np.median(rounds, axis=0) / PAIRS * 1e6
    peer = min(seconds(partial(wabbit, 10_000)) for _ in range(3)) / 10_000 * 1e6
    print_table(
        [
            "Vowpal Wabbit's pair, µs",
            "Two bare commits, µs",
            "A stored pair, µs",
            "Pairs added",
            "Target",
        ],
        [[f"{peer:.0f}", f"{commits:.0f}", f"{stored:.0f}", f"{(stored - commits) / peer:.1f}", 6]],
    )


def batch(store: Path | None, people: list[str] | None) -> float:
    with campaign(store=store) as bandit:
        return seconds(
            lambda: bandit.feedback_many(
                bandit.decide_many(contexts=COLUMNS, people=people).ids, REWARDS
            )
        )


def report_batch(new_file: Callable[[], Path]) -> None:
    people = [f"customer-{number}" for number in range(BATCH)]
    plain, named = np.min(
        [(batch(None, None), batch(new_file(), people)) for _ in range(3)], axis=0
    )
    print_table(
        ["Decided and answered", "In memory, s", "Stored, with `people=`, s", "Ratio", "Target"],
        [[f"{BATCH:,}", f"{plain:.2f}", f"{named:.2f}", f"{named / plain:.1f}", 8]],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        new_file = (Path(folder) / f"{number}.db" for number in itertools.count()).__next__
        report_pairs(new_file(), new_file())
        report_batch(new_file)


if __name__ == "__main__":
    main()
