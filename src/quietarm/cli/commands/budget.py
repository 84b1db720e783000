"""`quietarm budget`."""

import json
from typing import Annotated, Any

import typer

from quietarm._checks import positive
from quietarm.cli.app import Json, app
from quietarm.cli.campaigns import Cafile, Source, campaign_at
from quietarm.cli.output import say
from quietarm.errors import InvalidInput


def _amount(text: str) -> Any:
    return typer.Option(metavar="AMOUNT", help=text, show_default=False)


@app.command()
def budget(
    source: Source,
    top_up: Annotated[float | None, _amount("Add this much money.")] = None,
    lower_to: Annotated[float | None, _amount("Cut the whole budget to this.")] = None,
    book_cost: Annotated[float | None, _amount("Enter a cost that came past its deadline.")] = None,
    cafile: Cafile = None,
    as_json: Json = False,
) -> None:
    """Change a running campaign's money. Leave the budget in its spec as it was.

    Each run counts, so do not repeat one that has succeeded.
    """
    from quietarm.cli.lists import changing
    from quietarm.report.phrases import exactly

    flags = {"--top-up": top_up, "--lower-to": lower_to, "--book-cost": book_cost}
    given = [positive(amount, flag) for flag, amount in flags.items() if amount is not None]
    if len(given) != 1:
        raise InvalidInput("Give one of --top-up, --lower-to and --book-cost, with its amount.")
    with changing(), campaign_at(source, operator=True, cafile=cafile) as campaign:
        if top_up:
            campaign.top_up(top_up)
        elif lower_to:
            campaign.lower_budget(lower_to)
        else:
            campaign.book_cost(book_cost)
        now = campaign.progress().budget
    lines = [f"A cost of {exactly(given[0])} is entered."] * bool(book_cost)
    lines.append("There is no budget." if now is None else f"The budget is {exactly(now)}.")
    say(json.dumps({"budget": now}) if as_json else " ".join(lines))
