"""`quietarm warm`: compile ahead of time."""

from typing import Annotated

import typer

from quietarm.cli.app import app
from quietarm.cli.output import prepare, progress, say
from quietarm.errors import QuietarmError


@app.command()
def warm(
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A policy to compile beside the defaults. Repeatable."),
    ] = None,
    studies: Annotated[bool, typer.Option(help="Compile the simulator too.")] = True,
) -> None:
    """Fill the cache of compiled kernels, as when an image is built. It then works read-only."""
    from quietarm._jit import KEEPS_KERNELS, TESTED_VERSIONS

    if not KEEPS_KERNELS:
        raise QuietarmError(
            "Kernels are not kept with this version of Numba, so each process compiles its own. "
            f'Upgrade quietarm, or run: pip install "numba=={TESTED_VERSIONS[-1]}.*"'
        )
    from quietarm._jit.cache import cache_folder
    from quietarm.study.warming import steps

    waiting = list(steps(policy or (), studies=studies))
    prepare(folder := cache_folder(), name="The cache folder (QUIETARM_CACHE)")
    with progress("Compiling", len(waiting)) as bar:
        for step in waiting:
            step()
            bar.advance()
    say(f"The compiled kernels are in {folder}.")
