"""What a SQLite store costs the README's campaign: for one pair, and for a batch of named people.

Times are of the processor, so the wait for the disk is in neither side of a comparison.
"""

import itertools
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import vowpalwabbit

import quietarm as qa
from benchmarks.common import print_table

PAIRS, BATCH, ROUNDS = 500, 200_000, 3
_RANDOM = np.random.default_rng(0)
CONTEXTS = {
    "days_since_order": _RANDOM.integers(0, 180, BATCH),
    "device": _RANDOM.choice(["phone", "desktop"], BATCH),
}
REWARDS = (_RANDOM.random(BATCH) < 0.1).astype(float)
PEOPLE = [f"customer-{number}" for number in range(BATCH)]
ROWS = [
    ({name: column[row].item() for name, column in CONTEXTS.items()}, REWARDS[row].item())
    for row in range(PAIRS)
]


def campaign(store: Path | None, scale: int = 1, **options: Any) -> qa.ContextualBandit:
    """The README's, with `scale` times its money and its customers."""
    return qa.ContextualBandit(
        features={"days_since_order": (0, 180), "device": ["phone", "desktop"]},
        arms=["none", "five", "ten"],
        cost_per_reward={"five": 5, "ten": 10},
        budget=20_000 * scale,
        horizon=100_000 * scale,
        control="none",
        holdout=0.1,
        privacy=qa.Privacy(epsilon=1.0),
        store=store,
        **options,
    )


def pairs(store: Path | None) -> float:
    with campaign(store) as bandit:
        started = time.process_time()
        for context, reward in ROWS:
            bandit.feedback(bandit.decide(context=context).id, reward=reward)
        return (time.process_time() - started) / PAIRS


def bare_commits(path: Path) -> float:
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (data)"
        )
        started = time.process_time()
        for _ in range(2 * PAIRS):
            database.execute("INSERT INTO rows VALUES (?)", [bytes(64)])
        return (time.process_time() - started) / PAIRS


def wabbit() -> float:
    model = vowpalwabbit.Workspace("--cb_explore_adf -q sa", quiet=True)
    texts = [
        [f"shared |s days:{row['days_since_order'] / 180:.4f} {row['device']}"]
        + [f"|a {arm}" for arm in ("none", "five", "ten")]
        for row, _ in ROWS
    ]
    started = time.process_time()
    for lines, (_, reward) in zip(texts, ROWS, strict=True):
        chances = model.predict(lines)
        arm = chances.index(max(chances))
        lines[arm + 1] = f"0:{-reward}:{chances[arm]} {lines[arm + 1]}"
        model.learn(lines)
    taken = time.process_time() - started
    model.finish()
    return taken / PAIRS


def batch(store: Path | None, people: list[str] | None) -> tuple[float, float]:
    """The seconds that deciding takes, and that it and the feedback take."""
    with campaign(store, scale=100) as bandit:
        started = time.process_time()
        ids = bandit.decide_many(contexts=CONTEXTS, people=people).ids
        decided = time.process_time()
        bandit.feedback_many(ids, REWARDS)
        return decided - started, time.process_time() - started


def report(files: Iterator[Path]) -> None:
    rounds = [
        (wabbit(), bare_commits(next(files)), pairs(None), pairs(next(files)))
        for _ in range(3 * ROUNDS)
    ]
    peer, bare, memory, stored = np.min(rounds, axis=0) * 1e6
    print_table(
        ["A pair", "µs", "Vowpal Wabbit's pairs above two bare commits", "Target"],
        [
            ["Vowpal Wabbit", f"{peer:.0f}", "", ""],
            ["Two bare commits", f"{bare:.0f}", "", ""],
            ["In memory", f"{memory:.0f}", "", ""],
            ["In SQLite", f"{stored:.0f}", f"{(stored - bare) / peer:.1f}", "at most 6"],
        ],
    )
    plain, named = np.min(
        [(batch(None, None), batch(next(files), PEOPLE)) for _ in range(ROUNDS)], axis=0
    )
    print_table(
        [f"A batch of {BATCH:,}", "In memory, s", "In SQLite with people=, s", "Ratio", "Target"],
        [
            [what, f"{one:.2f}", f"{other:.2f}", f"{other / one:.1f}", target]
            for what, one, other, target in zip(
                ("Deciding", "With its feedback"), plain, named, ("", "at most 8"), strict=True
            )
        ],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        report(Path(folder) / f"{number}.db" for number in itertools.count())


if __name__ == "__main__":
    main()
