"""The time of a request to a service with 100 campaigns, beside the same with one.

Each campaign has its own SQLite store. A request is a decision or its feedback, synced to disk.
"""

import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmarks.common import print_table
from benchmarks.servers import Served
from benchmarks.service import SPEC, load

MANY, TURNS = 100, 9


def seconds_to_get(url: str) -> float:
    started = time.perf_counter()
    httpx.get(url, trust_env=False, timeout=60).raise_for_status()
    return time.perf_counter() - started


def main() -> None:
    prefixes = [f"/campaigns/c{number}" for number in range(MANY)]
    with ExitStack() as stack:
        urls, rows = {}, []
        for count in (1, MANY):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            for number in range(count):
                Path(folder, f"c{number}.toml").write_text(SPEC)
            started = time.perf_counter()
            url = urls[count] = stack.enter_context(Served(folder)).url
            ready = time.perf_counter() - started
            views = (min(seconds_to_get(url + at) for _ in range(3)) for at in ("/", "/metrics"))
            rows.append((count, f"{ready:.1f}", *(f"{1e3 * each:.0f}" for each in views)))
        print_table(("Campaigns", "First start, s", "The list, ms", "Metrics, ms"), rows)

        cases = [(1, 1), (MANY, 1), (MANY, MANY)]
        waits: dict[tuple[int, int], list[float]] = {case: [] for case in cases}
        for _ in range(TURNS):
            for served, called in cases:
                waits[served, called] += asyncio.run(load(urls[served], 1, 1, prefixes[:called]))[1]
    rows, alone = [], statistics.mean(waits[1, 1])
    for case, taken in waits.items():
        cuts, mean = statistics.quantiles(taken, n=100), statistics.mean(taken)
        times = (f"{1e3 * each:.2f}" for each in (cuts[49], cuts[98], mean))
        rows.append((*case, *times, f"{mean / alone:.2f}"))
    print_table(("Served", "Called in turn", "p50 ms", "p99 ms", "Mean ms", "Ratio"), rows)


if __name__ == "__main__":
    main()
