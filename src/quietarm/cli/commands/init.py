"""`quietarm init`: a first spec for a table."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm._checks import positive, shown
from quietarm.cli.app import Json, app
from quietarm.cli.output import prepare, say
from quietarm.cli.reading import reads_table
from quietarm.errors import InvalidInput


def _column(text: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="In place of a guess")


def _switch(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, show_default=False, rich_help_panel="In place of a guess")


def _pairs(texts: list[str], flag: str, example: str) -> dict[str, str]:
    for text in texts:
        if not all(text.rpartition("=")):
            raise InvalidInput(f"{flag} cannot be {shown(text)}. Write it as in {flag} {example}.")
    return dict(text.rpartition("=")[::2] for text in texts)


def _shares(texts: list[str] | None) -> dict[str, float] | None:
    """Each arm's stated share, or none for an even split."""
    if not texts or texts == ["even"]:
        return {} if texts else None
    shares = {}
    for arm, text in _pairs(texts, "--split", "control=10 --split offer=90").items():
        try:
            share = float(text.removesuffix("%"))
        except ValueError:
            raise InvalidInput(f"--split gives {shown(text)} as a share. Give a number.") from None
        shares[arm] = positive(share, "A share in --split")
    return shares


@app.command()
@reads_table
def init(
    data: Annotated[Path, typer.Argument(help="A table with a row for each person or event.")],
    *,
    out: Annotated[
        Path | None,
        typer.Option(help="The spec to write (.toml), or its folder.", show_default="DATA.toml"),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing spec.")] = False,
    job: Annotated[
        str | None,
        typer.Option(help="budgeted or contextual.", rich_help_panel="In place of a guess"),
    ] = None,
    arm: Annotated[
        list[str] | None, _column("The option that each person got. Repeatable.")
    ] = None,
    reward: Annotated[
        str | None, _column("The outcome. COLUMN=A,B counts 1 where it holds A or B.")
    ] = None,
    minimize: Annotated[
        bool | None, _switch("--minimize/--no-minimize", "Less of the outcome is better.")
    ] = None,
    cost: Annotated[
        list[str] | None,
        _column("What each row cost. Or an amount for every arm, or ARM=AMOUNT for each."),
    ] = None,
    label: Annotated[str | None, _column("Each person's right choice.")] = None,
    control: Annotated[str | None, _column("What people get with no campaign.", "ARM")] = None,
    site: Annotated[str | None, _column("The site that holds each row.")] = None,
    propensity: Annotated[str | None, _column("Each row's chance of its arm.")] = None,
    date: Annotated[str | None, _column("Replay the rows in this order.")] = None,
    feature: Annotated[list[str] | None, _column("Known before the choice. Repeatable.")] = None,
    person: Annotated[str | None, _column("The id by which to merge a person's rows.")] = None,
    no_merge: Annotated[bool, _switch("--no-merge", "Count each row as a person.")] = False,
    blank: Annotated[
        list[str] | None,
        _column("What a blank means: a number, an arm or skip. Repeatable.", "COLUMN=VALUE"),
    ] = None,
    within: Annotated[
        list[str] | None, _column("Compare arms within each date or site. Repeatable.")
    ] = None,
    split: Annotated[
        list[str] | None,
        _column("The share that an arm was meant to get, or even. Repeatable.", "ARM=SHARE"),
    ] = None,
    horizon: Annotated[int | None, _column("The people to come, at each site.", "N")] = None,
    budget: Annotated[float | None, _column("The money to spend.", "AMOUNT")] = None,
    value: Annotated[
        float | None,
        _column("The money that a unit of reward brings, to judge by profit.", "AMOUNT"),
    ] = None,
    as_json: Json = False,
    reading: Any,
) -> None:
    """Look at a table, and write and print a commented spec for simulate, plan and serve."""
    from quietarm.draft.roles import Hints
    from quietarm.draft.write import draft_spec

    spec = out or Path()
    if spec.suffix.lower() != ".toml":
        spec /= f"{data.name.lstrip('.').partition('.')[0]}.toml"
    prepare(spec.parent)
    columns = reward, cost[-1] if cost else None, label, control, site, propensity, date
    hints = Hints(job, arm or (), *columns, feature or (), horizon, budget)._replace(
        minimize=minimize,
        person=person,
        merge=not no_merge,
        blanks=_pairs(blank or [], "--blank", "revenue=0"),
        within=within or (),
        split=_shares(split),
        value=value,
        amounts=cost or (),
    )
    draft = draft_spec(data, spec, hints, reading)
    content = draft.text.encode(errors="replace")
    if not force and spec.exists() and spec.read_bytes() not in (b"", content):
        raise InvalidInput(f"{spec} exists. Replace it with --force, or name another with --out.")
    spec.write_bytes(content)
    if as_json:
        found = {"job": draft.job, "guesses": draft.guesses, "notes": draft.notes}
        found |= {"warnings": draft.warnings, **draft.account.as_dict()}
        print(json.dumps({"spec": str(spec), **found}, indent=2))
    else:
        sys.stdout.buffer.write(content)  # TOML is UTF-8 in every locale.
        sys.stdout.flush()
    then = f"quietarm simulate {shlex.quote(str(spec))} --out report"
    warnings = [f"Warning: {warning}" for warning in draft.warnings]
    lines = ["", *draft.notes, *warnings, "", *draft.account.lines(), ""]
    lines.append(f"Wrote {spec}. Check it, then run: {then}")
    say("\n".join(lines), aside=True)
