"""Time and peak memory of the simulator as sites and rounds grow, each in a fresh process."""

import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.common import print_table
from quietarm import Privacy
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.contextual.run import run_once


def measure(sites: int, rounds: int) -> tuple[float, float]:
    run_once(Sphere(sites=2, horizon=10), privacy=Privacy(1.0))
    started = time.process_time()
    run_once(Sphere(sites=sites, horizon=rounds), privacy=Privacy(1.0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - started, peak / (1e6 if sys.platform == "darwin" else 1e3)


def rows() -> Iterator[list[str]]:
    for sites, rounds in [(100, 1000), (100, 10_000), (1000, 1000), (1000, 10_000)]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, megabytes = pool.submit(measure, sites, rounds).result()
        each = f"{seconds / sites / rounds * 1e6:.2f}"
        yield [f"{sites:,}", f"{rounds:,}", f"{seconds:.2f}", each, f"{megabytes:,.0f}", "2,000"]


if __name__ == "__main__":
    print_table(["Sites", "Rounds", "Seconds", "µs a decision", "Peak MB", "Target MB"], rows())
