"""Timing, data and printing for the benchmark scripts."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path


def best_times(jobs: Mapping[str, Callable[[], object]], *, repeats: int = 3) -> dict[str, float]:
    """Each job's least processor time in seconds. Jobs take turns, after one warm-up call each."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            started = time.process_time()
            job()
            times[name].append(time.process_time() - started)
    return {name: min(taken[1:]) for name, taken in times.items()}


def data_file(name: str) -> Path:
    """A file in the folder of public data sets that QUIETARM_DATA names."""
    path = Path(os.environ.get("QUIETARM_DATA", "data")) / name
    if not path.exists():
        sys.exit(f"{path} is missing. Set QUIETARM_DATA to the folder of data sets.")
    return path


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
