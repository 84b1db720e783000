"""`quietarm decide` and `quietarm feedback` on SQLite, against the same batches in memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import quietarm as qa
from benchmarks.common import print_table
from quietarm.study.serving import load_service

SHARED = """
control = "none"
holdout = 0.1
budget = 10_000_000
reward_range = [0, 1]
cost_per_reward = { five = 5, ten = 10 }
deadline = 1_382_400
window = 1_209_600
"""
ARMS = '["none", "five", "ten"]'
FEATURES = '{ days = [0, 180], orders = [0, 20], spend = [0, 1000], device = ["phone", "desktop"] }'
SPECS = {
    "contextual": f'job = "contextual"{SHARED}arms = {ARMS}\nfeatures = {FEATURES}\n',
    "budgeted": f'job = "budgeted"{SHARED}constraint = {{ arms = {ARMS} }}\n',
}
DECIDE = "decide shop.toml list.csv --person customer --out offers.csv"
FEEDBACK = "feedback shop.toml orders.csv --person customer --at time --event order --reward bought"


def tables(rows: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A list of customers, and as many orders by them over the next days."""
    rng = np.random.default_rng(0)
    ids = pl.Series(rng.permutation(rows)).cast(pl.String).str.zfill(9)
    people = {
        "customer": ids,
        "days": rng.integers(0, 181, rows),
        "orders": rng.integers(0, 21, rows),
        "spend": rng.gamma(2, 80, rows).round(2),
        "device": pl.Series(["phone", "desktop"]).gather(rng.integers(2, size=rows)),
    }
    seconds = int(time.time()) + rng.integers(86_400, 10 * 86_400, rows)
    orders = {
        "order": "A" + pl.Series(np.arange(rows)).cast(pl.String),
        "customer": ids.gather(rng.integers(rows, size=rows)),
        "time": pl.Series(seconds * 1000).cast(pl.Datetime("ms", "UTC")),
        "bought": np.ones(rows, int),
    }
    return pl.DataFrame(people), pl.DataFrame(orders)


def run(command: str, folder: Path) -> tuple[float, float, dict]:
    """A command's processor time with Python's start, its peak memory in GB, and its result."""
    words = [sys.executable, "-m", "quietarm", *command.split(), "--json"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
        printed, used = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9, json.loads(printed)


def in_memory(kind: str, spec: Path, people: pl.DataFrame, orders: pl.DataFrame) -> list[float]:
    """The processor time of the two calls alone, on tables that have been read already."""
    make = qa.ContextualBandit if kind == "contextual" else qa.BudgetedBandit
    bandit = make(**load_service(spec).arguments() | {"store": None})
    asked = {"contexts": people} if kind == "contextual" else {"count": people.height}
    ids, buyers, numbers = (x.to_list() for x in (people[:, 0], orders[:, 1], orders[:, 0]))
    times = [time.process_time()]
    bandit.decide_many(**asked, people=ids)
    times.append(time.process_time())
    bandit.feedback_events(people=buyers, rewards=1, at=orders["time"], events=numbers)
    return np.diff([*times, time.process_time()]).tolist()


def main() -> None:
    """Print processor times and peak memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, lines, commands = parser.parse_args().rows, [], {}
    people, orders = tables(rows)
    with tempfile.TemporaryDirectory() as parent:
        # The commands come first, as a child's peak starts at the size of its parent.
        for kind, spec in SPECS.items():
            for count in (1000, rows):  # Any kernel that is not yet cached compiles in the first.
                (folder := Path(parent, kind, str(count))).mkdir(parents=True)
                (folder / "shop.toml").write_text(spec)
                people.head(count).write_csv(folder / "list.csv")
                orders.head(count).write_csv(folder / "orders.csv")
                results = [run(each, folder) for each in (DECIDE, FEEDBACK)]
            assert (results[0][2]["new"], results[1][2]["taken"]) == (rows, rows)
            commands[kind] = folder / "shop.toml", results
        for kind, (spec_file, results) in commands.items():
            in_memory(kind, spec_file, people.head(1000), orders.head(1000))
            bases = in_memory(kind, spec_file, people, orders)
            for name, base, (taken, peak, _) in zip(
                ("decide", "feedback"), bases, results, strict=True
            ):
                figures = f"{base:.1f}", f"{taken:.1f}", f"{taken / base:.1f}", f"{peak:.2f}"
                lines.append([f"`{name}`, {kind}", *figures])
    header = ["In memory, s", "Command, s", "Ratio (target ≤ 20)", "Peak, GB (target < 1.5)"]
    print_table([f"{rows:,} rows", *header], lines)


if __name__ == "__main__":
    main()
