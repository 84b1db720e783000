"""The report on trust models: no privacy, a trusted operator, and noise on each device."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from quietarm.report.figures import GREY, Line, lines
from quietarm.report.formats import figure, percent
from quietarm.report.page import Report
from quietarm.sensing.trust import CENTRAL, LOCAL


def trust_report(
    name: str, rows: Sequence[Mapping[str, Any]], runs: int, warnings: Sequence[str] = ()
) -> Report:
    """The result of `compare_trust`. It answers for the first ε."""
    frame = pl.DataFrame(rows)
    models = {trust: frame.filter(trust=trust) for trust in (CENTRAL, LOCAL)}
    central, local = (model.row(0, named=True) for model in models.values())
    answer = (
        f"At ε = {figure(central['epsilon'])}, the campaign keeps {percent(central['kept'])} "
        f"of the best possible reward if people trust the operator, and {percent(local['kept'])} "
        f"if they add noise themselves. Without privacy it keeps {percent(rows[0]['kept'])}."
    )
    curves = [
        Line(trust, *model.sort("epsilon")["epsilon", "kept", "worst", "best"])
        for trust, model in models.items()
    ] + [Line(rows[0]["trust"], 0, rows[0]["kept"], colour=GREY, dashed=True)]
    report = Report(f"Whom to trust: {name}", [answer], {"trust": rows, "runs": runs})
    for warning in warnings:
        report.warning(warning)
    report.figure(
        lambda: lines(curves, x_label="ε", y_label="Reward kept", log_x=True, percent_y=True),
        caption=f"The mean of {runs} runs, with a band from the worst to the best.",
    ).table(
        frame,
        caption="Shares of the reward of a player who knows the means.",
        name="trust",
        formats=dict.fromkeys(["kept", "worst", "best"], percent),
    )
    return report.bullets(
        [
            "Central: the operator sees true feedback. Rewards, costs and the stop are hidden from "
            "everyone else.",
            "Local: the operator never holds a true reward. Costs are public, so it hides nothing "
            "where a cost gives the reward away, as when a price is paid only if accepted.",
        ]
    ).note("These figures are simulated from raw data, so they are not private.")
