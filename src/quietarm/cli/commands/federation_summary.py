"""`quietarm federation summary`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm.cli.commands.federation import group
from quietarm.cli.output import say
from quietarm.cli.reading import reads_table
from quietarm.errors import InvalidInput


@group.command()
@reads_table
def summary(
    table: Annotated[Path, typer.Argument(help="This site's past people, a row each.")],
    spec: Annotated[
        Path, typer.Option(help="The study's spec, or a plan, with the features, arms and privacy.")
    ],
    arm: Annotated[str | None, typer.Option(help="The column of what each person got.")] = None,
    reward: Annotated[str | None, typer.Option(help="The column of what that earned.")] = None,
    label: Annotated[
        str | None, typer.Option(help="In their place, a column of right answers.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The file to write.", show_default="TABLE.summary.json")
    ] = None,
    *,
    reading: Any,
) -> None:
    """Make a small private summary of a site's table, to plan a federation without pooling."""
    from quietarm.study.summarising import summarise_table

    out = out or Path(f"{table.name.lstrip('.').partition('.')[0]}.summary.json")
    if out.exists():
        raise InvalidInput(
            f"{out} exists, and a second summary of the same people would spend ε again. "
            "Use that one, or name another file with --out."
        )
    made, guarantee, notes = summarise_table(
        table, reading, spec, arm=arm, reward=reward, label=label
    )
    out.write_text(made.model_dump_json() + "\n", encoding="utf-8")
    for note in notes:
        say(note, aside=True)
    say(
        f"Wrote {out}, a summary of about {made.people:,} people that may be shared.\n\n{guarantee}"
    )
