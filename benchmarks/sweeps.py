"""Two workers against one, on Dask and on local threads. It needs two idle cores."""

import logging
import time
from typing import Any

import quietarm as qa
from benchmarks.common import print_table
from quietarm.simulate.budgeted.compare import compare
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.runner import Runner

REPEATS = 2


def loopback_cluster(workers: int) -> Any:
    """A real scheduler and worker processes of one thread each, listening on 127.0.0.1 only."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def main() -> None:
    problem = chapter_problem(qa.Uniform(range(10), size=5), seed=0, budget=2e5)
    privacy = [qa.Privacy(epsilon) for epsilon in (0.3, 1.0)]
    with loopback_cluster(1) as one, loopback_cluster(2) as two:
        runners = {
            ("Dask", 1): Runner(scheduler=one.scheduler_address),
            ("Dask", 2): Runner(scheduler=two.scheduler_address),
            ("Threads", 1): Runner(workers=1),
            ("Threads", 2): Runner(workers=2),
        }
        for runner in runners.values():  # every process loads its kernels
            compare(problem, privacy=privacy, budgets=[1e4], seeds=8, runner=runner)
        seconds, tables = {key: [] for key in runners}, []
        for _ in range(REPEATS):
            for key, runner in runners.items():
                started = time.perf_counter()
                tables.append(compare(problem, privacy=privacy, seeds=8, runner=runner).runs())
                seconds[key].append(time.perf_counter() - started)
    same = all(table.equals(tables[0]) for table in tables)
    rows = []
    for where in ("Dask", "Threads"):
        alone, paired = min(seconds[where, 1]), min(seconds[where, 2])
        rows.append([where, f"{alone:.2f} s", f"{paired:.2f} s", f"{alone / paired:.2f}", "≥ 1.7"])
    print_table([f"{tables[0].height} runs", "One worker", "Two", "Speed-up", "Target"], rows)
    print(f"\nEvery sweep gave identical results: {'yes' if same else 'NO'}")


if __name__ == "__main__":
    main()
