"""`quietarm backup`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from quietarm.cli.app import Json, app
from quietarm.cli.commands.status import store_named
from quietarm.cli.output import say


@app.command()
def backup(
    source: Annotated[str, typer.Argument(help="A SQLite store's path, or a serve spec.")],
    file: Annotated[Path, typer.Argument(help="The backup to make. It must not exist yet.")],
    as_json: Json = False,
) -> None:
    """Copy a store whole, even while it is in use. The copy is raw data, as the store is."""
    from quietarm.store.backup import back_up

    made = back_up(store_named(source), file)
    size = made.stat().st_size
    words = f"Wrote {made} ({size:,} bytes). Never run it beside the store that it came from."
    say(json.dumps({"backup": str(made), "bytes": size}, indent=2) if as_json else words)
