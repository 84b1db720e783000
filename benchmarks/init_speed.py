"""`quietarm init` on large exports, against Polars reading the same files."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import best_times, print_table


def exports(rows: int) -> dict[str, pl.DataFrame]:
    """A ramped trial with blank revenue, with a row for each person or about two."""
    rng = np.random.default_rng(0)
    exported = {}
    for shape, who in {
        "A row a person": rng.permutation(rows),
        "A row an event": rng.integers(rows * 2 // 3, size=rows),
    }.items():
        day, bought = who % 28, rng.random(rows) < 0.1
        offered = rng.random(rows)[who] < np.where(day < 14, 0.1, 0.6)
        columns = {
            "user_id": who + 10**7,
            "date": np.datetime64("2026-03-01") + day,
            "device": pl.Series(["phone", "desktop", "tablet"]).gather(who // 28 % 3),
            "age": rng.integers(18, 80, rows)[who],
            "past_spend": rng.gamma(2, 50, rows).round(2)[who],
            "variant": pl.Series(["control", "five", "ten"]).gather(offered * (1 + who // 84 % 2)),
            "revenue": np.where(bought, rng.gamma(4, 15, rows).round(2), np.nan),
        }
        exported[shape] = pl.DataFrame(columns, nan_to_null=True)
    return exported


def command_seconds(path: Path) -> float:
    """The processor time of the whole command, with Python's start and its imports."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "quietarm", "init", path, "--out", path.parent, "--force"]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    """Print processor times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows, lines = parser.parse_args().rows, []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.csv")
        for shape, table in exports(rows).items():
            table.head(5000).write_csv(path)
            command_seconds(path)  # Any kernel that is not yet cached compiles here.
            table.write_csv(path)
            base = best_times({"read": lambda: pl.read_csv(path)}, repeats=2)["read"]
            taken = command_seconds(path)
            lines.append([shape, f"{base:.1f}", f"{taken:.1f}", f"{taken / base:.1f}", "≤ 10"])
    print_table([f"{rows:,} rows", "Polars, s", "init, s", "Times Polars", "Target"], lines)


if __name__ == "__main__":
    main()
