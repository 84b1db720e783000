"""`quietarm erase`."""

import json
from typing import Annotated

import typer

from quietarm.cli.app import Json, app
from quietarm.cli.commands.status import store_named
from quietarm.cli.output import say


@app.command()
def erase(
    source: Annotated[str, typer.Argument(help="A store's path or address, or a serve spec.")],
    person: Annotated[str | None, typer.Argument(help="The id that decide was given.")] = None,
    decision: Annotated[
        list[int] | None, typer.Option(metavar="ID", help="A decision to erase too. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Erase what a bandit or a site holds about a person, but for their visits."""
    from quietarm.live.status import open_for_reading

    with open_for_reading(store_named(source)) as bandit:
        found = bandit.erase(person, ids=decision or ())
    words = (
        f"Open decisions erased: {len(found.open):,}. Rows of the log erased: "
        f"{len(found.logged):,}. Events erased: {found.events:,}. Lists that they were taken off: "
        f"{found.lists:,}. Visits that stay counted, under a keyed hash: {found.visits:,}."
    )
    say(json.dumps(found.printed(), indent=2) if as_json else words)
