"""`quietarm confirm`."""

from typing import Annotated

import typer

from quietarm.cli.app import app
from quietarm.cli.campaigns import store_named
from quietarm.errors import InvalidInput, UnsafeUse


@app.command()
def confirm(
    source: Annotated[str, typer.Argument(help="A store's path or address, or a serve spec.")],
    clock: Annotated[
        bool,
        typer.Option("--clock", help="This machine's clock is right. Overdue decisions close."),
    ] = False,
    moved: Annotated[
        bool,
        typer.Option("--moved", help="The store was moved whole, and its original is retired."),
    ] = False,
) -> None:
    """Tell a store that a jump of the clock, or a move, was meant."""
    from quietarm.live.status import open_for_reading
    from quietarm.store.clock import dated

    if not (clock or moved):
        raise InvalidInput("Say what to confirm: --clock or --moved.")
    with open_for_reading(store_named(source)) as bandit, bandit.tracker.untimed as tracker:
        if moved:
            tracker.confirm_move()
        if tracker.restored:
            raise UnsafeUse(
                "This store is a copy, and closing its decisions would draw new noise on the same "
                "people. If it was moved with nothing lost, add --moved."
            )
        if clock:
            tracker.confirm_clock()
        now, still_open = tracker.now(), tracker.open_count
    if moved:
        print("The store no longer counts as a copy.")
    if clock:
        print(f"The campaign's time is {dated(now)}. Open decisions: {still_open:,}.")
