"""The options and the progress bar of commands that run many simulations."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quietarm.cli.output import prepare, progress

if TYPE_CHECKING:
    from quietarm.simulate.runner import Runner

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Threads to use.", show_default="one a core")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
FINISHED_RUNS = "finished-runs.log"


@contextmanager
def running(
    out: Path | None, workers: int | None, scheduler: str | None, *, searching: bool = False
) -> Iterator["Runner"]:
    """A runner that shows its progress, and keeps finished runs in `out`."""
    from quietarm.simulate.runner import Runner

    prepare(out)
    with progress("Runs done") as bar:
        # A search cannot know how many runs it will need, so its bar only counts.
        update = (lambda done, total: bar.advance(done > 0)) if searching else bar.update
        resume = out and out / FINISHED_RUNS
        yield Runner(workers=workers, scheduler=scheduler, resume=resume, progress=update)
