"""The report of a link audit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from quietarm.audit.links.findings import BY_SIZE, Findings
from quietarm.report.figures import GREY, Line, lines
from quietarm.report.formats import figure, percent
from quietarm.report.page import Report


def links_report(findings: Findings, notes: Sequence[str] = ()) -> Report:
    """Each member's candidates and, given the true links, how often they are right."""
    log, top, rates = findings.log, findings.top, findings.hit_rates()
    tops = range(1, min(max(2 * top, 20), len(log.members) - 1) + 1) if rates else ()
    curve = [{"top": each} | findings.hit_rates(each) for each in tops]
    summary = {
        "members": len(log.members),
        "messages": len(log.who),
        "top": top,
        "attack": findings.attack,
        "depth": findings.depth,
        "hit_rate": rates.get(findings.attack),
        "hit_rates": rates,
        "hit_rates_by_top": curve,
        "volume_leak": findings.volume_leak(),
        "candidates": findings.candidates(),
    }
    report = Report("Who talks to whom", _answer(findings), summary)
    for note in notes:
        report.warning(note)
    if rates:
        _hit_rates(report, findings, pl.DataFrame(curve))
    ranking, names = findings.rankings[findings.attack], np.array(log.members)
    frame = pl.DataFrame(
        {
            "member": names.repeat(top),
            "rank": np.tile(np.arange(1, top + 1), len(names)),
            "candidate": names[ranking.candidates.ravel()],
            "correlation": ranking.scores.ravel(),
        }
    )
    firsts = frame.filter(rank=1).drop("rank")
    report.section("Candidates").table(
        firsts.sort("correlation", descending=True, maintain_order=True).head(20),
        caption="The strongest first candidates. candidates.csv has every member's list.",
    ).export(frame, "candidates")
    by_size = " Sizes survive the crossing, so each size has its own signal."
    return report.note(
        f"Method: a Haar transform of depth {findings.depth} on slots of {findings.resolution:g} s."
        f"{by_size if findings.attack == BY_SIZE else ''} A high hit rate shows that the log "
        "leaks; a low one shows only that these attacks fail."
    )


def _answer(findings: Findings) -> list[str]:
    log, top, rates = findings.log, findings.top, findings.hit_rates()
    size = f"The log has {len(log.who):,} messages of {len(log.members):,} members."
    if not rates:
        scores = findings.rankings[findings.attack].scores[:, 0]
        member = log.members[scores.argmax()]
        return [
            f"{size} The closest match is {member} with {findings.candidates()[member][0]}, at a "
            f"correlation of {scores.max():.2f}.",
            "Members who only share a schedule correlate too. Give the true links with --links to "
            "measure what leaks, or use --json for every member's candidates.",
        ]
    others = "; ".join(
        f"{name} {percent(rate)}" for name, rate in rates.items() if name != findings.attack
    )
    answer = [
        f"{size} {findings.attack} puts {percent(rates[findings.attack])} of the true partners "
        f"among a member's first {top} candidates.",
        f"For comparison: {others}.",
    ]
    if rates["chance"] == 1:
        answer.append("The lists hold every other member, so they cannot miss. Lower --top.")
    if (leak := findings.volume_leak()) is not None:
        answer.append(
            f"A member's total bytes and number of partners have a correlation of {leak:.2f}"
            + (", so the log reveals how many partners each has." if abs(leak) > 0.5 else ".")
        )
    return answer


def _hit_rates(report: Report, findings: Findings, curve: pl.DataFrame) -> None:
    curves = [Line(name, curve["top"], curve[name]) for name in findings.rankings]
    curves.append(Line("chance", curve["top"], curve["chance"], colour=GREY, dashed=True))

    def draw() -> Any:
        plot = lines(
            curves, x_label="Candidates for each member", y_label="Hit rate", percent_y=True
        )
        plot.axes[0].locator_params(axis="x", integer=True)
        return plot

    report.section("Hit rate").figure(
        draw,
        caption="The share of true partners that are listed. The best bins for plain correlation, "
        f"picked with the truth in hand, are {figure(findings.best_bins or 0)} s wide.",
    ).export(curve, "hit_rates")
