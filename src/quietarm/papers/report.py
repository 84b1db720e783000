"""The report of `quietarm reproduce`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from quietarm.papers import federated
from quietarm.papers.chapter import TUNED, Cell
from quietarm.papers.chapter_claims import budget_growth
from quietarm.papers.federated_claims import TOLERANCE
from quietarm.papers.reproduce import Reproduction
from quietarm.papers.timing import PUBLISHED, Timing
from quietarm.papers.verdicts import PaperClaim, growth_rate, lower
from quietarm.report.figures import COLOURS, GREY, Line, lines
from quietarm.report.formats import percent
from quietarm.report.page import Report
from quietarm.simulate.intervals import mean_of

_COLOURS = {
    **dict(zip(("Default", "OPBM", TUNED, "MRCB", "DP-UCB-INT", "DP-IMED"), COLOURS, strict=False)),
    federated.FEDUCB: COLOURS[1],
    federated.NOT_PRIVATE: COLOURS[2],
    "Zhou and Chowdhury, our reconstruction": COLOURS[3],
    "Random": GREY,
}
_FIGURES = {"13.3": "sets of arms", "13.4": "single pulls", "13.5": "general matroids"}
_VARIED = {
    "epsilon": "ε",
    "sites": "Sites",
    "dim": "Features",
    "horizon": "Rounds at each site",
    "syncs": "Syncs allowed",
    **{graph: f"Hops γ on a {graph} graph" for graph in federated.GRAPHS},
}
# Version 0.1 printed these keys with --json.
_RELEASED_NAMES = {
    "FedUCB": "FedUCB, our reconstruction",
    "FedUCB, made to sync": "FedUCB, our reconstruction",
    "Zhou and Chowdhury": "Zhou and Chowdhury, our reconstruction",
}


def reproduction_report(result: Reproduction) -> Report:
    """Verdicts first, then the figures under the chapter's numbers, then FedUCB."""
    claims, standings = _claims(result.claims), _standings(result.cells)
    regrets, timings = _regrets(result.cells), _timings(result.timings)
    sweeps, rates = _sweeps(result.sweeps), _rates(result.sweeps)
    tables = {"claims": claims, "standings": standings, "regret": regrets, "timings": timings}
    tables |= {"federated": sweeps, "growth_rates": rates}
    earlier = {old: pl.col(new) for old, new in _RELEASED_NAMES.items()}
    summary = {"effort": asdict(result.effort), **tables}
    summary["growth_rates"] = rates.with_columns(**earlier)
    report = Report("The papers, reproduced", _answer(result, standings), summary)
    for name, table in tables.items():
        report.export(table, name)
    _add_verdicts(report, result.claims)
    report.section("The default against the best private rival").table(
        standings,
        caption="Mean regret, and the mean share of reward lost. A lead is clear if the 95% "
        "interval of the paired difference in that share excludes zero.",
        formats={"Default loses": percent, "Rival loses": percent},
    )
    _add_figures(report, result.cells)
    report.section("Table 13.2: time to choose").table(
        timings,
        caption="Milliseconds a choice, called from Python. Early in a run OPBM skips its search, "
        "because some cost may be zero. The chapter used a Pentium G3250 and CPLEX; our linear "
        "programs use HiGHS.",
    )
    _add_federated(report, result, rates)
    return report


def _answer(result: Reproduction, standings: pl.DataFrame) -> list[str]:
    effort, verdicts = result.effort, Counter(claim.verdict for claim in result.claims)
    counted = ", ".join(f"{verdict} ({count})" for verdict, count in verdicts.most_common())
    lost = [
        f"{row['Cell']} ({row['Rival']} has {row['Rival regret']:,.0f} to its "
        f"{row['Default regret']:,.0f})"
        for row in standings.to_dicts()
        if row["Default regret"] > row["Rival regret"]
    ]
    nominal = [
        cell.name
        for cell in result.cells
        if "DP-UCB-INT" in cell.entries
        and cell.entries["DP-UCB-INT"].regret.mean() < cell.entries["Default"].regret.mean()
    ]
    return [
        f"Verdicts on {len(result.claims)} published claims: {counted}.",
        f"The default has the lowest mean regret of the private policies in "
        f"{standings.height - len(lost)} of the chapter's {standings.height} cells."
        + (f" It loses {'; '.join(lost)}." if lost else "")
        + f" DP-UCB-INT, whose ε is nominal, beats it in {'; '.join(nominal)}." * bool(nominal),
        f"Figures 13.3 and 13.5 have {effort.runs} runs at a budget of {effort.budget:,.0f}, and "
        f"Figure 13.4 has {effort.single_runs} at {effort.single_budget:,.0f}; the chapter has 100 "
        f"at 100,000. FedUCB's sweeps have {effort.federated_runs} runs.",
    ]


def _add_verdicts(report: Report, claims: Sequence[PaperClaim]) -> None:
    report.section("Verdicts").table(
        _claims(claims).select("Source", "Claim", "Verdict"),
        caption="A claim is checked in each cell by a 95% interval. It leans one way if some "
        "checks are left open and the others agree.",
    )
    report.section("By how much, and why")
    for claim in claims:
        report.text(f"{claim.source}: {claim.text}")
        findings = [f"{claim.verdict.capitalize()} (checks: {claim.tally}). {claim.measured}"]
        report.bullets(findings + [f"Likely reason: {claim.reason}"] * bool(claim.reason))


def _add_figures(report: Report, cells: Sequence[Cell]) -> None:
    for number, subject in _FIGURES.items():
        report.section(f"Figure {number}: {subject}")
        own = [cell for cell in cells if cell.panel.figure == number]
        report.note(
            "As in the chapter, ε covers one reward or one cost, and the stop is exact. Bands are "
            "one standard error wide each way. Dashed policies are not private rivals."
            + " DP-UCB-INT's ε is nominal: its releases add up to far more."
            * (number == "13.4")
        )
        for cell in own:
            entry = cell.entries["Default"]
            runs, points = entry.curves.shape
            budgets = cell.budget * np.arange(1, points + 1) / points
            curves = {label: each.curves for label, each in cell.entries.items()}
            report.figure(
                partial(_plot, budgets, curves, x_label="Budget", y_label="Regret"),
                caption=f"Figure {cell.name}: {cell.panel.setting}; {runs} runs. The tuned OPBM "
                f"multiplies θ by {cell.scale:g}.",
            )


def _add_federated(report: Report, result: Reproduction, rates: pl.DataFrame) -> None:
    report.section("FedUCB").text(
        f"The sphere problem, with 10 features, 10 sites ({federated.GRAPH_SITES} on graphs), "
        f"{result.effort.horizon:,} rounds each, ε = 1 and δ = {federated.DELTA:g}, unless varied. "
        f"A rate counts as reproduced if the fitted power is within {TOLERANCE} of it. The rates "
        "are upper bounds, so slower growth does not refute them. γ is cut down to the graph's "
        "diameter, so it changes nothing on a complete graph. The slides give no constants, so "
        "those of FedUCB, its threshold among them, are our reconstruction."
    ).note(
        "FedUCB and Zhou and Chowdhury's repair both act on raw data, so neither delivers its ε. "
        "The command quietarm audit privacy shows the leaks."
    )
    report.table(
        rates.drop("Random"),
        caption="Fitted powers of group regret.",
        formats=dict.fromkeys(rates.columns[1:], "{:z.2f}"),
    )
    for name, sweep in result.sweeps.items():
        labels = {"x_label": _VARIED[name], "y_label": "Group regret"}
        report.figure(
            partial(_plot, sweep.values, sweep.regret, log_x=True, **labels),
            caption=f"{_VARIED[name]}: means of {result.effort.federated_runs} runs.",
        )


def _plot(x: np.ndarray, runs: Mapping[str, np.ndarray], **axes: Any) -> Any:
    """Means on a log scale, with a standard error each way: a wider band could pass zero."""
    curves = []
    for label, table in runs.items():
        mean, error = table.mean(axis=0), table.std(axis=0, ddof=1) / np.sqrt(len(table))
        heights = np.maximum([mean, mean - error, mean + error], 1)
        dashed = label in ("Random", "DP-UCB-INT", federated.NOT_PRIVATE)
        curves.append(Line(label, x, heights[0], heights[1], heights[2], _COLOURS[label], dashed))
    return lines(curves, log_y=True, **axes)


def _claims(claims: Sequence[PaperClaim]) -> pl.DataFrame:
    return pl.DataFrame(
        [(c.source, c.text, c.verdict, c.tally, c.measured, c.reason) for c in claims],
        schema=["Source", "Claim", "Verdict", "Checks", "Measured", "Likely reason"],
        orient="row",
    )


def _standings(cells: Sequence[Cell]) -> pl.DataFrame:
    rows = []
    for cell in cells:
        ours, theirs = cell.entries["Default"], cell.entries[cell.rival()]
        leader = {True: "default", False: "rival", None: "neither"}[lower(ours.lost, theirs.lost)]
        rows.append(
            {
                "Cell": cell.name,
                "Rival": cell.rival(),
                "Default regret": ours.regret.mean(),
                "Rival regret": theirs.regret.mean(),
                "Default loses": ours.lost.mean(),
                "Rival loses": theirs.lost.mean(),
                "Clear lead": leader,
            }
        )
    return pl.DataFrame(rows)


def _regrets(cells: Sequence[Cell]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "panel": cell.panel.name,
            "epsilon": cell.epsilon,
            "policy": label,
            "private": entry.private,
            "runs": len(entry.lost),
            **dict(zip(("regret", "low", "high"), mean_of(entry.regret), strict=True)),
            "share_lost": entry.lost.mean(),
            "worst_share_lost": entry.lost.max(),
            "growth_power": budget_growth(entry.curves.mean(axis=0)).mean,
        }
        for cell in cells
        for label, entry in cell.entries.items()
    )


def _timings(timings: Sequence[Timing]) -> pl.DataFrame:
    rows = ["OPBM, early", "OPBM, parametric search", "OPBM, fast search"]
    rows += ["MRCB, linear program", "MRCB, best_ratio", "OPBM, published", "MRCB, published"]
    columns = {f"{row.arms}, {row.size}": [*row[2:], *PUBLISHED[row[:2]]] for row in timings}
    return pl.DataFrame({"Arms, set size": rows} | columns)


def _sweeps(sweeps: Mapping[str, federated.Sweep]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "sweep": name,
            "value": float(value),
            "policy": label,
            **dict(zip(("regret", "low", "high"), mean_of(regret[:, place]), strict=True)),
            "syncs": sweep.syncs[label][:, place].mean(),
        }
        for name, sweep in sweeps.items()
        for label, regret in sweep.regret.items()
        for place, value in enumerate(sweep.values)
    )


def _rates(sweeps: Mapping[str, federated.Sweep]) -> pl.DataFrame:
    return pl.DataFrame(
        {"Against": _VARIED[name]}
        | {label: growth_rate(sweep.values, runs).mean for label, runs in sweep.regret.items()}
        for name, sweep in sweeps.items()
    )
