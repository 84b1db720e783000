"""How long the operator's calls hold a campaign's lock, with a million decisions open.

Every decision is a named person's, and nine in ten have an answer that waits for the deadline. A
call is timed whole, by the wall's clock, and the slowest of five counts.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import print_table
from benchmarks.decision_speed import campaign
from benchmarks.stored_speed import BATCH, COLUMNS, REWARDS

OPEN = 1_000_000


def slowest(call: Callable[[int], object]) -> str:
    times = []
    for person in range(1, OPEN, OPEN // 5):
        started = time.perf_counter()
        call(person)
        times.append(time.perf_counter() - started)
    return f"{max(times):.4f}"


def row(store: Path | None) -> list[str]:
    with campaign(store=store, deadline=86_400) as bandit:
        answered = 9 * BATCH // 10
        for first in range(0, OPEN, BATCH):
            ids = bandit.decide_many(contexts=COLUMNS, people=range(first, first + BATCH)).ids
            bandit.feedback_many(ids[:answered], REWARDS[:answered])
        assert bandit.progress().open == OPEN
        calls = bandit.erase, lambda _: bandit.refund(1), lambda _: bandit.operator_view()
        return ["SQLite" if store else "Memory", *map(slowest, calls), "0.1"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["Records", "`erase`, s", "`refund`, s", "`operator_view`, s", "Target"]
        print_table(header, map(row, (None, Path(folder) / "campaign.db")))


if __name__ == "__main__":
    main()
