"""The report of a privacy audit."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from quietarm.audit.privacy.bounds import FALSE_ALARM
from quietarm.audit.privacy.checks import CUTS, CheckOutcome
from quietarm.audit.privacy.samplers import LEAST_P_VALUE
from quietarm.audit.privacy.suite import Audit
from quietarm.report.figures import COLOURS, INK, bars
from quietarm.report.page import Report

_LIMIT = (
    "An audit can refute a claim and never prove it: a pass means that these tests found nothing."
)


def outcome_line(outcome: CheckOutcome) -> str:
    """One check in one line, for the terminal."""
    gaussian = outcome.epsilon_if_gaussian
    return (
        f"{_verdict(outcome)}: {outcome.name}. Claimed ε = {outcome.epsilon_claimed:.3g}; "
        f"found ε ≥ {outcome.epsilon_lower_bound:.3g}"
        + ("." if gaussian is None else f", or {gaussian:.3g} if the noise is Gaussian.")
    )


def _verdict(outcome: CheckOutcome) -> str:
    if outcome.expected == "leak":
        return "caught" if outcome.refuted else "MISSED"
    return "REFUTED" if outcome.refuted else "passed"


def audit_report(audit: Audit, notes: Sequence[str] = ()) -> Report:
    """Each claim beside the ε that the outputs were shown to reveal."""
    private = [each for each in audit.outcomes if each.expected == "private"]
    leaks = [each for each in audit.outcomes if each.expected == "leak"]
    fits = all(each.as_expected for each in audit.samplers)
    found = [f"{sum(each.as_expected for each in private)} of {len(private)} private checks pass."]
    if leaks:
        found.append(f"Known leaks caught: {sum(each.refuted for each in leaks)} of {len(leaks)}.")
    found.append(f"The live sampler {'fits' if fits else 'does NOT fit'} its exact distribution.")
    rows = [asdict(each) | {"as_expected": each.as_expected} for each in audit.outcomes]
    samplers = [asdict(each) | {"as_expected": each.as_expected} for each in audit.samplers]
    summary = {"passed": audit.passed, "confidence": 1 - FALSE_ALARM, "quick": audit.quick}
    report = Report(
        "Privacy audit: " + ("as expected" if audit.passed else "NOT as expected"),
        [" ".join(found), _LIMIT],
        summary | {"checks": rows, "samplers": samplers},
    )
    for note in notes:
        report.warning(note)
    for each in audit.outcomes:
        if not each.as_expected:
            report.warning(outcome_line(each))
        elif each in private and not audit.quick and each.caught_at is None:
            report.warning(
                f"{each.name} at ε = {each.epsilon_claimed:.3g} also passes with "
                f"1/{1 / CUTS[-1]:g} of its noise, so its pass says little."
            )
    if private:
        report.section("Claims that should hold")
        _section(report, private, powers=not audit.quick)
    if leaks:
        report.section("Known leaks")
        _section(report, leaks, powers=False)
    report.section("The live sampler").table(
        pl.DataFrame(samplers).rename({"p_value": "p-value", "as_expected": "fits"}),
        caption=f"Unseeded draws against the exact distribution. Below {LEAST_P_VALUE:g} fails.",
    )
    return report.export(pl.DataFrame(rows, infer_schema_length=None), "checks").note(
        "Each check runs the real code on two inputs with seeded noise. Half of the runs choose a "
        f"test and the other half score it, so each bound holds with {1 - FALSE_ALARM:.1%} "
        "confidence. Where the inputs differ in several people, the bound is for one of them."
    )


def _section(report: Report, outcomes: Sequence[CheckOutcome], *, powers: bool) -> None:
    claimed = np.array([each.epsilon_claimed for each in outcomes])
    shown = np.array(
        [[each.epsilon_lower_bound, each.epsilon_if_gaussian or 0] for each in outcomes]
    )
    series = {"any noise": shown[:, 0] / claimed}
    if shown[:, 1].any():
        series["if the noise is Gaussian"] = shown[:, 1] / claimed

    def draw() -> Any:
        label, colours = "Lower bound on ε, over the claim", COLOURS[::5]
        plot = bars([""] * len(claimed), series, x_label=label, colours=colours, percent=True)
        names = [f"{each.name} ({each.epsilon_claimed:.2g})" for each in outcomes]
        plot.axes[0].set_yticks(range(len(names)), names, fontsize=9)
        plot.axes[0].axvline(1, color=INK, linewidth=1)
        return plot

    report.figure(draw, caption="A bar past the line refutes its claim, whose ε is in brackets.")
    columns: dict[str, Any] = {
        "check": [each.name for each in outcomes],
        "result": list(map(_verdict, outcomes)),
        "claimed ε": claimed,
        "found ε ≥": shown[:, 0],
    }
    if len(series) > 1:
        columns["if Gaussian"] = [each.epsilon_if_gaussian for each in outcomes]
    if powers:
        cuts = [each.caught_at and f"1/{1 / each.caught_at:g}" for each in outcomes]
        columns["fails with noise ×"] = cuts
    report.table(
        pl.DataFrame(columns), caption="checks.csv adds what each check sees, and its runs."
    )
