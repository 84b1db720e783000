"""`quietarm feedback`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quietarm.cli.app import Json, app
from quietarm.cli.campaigns import Cafile, Source
from quietarm.cli.output import say
from quietarm.cli.reading import reads_table
from quietarm.errors import InvalidInput

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from quietarm.live.results import EventReceipt
    from quietarm.tables import Table

_REASONS = {
    "repeated": "had been taken before",
    "strangers": "by someone who has no decision",
    "outside": "before any decision, or after its window",
    "late": "reported after the deadline",
    "answered": "for a decision that was answered by its id",
}
_SHOWN = 5  # rows for each reason
_YEARS = 9.4e8, 4.2e9  # from 2000 to 2100, in seconds


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text, show_default=False)


@app.command()
@reads_table
def feedback(
    source: Source,
    file: Annotated[
        Path, typer.Argument(metavar="EVENTS", help="A table with a row for each order or event.")
    ],
    person: Annotated[str, _column("Whose each event is.")],
    at: Annotated[str, _column("When it happened. With no zone, in the campaign's or in UTC.")],
    event: Annotated[str, _column("Its id, such as the order's number.")],
    reward: Annotated[str | None, _column("What it earned. Without this, each counts 1.")] = None,
    cost: Annotated[str | None, _column("What it cost, unless the spec says that.")] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=COLUMN", help="A metric's values. With NAME alone, each event counts 1."
        ),
    ] = None,
    no_reward: Annotated[
        bool, typer.Option("--no-reward", help="The events earn nothing, as with unsubscribes.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="List the rows that were left out, as .csv or .parquet."),
    ] = None,
    cafile: Cafile = None,
    as_json: Json = False,
    *,
    reading: Any,
) -> None:
    """Credit each event, such as an order, to its person's latest decision before it.

    An event that has been taken is ignored. So files may overlap, and after any failure just run it
    again. What this prints is exact, and is for the operator only.
    """
    import numpy as np

    from quietarm.cli import lists
    from quietarm.live.event_rows import PIECE, EventRows, in_pieces

    if out is not None:
        lists.check_out(out, file)
    if reward and no_reward:
        raise InvalidInput("--reward and --no-reward disagree. Give one of them.")
    named = dict(each.partition("=")[::2] for each in metric or ())
    with lists.working("Reading the events") as bar:
        table = lists.table_of_people(file, reading, person)
        table = table.complete(numbers=filter(None, (reward, cost, *named.values())), times=[at])
        table = lists.with_ids(table, event)
        people, events = lists.ids_in(table, person, gaps=True), lists.ids_in(table, event)
        rewards = table.numbers(reward) if reward else np.full(table.rows, 1.0 - no_reward)
        metrics = {x: table.numbers(y) if y else np.ones(table.rows) for x, y in named.items()}
        costs = table.numbers(cost) if cost else None
        with lists.campaign_to_change(source, cafile=cafile) as campaign:
            seconds, notes = _times(table, at, lists.settings_of(campaign)["timezone"])
            rows = EventRows(people.to_list(), rewards, seconds, events.to_list(), costs, metrics)
            bar.step("Events", 0, table.rows)

            def send(**piece: Any) -> "EventReceipt":
                receipt = campaign.feedback_events(**piece)
                bar.advance(len(piece["people"]))
                return receipt

            receipt = in_pieces(rows, PIECE, send)
            cautions = lists.store_warnings(campaign)
    lines = {name: table.row_numbers[list(found)] for name, found in receipt.rows.items()}
    if out is not None:
        lists.write_table(_left_out(table, receipt, people, events), out)
    result = vars(receipt) | {"rows": {name: found.tolist() for name, found in lines.items()}}
    result["notes"] = [*table.notes, *notes]
    doubts = _warnings(table, receipt, people, events, rewards)
    result["warnings"] = [*table.warnings, *doubts, *cautions]
    lists.say_asides(result)
    _tell(result, table.rows, out, as_json=as_json)


def _times(table: "Table", column: str, zone: str | None) -> tuple["np.ndarray", list[str]]:
    """Seconds since 1970, and what was assumed to get them."""
    from quietarm._checks import shown
    from quietarm.settings.dates import zone_named
    from quietarm.tables.moments import moments

    seconds, without_zone, without_clock = moments(table, column, zone_named(zone or "UTC"))
    if (odd := (seconds < _YEARS[0]) | (seconds > _YEARS[1])).any():
        row = int(odd.argmax())
        raise InvalidInput(
            f"{table.place(row, column)}: {shown(table.cells(column)[row])} is not a date from "
            "2000 to 2100. Name a column that has each event's date and time."
        )
    place = f"{table.name}: column {shown(table.column(column))}"
    zoned = f"{place} names no time zone, so it was read as {zone or 'UTC'}."
    dated = f"{place} has dates with no time of day, which count as the end of that day."
    return seconds, [zoned] * bool(without_zone) + [dated] * bool(without_clock)


def _left_out(
    table: "Table", receipt: "EventReceipt", people: "pl.Series", events: "pl.Series"
) -> "pl.DataFrame":
    import polars as pl

    reasons = pl.Series([None] * table.rows, dtype=pl.String)
    for name, rows in receipt.rows.items():
        reasons.scatter(list(rows), name)
    columns = {"row": table.row_numbers, "person": people, "event": events, "reason": reasons}
    return pl.DataFrame(columns).drop_nulls("reason")


def _warnings(
    table: "Table", receipt: "EventReceipt", people: "pl.Series", events: "pl.Series", rewards: Any
) -> list[str]:
    import polars as pl

    found, rows = [], pl.DataFrame({"person": people, "event": events, "reward": rewards})
    same = pl.struct("person", "event").is_first_distinct() | pl.col("person").is_null()
    differ = rows.select(pl.struct(pl.all()).is_first_distinct() & ~same).to_series()
    if differ.any():
        found.append(
            f"{table.place(differ.arg_true()[0], events.name)}: this id is repeated with another "
            f"reward, as in {differ.sum():,} of the rows, and only the first counts. If the rows "
            "are an order's lines, export a row for each order."
        )
    if receipt.strangers == table.rows:
        found.append(
            "Nobody in this file has a decision. Check that its ids are spelt as in the lists: a "
            "spreadsheet drops leading zeros."
        )
    if receipt.outside and not (receipt.taken or receipt.repeated or receipt.late):
        found.append(
            "No event in this file falls within the window after its person's decision. Check "
            "the dates, their time zone, and that the spec's window is in seconds."
        )
    if receipt.late:
        found.append(
            f"The readout leaves out what is reported after its deadline, as {receipt.late:,} of "
            "these events were. Send the files sooner, or give the next campaign a longer deadline."
        )
    if receipt.unbooked > 0:
        found.append(
            f"These events cost {receipt.unbooked:,.10g} more than their decisions can, which the "
            "budget does not know. If the campaign paid it, enter it with book_cost, or "
            "`quietarm budget --book-cost`."
        )
    return found


def _tell(result: dict[str, Any], rows: int, out: Path | None, *, as_json: bool) -> None:
    if as_json:
        say(json.dumps(result))
        return
    say(f"Took {result['taken']:,} of {rows:,} events.")
    for name, lines in result["rows"].items():
        first = ", ".join(map(str, lines[:_SHOWN])) + ", ..." * (len(lines) > _SHOWN)
        say(f"  {len(lines):>9,} {_REASONS[name]} (row{'s' * (len(lines) > 1)} {first})")
    if clipped := result["clipped"]:
        say(f"For {clipped:,} of the decisions, the total is clipped to the reward's range.")
    if out is not None:
        say(f"The rows that were left out are in {out}.")
    elif any(len(lines) > _SHOWN for lines in result["rows"].values()):
        say("Add --out FILE to list them all.")
