"""IPS on a large log against Polars reading the same file, and memory against rows."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import best_times, print_table
from quietarm.evaluate import evaluate

# Linux's own record of the peak: getrusage would count the parent's memory too.
_PEAK = """
import re, sys
from quietarm.evaluate import evaluate
evaluate(sys.argv[1], estimators=["ips"])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_log(path: Path, rows: int) -> None:
    """Ten actions, from a policy that favours the first and explores at a varying rate."""
    rng = np.random.default_rng(0)
    exploring = rng.uniform(0.3, 0.9, rows)
    action = rng.integers(10, size=rows) * (rng.random(rows) < exploring)
    columns = {
        "action": pl.Series([f"offer{i}" for i in range(10)]).gather(action),
        "reward": (rng.random(rows) < 0.1).astype(np.int8),
        "propensity": (exploring / 10 + (1 - exploring) * (action == 0)).round(6),
    }
    pl.DataFrame(columns).write_csv(path)


def peak_megabytes(path: Path) -> float:
    """The most memory that a fresh process uses to evaluate this log."""
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, path])) / 1024


def main(rows: int = 10_000_000) -> None:
    """Print processor times, then peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder, f"{size}.csv") for size in (rows // 10, rows // 2, rows)}
        for size, path in paths.items():
            write_log(path, size)
        jobs = {
            "Polars reads the file": lambda: pl.read_csv(path),
            "IPS": lambda: evaluate(path, estimators=["ips"]),
            "All four estimators": lambda: evaluate(path),
        }
        times = best_times(jobs)
        base = times["Polars reads the file"]
        print_table(
            [f"{rows:,} rows", "Processor seconds", "Times Polars", "Target"],
            (
                [job, f"{t:.2f}", f"{t / base:.1f}", "≤ 3" * (job == "IPS")]
                for job, t in times.items()
            ),
        )
        peaks = {size: peak_megabytes(path) for size, path in paths.items()}
    print_table(
        ["Rows", "Peak MB", "Bytes a row (target: not rising)"],
        ([f"{size:,}", f"{mb:,.0f}", f"{mb * 2**20 / size:.0f}"] for size, mb in peaks.items()),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
