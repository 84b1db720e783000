"""Running many seeded simulations, on this machine's cores or on a Dask cluster."""

import os
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from quietarm._checks import whole
from quietarm.errors import InvalidInput
from quietarm.simulate.cluster import on_cluster
from quietarm.simulate.journal import Journal, Record, digest, source_digest

Job = Callable[[Any, Any], Record]


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Where runs happen. No choice made here changes a result.

    `workers` is the number of threads, by default one a core. `scheduler` is the address of a Dask
    scheduler to use instead. `resume` is a file in which finished runs are kept and looked for.
    `progress` is called with the runs done and their total.

    >>> Runner(workers=2).map(lambda base, power: {"value": base**power}, 2, [3, 4])
    [{'value': 8}, {'value': 16}]
    """

    workers: int | None = None
    scheduler: str | None = None
    resume: str | Path | None = None
    progress: Callable[[int, int], None] | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            object.__setattr__(self, "workers", whole(self.workers, "workers"))
            if self.scheduler is not None:
                raise InvalidInput("A scheduler brings its own workers. Give one, not both.")

    def map(self, job: Job, shared: Any, tasks: Sequence[Any]) -> list[Record]:
        """`job(shared, task)` for each task, in order.

        The job is a function at the top of a module, and depends on its arguments alone. It gives
        a dict of JSON values, arrays and guarantees. `shared` is sent to a cluster only once.
        """
        journal, keys, done = None, [], {}
        if self.resume is not None:
            journal = Journal(Path(self.resume))
            base = digest([source_digest(), job.__module__, job.__qualname__, shared])
            keys = [digest([base, task]) for task in tasks]
            found = journal.find(set(keys))
            done = {place: found[key] for place, key in enumerate(keys) if key in found}
        report = self.progress or (lambda done, total: None)
        report(len(done), len(tasks))
        if waiting := {place: task for place, task in enumerate(tasks) if place not in done}:
            if self.scheduler is None:
                results = _on_threads(self.workers or _cores(), job, shared, waiting)
            else:
                results = on_cluster(self.scheduler, job, shared, waiting)
            with closing(results):
                for place, record in results:
                    done[place] = record
                    if journal is not None:
                        journal.add(keys[place], record)
                    report(len(done), len(tasks))
        return [done[place] for place in range(len(tasks))]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _on_threads(
    workers: int, job: Job, shared: Any, tasks: Mapping[int, Any]
) -> Generator[tuple[int, Record], None, None]:
    """Kernels release the GIL, so threads use every core and share one copy of the problem."""
    pool = ThreadPoolExecutor(workers)
    try:
        places = {pool.submit(job, shared, task): place for place, task in tasks.items()}
        finished: SimpleQueue[Future[Record]] = SimpleQueue()
        for future in places:
            future.add_done_callback(finished.put)
        while places:
            # Polars' signal handler restarts a wait, so only a timeout lets Ctrl-C through.
            try:
                future = finished.get(timeout=0.2)
            except Empty:
                continue
            yield places.pop(future), future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
