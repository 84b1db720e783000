"""A federation's record for a privacy officer, as a page."""

from typing import Any

import polars as pl

from quietarm.privacy.guarantee import Guarantee
from quietarm.report.page import Report

_MOST_NAMES = 6


def record_report(facts: dict[str, Any], guarantee: Guarantee) -> Report:
    """The page for the facts that `network.record` read from a store."""
    party, messages, amended = facts["party"], facts["messages"], facts["amendments"]
    sent = [each for each in messages if each["from"] == party]
    received = [each for each in messages if each["from"] != party]
    sums = sum(each["kind"] in ("share", "sum") for each in sent)
    role = "a site" if facts["role"] == "site" else "the coordinator"
    answer = [
        f"{party} is {role} of the federation {facts['federation']!r}, which has "
        f"{len(facts['members'])} members and {_counted(len(amended), 'amendment')}.",
        f"It has sent {_counted(len(sent), 'message')}, of which {sums} held noisy sums. No "
        "message holds a person's record.",
        guarantee.headline(),
    ]
    report = Report(f"{party}'s record of {facts['federation']}", answer, facts)
    report.section("The guarantee").guarantee(guarantee)
    hub = facts["coordinator"]
    report.section("Members").text(
        (f"The coordinator is {hub}. " if hub else "The members relay among themselves. ")
        + f"Aggregation is {facts['aggregation']}, with a quorum of {facts['quorum']}. The "
        f"manifest's fingerprint is {facts['fingerprint']}."
    ).table(_frame(facts["members"]), caption="Each member, with the start of its signing key.")
    report.section("Amendments")
    if amended:
        rows = [
            {
                "changes": "; ".join(each["changes"]),
                "from sync": each["first_sync"],
                "made (UTC)": _moment(each["made"]),
                "adopted here (UTC)": _moment(each["adopted"]),
            }
            for each in amended
        ]
        report.table(_frame(rows), caption="Each change to the manifest.", name="amendments")
    else:
        report.text("This store has seen none.")
    report.section("What is held about one person").bullets(facts["held_about_a_person"])
    if person := facts.get("person"):
        report.text(held_in_words(person))
        report.warning("This record holds facts about one person. Keep it to the operator.")
    for title, listed in (("sent", sent), ("received", received)):
        report.section(f"What was {title}")
        if listed:
            caption = f"Each message {title}, with the time at which it was stored here."
            report.table(_frame(list(map(_message_row, listed))), caption=caption, name=title)
        else:
            report.text("Nothing yet.")
    return report.note(
        "A message is stored before it leaves, and a resend is the same bytes. 'To' lists all who "
        "may fetch it. Requests for new messages, which hold only a time and a place in the log, "
        "are not listed. Messages that quietarm 0.1 stored have no time."
    )


def record_lines(facts: dict[str, Any]) -> list[str]:
    """The members, the amendments and what was sent, for a terminal."""
    lines = [f"Members: {', '.join(each['name'] for each in facts['members'])}"]
    lines += [f"Amended: {'; '.join(each['changes'])}" for each in facts["amendments"]]
    for row in (_message_row(each) for each in facts["messages"] if each["from"] == facts["party"]):
        when = f" at {row['time (UTC)']} UTC" if row["time (UTC)"] else ""
        lines.append(f"Sync {row['sync']}: {row['kind']} to {row['to']}{when}")
    lines += ["", "Held about one person:", *(f"- {each}" for each in facts["held_about_a_person"])]
    return lines + ([held_in_words(facts["person"])] if "person" in facts else [])


def held_in_words(held: dict[str, Any]) -> str:
    """What `held_about` found."""
    return (
        f"About this person, the store holds {_counted(held['visits'], 'counted visit')}, "
        f"{_counted(len(held['open']), 'open decision')} and "
        f"{_counted(len(held['logged']), 'row')} of the log."
        + "".join(
            f" They are also in {_counted(held[key], thing)}."
            for key, thing in (("events", "remembered event"), ("lists", "named list"))
            if key in held
        )
    )


def _message_row(message: dict[str, Any]) -> dict[str, Any]:
    names, more = message["to"][:_MOST_NAMES], len(message["to"]) - _MOST_NAMES
    return {
        "sync": message["sync"],
        "time (UTC)": _moment(message["time"]),
        "kind": message["kind"],
        "from": message["from"],
        "to": ", ".join(names) + (f" and {more:,} more" if more > 0 else ""),
        "content": message["content"],
        "bytes": message["bytes"],
    }


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.rename(lambda name: name.replace("_", " "))


def _moment(iso: str | None) -> str | None:
    return iso and iso[:19].replace("T", " ")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
