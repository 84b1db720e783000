"""`quietarm audit links` and `quietarm audit sample-log`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm.cli.app import Json, Out, audit
from quietarm.cli.output import finish, prepare
from quietarm.cli.reading import reads_table


@audit.command("links")
@reads_table
def links(
    log: Annotated[
        Path, typer.Argument(metavar="LOG", help="A table with time, member and bytes.")
    ],
    top: Annotated[int, typer.Option(metavar="K", help="Candidates for each member.")] = 10,
    truth: Annotated[
        Path | None,
        typer.Option("--links", metavar="TABLE", help="The true links, two members a row."),
    ] = None,
    resolution: Annotated[float, typer.Option(help="Seconds in the finest slot.")] = 0.001,
    delay: Annotated[float, typer.Option(help="Seconds that a message may take to cross.")] = 1.0,
    as_json: Json = False,
    out: Out = None,
    *,
    reading: Any,
) -> None:
    """Test whether your log of messages gives away which members talk to each other."""
    from quietarm.audit.links import audit_links
    from quietarm.audit.links.files import read_links, read_log
    from quietarm.report.links import links_report

    messages, notes = read_log(log, reading)
    known = None if truth is None else read_links(truth, messages)
    prepare(out)
    findings = audit_links(messages, top=top, links=known, resolution=resolution, delay=delay)
    finish(links_report(findings, notes), as_json=as_json, out=out)


@audit.command("sample-log")
def sample_log(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="For messages.csv and links.csv.")],
    federation: Annotated[
        str | None,
        typer.Option(metavar="POLICY", help="Simulate a federation (auto or feducb), not a relay."),
    ] = None,
    members: Annotated[
        int | None, typer.Option(show_default="1,000, or 60 sites", max=100_000)
    ] = None,
    seconds: Annotated[float, typer.Option(help="The length of the conversations.")] = 600.0,
    partners: Annotated[float, typer.Option(help="A member's partners, on average.")] = 2.0,
    delay: Annotated[float, typer.Option(help="The relay's mean delay, in seconds.")] = 0.25,
    loss: Annotated[float, typer.Option(help="The share of messages lost.")] = 0.05,
    pad: Annotated[bool, typer.Option("--pad", help="Make all messages equally large.")] = False,
    every: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Send on this schedule; with --pad, send filler too."),
    ] = None,
    seed: int = 0,
) -> None:
    """Write a made-up log and its true links, to try the link audit on."""
    from quietarm.audit.links import traffic
    from quietarm.audit.links.files import write_log

    size = () if members is None else (members,)
    if federation is None:
        log, known = traffic.relayed_conversations(
            *size, seconds=seconds, partners=partners, delay=delay, loss=loss, seed=seed
        )
    else:
        log, known = traffic.federation_messages(*size, policy=federation, seed=seed)
    log = traffic.defended(log, pad=pad, every=every)
    prepare(folder)
    write_log(folder, log, known)
    print(f"Wrote {len(log.who):,} messages to messages.csv, and the true links to links.csv.")
