"""`quietarm decide`."""

import hashlib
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
    import polars as pl

    from quietarm.cli.list_columns import ListColumns

_STEPS = 4
_OWN_COLUMNS = ("id", "arm", "holdout")


@app.command()
@reads_table
def decide(
    source: Source,
    file: Annotated[Path, typer.Argument(metavar="LIST", help="A table with a row a person.")],
    person: Annotated[str, typer.Option(metavar="COLUMN", help="The column of people's ids.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Write the offers here, as .csv or .parquet.")
    ],
    name: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Which send this is, such as its date. Without it, the same people with the same "
            "features are the same send.",
        ),
    ] = None,
    allowed: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN", help="Columns that say who may get each arm, such as 'may_{arm}'."
        ),
    ] = None,
    predicted: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN", help="The columns of your own predictions, such as 'p_{arm}'."
        ),
    ] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="For a campaign whose features have no names. Repeat it in order.",
        ),
    ] = None,
    cafile: Cafile = None,
    as_json: Json = False,
    *,
    reading: Any,
) -> None:
    """Choose an offer for everyone on a list, and write the offers.

    The list is decided as a whole, or not at all. Running it again gives the same offers and spends
    nothing, so after any failure just run it again.
    """
    from quietarm.cli import lists
    from quietarm.cli.list_columns import ListColumns

    lists.check_out(out, file)
    with lists.working("Reading the list", _STEPS) as bar:
        table = lists.with_ids(lists.table_of_people(file, reading, person), person)
        people = lists.ids_in(table, person)
        bar.step("Opening the campaign")
        with lists.campaign_to_change(source, start=True, cafile=cafile) as campaign:
            settings = lists.settings_of(campaign)
            reader = ListColumns(table, settings)
            columns = _columns(reader, settings, person, feature, allowed, predicted)
            first = people.is_first_distinct()
            distinct, columns = (
                people.filter(first),
                {k: x.filter(first) for k, x in columns.items()},
            )
            bar.step(f"Deciding for {len(distinct):,} people")
            before = campaign.progress()
            made = campaign.decide_many(
                **({"count": len(distinct)} if settings["kind"] == "budgeted" else {}),
                **columns,
                people=distinct.to_list(),
                name=name if name is not None else _name_of(distinct, columns),
            )
            warnings = [*_overrides(before, campaign.progress()), *lists.store_warnings(campaign)]
        bar.step("Writing the offers")
        offers = _offers(made, distinct)
        lists.write_table(_for_each_row(offers, people), out)
    result = _result(offers, people, before.decisions) | {"out": str(out)}
    result["notes"] = [*table.notes, *reader.notes]
    result["warnings"] = [*table.warnings, *reader.warnings, *_shortfalls(result), *warnings]
    lists.say_asides(result)
    _tell(result, named=name is not None, as_json=as_json)


def _columns(
    reader: "ListColumns",
    settings: dict[str, Any],
    person: str,
    features: list[str] | None,
    allowed: str | None,
    predicted: str | None,
) -> dict[str, "pl.DataFrame"]:
    """The arguments of `decide_many` that come from the table."""
    if settings["arms"] is None:
        raise InvalidInput(
            "This campaign has no arms: each call brings its own actions, which a list cannot "
            "hold. Call decide_many from Python."
        )
    if (features and settings["kind"] == "budgeted") or (predicted and not settings["predictions"]):
        raise InvalidInput(
            f"This campaign takes no {'predictions' if predicted else 'features'}. Leave "
            f"{'--predicted' if predicted else '--feature'} out."
        )
    columns = {}
    if settings["kind"] == "contextual":
        columns["contexts"] = reader.contexts(person, features or ())
    if settings["predictions"]:
        columns["predicted"] = reader.by_arm(predicted or "{arm}", "--predicted")
    if allowed is not None:
        columns["allowed"] = reader.by_arm(allowed, "--allowed", control=1.0) != 0
    return columns


def _overrides(before: Any, after: Any) -> list[str]:
    """Why a list got less than the policy would give, by the progress before and after it."""
    found, new = list(after.warnings), after.decisions > before.decisions
    if unfunded := after.unfunded - before.unfunded:
        remedy = " Offers have stopped until `quietarm budget --top-up`." * after.stopped
        found.append(f"{unfunded:,} of these people got the control for want of money.{remedy}")
    if new and after.halted:
        found.append(
            "A guardrail has halted the campaign, so people get what the holdout gets. See "
            "`quietarm status`, and go on with `quietarm resume`."
        )
    if new and not before.decisions and after.open and after.closes_by is None:
        found.append(
            "This campaign has no deadline, so `quietarm feedback` will refuse its events, and it "
            "cannot be given one later. If that is how you will send outcomes, do not send these "
            "offers: set deadline and window in the spec, and start again with a new store."
        )
    return found


def _name_of(people: "pl.Series", columns: dict[str, "pl.DataFrame"]) -> str:
    """A name that follows from what is decided on, whatever the file's form or its order.

    Stores keep it, so it is made of plain values, and not of any library's way to write them.
    """
    import polars as pl

    order, digest = people.arg_sort(), hashlib.sha256()
    for column in (people, *(each for frame in columns.values() for each in frame)):
        values = column.gather(order)
        if values.dtype == pl.Float64:
            digest.update((values.fill_null(float("inf")).to_numpy() + 0.0).astype("<f8").data)
        else:
            digest.update(json.dumps(values.to_list()).encode())
    return digest.hexdigest()


def _offers(made: Any, people: "pl.Series") -> "pl.DataFrame":
    """A row for each decision, but for those that have been erased."""
    import polars as pl

    arms = made.arms.tolist()
    texts = {x: " + ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in set(arms)}
    offers = pl.DataFrame(
        {
            "person" if people.name.casefold() in _OWN_COLUMNS else people.name: people.head(
                len(arms)
            ),
            "id": made.ids,
            "arm": list(map(texts.get, arms)),
            "holdout": made.holdout,
        }
    )
    return offers.filter(made.probabilities > 0) if hasattr(made, "probabilities") else offers


def _for_each_row(offers: "pl.DataFrame", people: "pl.Series") -> "pl.DataFrame":
    """The offers in the list's own rows. Someone who has none has empty cells."""
    if offers.height == len(people):
        return offers
    rows = people.to_frame(offers.columns[0])
    return rows.join(offers, on=offers.columns[0], how="left", maintain_order="left")


def _result(offers: "pl.DataFrame", people: "pl.Series", before: int) -> dict[str, Any]:
    distinct = people.n_unique()
    return {
        "rows": len(people),
        "people": distinct,
        "new": int((offers["id"] > before).sum()),
        "without": distinct - offers.height,
        "held_out": int(offers["holdout"].sum()),
        "arms": dict(offers["arm"].value_counts().sort("arm").iter_rows()),
    }


def _shortfalls(result: dict[str, Any]) -> list[str]:
    twice, without = result["rows"] - result["people"], result["without"]
    return [
        f"The list repeats a person in {twice:,} of its rows. Each person has one decision, made "
        "on their first row and written in all of them."
    ] * bool(twice) + [
        f"There is no decision for {without:,} of the people, whose cells are left empty: the "
        "money or the horizon ran out, or they have been erased."
    ] * bool(without)


def _tell(result: dict[str, Any], *, named: bool, as_json: bool) -> None:
    if as_json:
        say(json.dumps(result, indent=2))
        return
    if result["new"]:
        say(f"Decided for {result['new']:,} people.")
    else:
        say(
            "These people have their offers already, so nothing new was decided or spent. To send "
            f"to them again, give that send {'another' if named else 'a'} --name, such as its date."
        )
    width = max(map(len, result["arms"]), default=0)
    for arm, count in result["arms"].items():
        say(f"  {arm:<{width}}  {count:>9,}")
    held = f", with {result['held_out']:,} people in the holdout" * bool(result["held_out"])
    say(f"The offers are in {result['out']}{held}.")
