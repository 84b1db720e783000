"""The report that answers "should we federate?"."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from quietarm.report import contextual_plots as plots
from quietarm.report.contextual_plots import label, policy_label, site_names
from quietarm.report.formats import compact, figure, percent
from quietarm.report.page import Report
from quietarm.report.study import HELD_OUT, Verdict, add_method, at, capital, study_report
from quietarm.simulate.baselines import gains_of
from quietarm.simulate.contextual.problems import Tabular
from quietarm.simulate.contextual.study import SECURE, Case, FederationRuns, quorum_notes
from quietarm.simulate.intervals import mean_of

FEDERATE, GO_ALONE, UNCLEAR = "federate", "go alone", "too close to call"


def contextual_report(study: FederationRuns) -> Report:
    """Alone against federated, with and without privacy, overall and for each site."""
    spec, problem, main = study.spec, study.problem, study.main
    guarantee, sites = study.results[main].guarantee, _site_table(study)
    gain = study.results[main].earned - study.results[main.alone()].earned
    rows = {case: _row(study, case) for case in study.results}
    exact = main.exact()
    summary: dict[str, Any] = {
        "verdict": verdict(gain.sum(axis=1)) if main.sites > 1 else None,
        "federated": rows[main],
        "alone": rows[main.alone()],
        "federated_without_privacy": rows[exact],
        "alone_without_privacy": rows[exact.alone()],
        "sites": sites,
        "settings": list(rows.values()),
        "notes": [*problem.notes, *_quorum_notes(study)],
        "quorum": spec.federation.quorum_of(problem.sites),
    }
    best = problem.arms[problem.means().argmax()] if isinstance(problem, Tabular) else None
    said = Verdict(gains_of(study.results[main].runs), main.epsilon, best, problem.labelled)
    question = "should we federate?" if main.sites > 1 else "is it worth personalising?"
    report = study_report(
        spec,
        f"{problem.name}: {question}",
        said,
        guarantee,
        answer=_answer(study, said, summary["verdict"], sites),
        summary=summary,
        highlights={
            f"a person: {label(case).lower()}": said.style(_mean_reward(study, case))
            for case in (main.alone(), exact)
            if case != main
        },
        warnings=[f"{policy_label(main)} leaks. {leak}" for leak in guarantee.leaks],
    )
    if best is None:
        report.note("Each person is offered new actions, so an A/B test has no winner to find.")
    _add_comparison(report, study, rows, sites)
    _add_sweeps(report, study)
    add_method(report, spec, guarantee, _method(study))
    report.export(pl.DataFrame(list(rows.values()), infer_schema_length=None), "settings")
    return report.export(_runs(study), "runs", parquet=True)


def verdict(gains: np.ndarray) -> str:
    """What paired runs' gains from federating say, at 95% confidence if there are several."""
    gain = mean_of(gains)
    if gain.mean == 0 or gain.low <= 0 <= gain.high:
        return UNCLEAR
    return FEDERATE if gain.mean > 0 else GO_ALONE


def _mean_reward(study: FederationRuns, case: Case) -> float:
    return float(study.results[case].earned.sum(axis=1).mean()) / plots.decisions(study, case)


def _score(study: FederationRuns, case: Case) -> str:
    """A case's headline figure: accuracy where there are labels, and otherwise regret."""
    if study.problem.labelled:
        return f"{_mean_reward(study, case):.1%} right"
    return f"a regret of {figure(study.results[case].regret.mean())}"


def _answer(study: FederationRuns, said: Verdict, outcome: str, sites: pl.DataFrame) -> list[str]:
    main, results = study.main, study.results
    others = said.alternatives(testable=said.best_arm is not None)
    if main.sites == 1:
        plain = said.style(_mean_reward(study, main.exact()))
        return [
            said.opening(),
            others,
            f"Without privacy it would earn {plain} a person." * bool(main.epsilon),
        ]
    opening = {
        (FEDERATE, True): "Yes, federate:",
        (GO_ALONE, True): "No: going alone wins, though federating is worthwhile too:",
        (GO_ALONE, False): "No: going alone wins, and federating is not worthwhile:",
        (UNCLEAR, True): "Worthwhile, but federating is too close to call:",
    }.get((outcome, said.gains.worthwhile), "Not worthwhile:")
    lines = [
        f"{opening} {said.claim()}",
        others,
        f"{capital(at(main.epsilon))}, {main.sites:,} sites get {_score(study, main)} together, "
        f"and {_score(study, main.alone())} alone.",
    ]
    losers = sites.filter(pl.col("verdict") == GO_ALONE)["site"].to_list()
    if losers and len(losers) < main.sites:
        more = f" and {len(losers) - 5:,} more" if len(losers) > 5 else ""
        lines.append(f"Going alone wins for {', '.join(losers[:5])}{more}.")
    if main.epsilon is None:
        return lines
    unprotected = main.exact().alone()
    beside = {
        FEDERATE: "Federating with privacy even beats going alone with none",
        GO_ALONE: "Going alone with no privacy at all beats the private federation",
        UNCLEAR: "The private federation is about level with going alone with no privacy",
    }[verdict(results[unprotected].regret - results[main].regret)]
    lines.append(f"{beside} ({_score(study, unprotected)}).")
    masked = main._replace(way=SECURE)
    if masked in results and verdict(results[main].regret - results[masked].regret) == FEDERATE:
        lines.append(f"Secure aggregation needs less noise, and gets {_score(study, masked)}.")
    return lines


def _row(study: FederationRuns, case: Case) -> dict[str, Any]:
    result = study.results[case]
    regret = mean_of(result.regret)
    return case._asdict() | {
        "private": result.guarantee.private,
        "mean_reward": _mean_reward(study, case),
        "regret": regret.mean,
        "regret_low": regret.low,
        "regret_high": regret.high,
        **{name: float(getattr(result, name).mean()) for name in ("syncs", "messages", "bytes")},
    }


def _site_table(study: FederationRuns) -> pl.DataFrame:
    main, decisions = study.main, study.problem.horizons()
    exact = main.exact()
    cases = {
        "alone": main.alone(),
        "federated": main,
        "alone, no privacy": exact.alone(),
        "federated, no privacy": exact,
    }
    counts = np.where(decisions > 0, decisions, np.nan)
    gains = study.results[main].earned - study.results[main.alone()].earned
    pairs = zip(gains.T, decisions, strict=True)
    return pl.DataFrame(
        {"site": site_names(study), "decisions": decisions}
        | {name: study.results[case].earned.mean(axis=0) / counts for name, case in cases.items()}
        | {"verdict": [verdict(g) if n else "no data" for g, n in pairs]}
    )


def _add_comparison(
    report: Report, study: FederationRuns, rows: dict[Case, dict[str, Any]], sites: pl.DataFrame
) -> None:
    score = "right" if study.problem.labelled else "mean reward"
    style: Any = "{:.1%}" if study.problem.labelled else figure

    def table(cases: list[Case], names: list[str], caption: str) -> None:
        records = [
            {"setting": name, score: row["mean_reward"], "regret": row["regret"]}
            | {"±": row["regret_high"] - row["regret"]}
            | {key: row[key] for key in ("messages", "bytes")}
            for name, row in zip(names, map(rows.__getitem__, cases), strict=True)
        ]
        formats = {score: style, "messages": "{:,.0f}", "bytes": compact}
        report.table(pl.DataFrame(records), caption=caption, formats=formats)

    result = study.results[study.main]
    chance = figure((result.best - result.chance).sum(axis=1).mean())
    report.section(
        "Alone or together" if study.main.sites > 1 else "With and without privacy"
    ).text(
        "Regret is the reward that the best action for each person would have added, in total. "
        f"Lower is better. Choosing at random has a regret of {chance}."
    )
    table(study.ways, list(map(label, study.ways)), "Means over runs. ± is a 95% interval.")
    report.figure(partial(plots.learning, study), caption="Regret as the decisions add up.")
    if study.main.sites > 1:
        report.section("Each site").table(
            sites,
            caption=f"{'Share right' if study.problem.labelled else 'Mean reward'} at each site. "
            f"The verdict compares the first two columns, {at(study.main.epsilon)}.",
            name="sites",
            formats=dict.fromkeys(sites.columns[2:6], style),
        )
    if study.policies:
        names = [policy_label(case, study.results[case].guarantee) for case in study.policies]
        report.section("Policies")
        table(study.policies, names, "Those marked as leaking do not deliver the ε they claim.")
        for case in study.policies:
            if case.policy == "feducb" and not study.results[case].syncs.any():
                report.note("FedUCB never asked for a sync: each site ran alone on its raw data.")


def _add_sweeps(report: Report, study: FederationRuns) -> None:
    report.section("What changes the answer")
    if len({case.epsilon for case in study.by_epsilon}) > 1:
        caption = "A smaller ε is more private. Bands reach from the best run to the worst."
        report.figure(partial(plots.by_epsilon, study), caption=caption)
    if study.by_sites:
        caption = "More sites, each with the same traffic on average, around a coordinator."
        report.figure(partial(plots.by_sites, study), caption=caption)
    if study.by_syncs:
        caption = "More syncs send more bytes. They share news sooner, and need more noise."
        report.figure(partial(plots.by_bytes, study), caption=caption)
    topology = study.topology
    if topology.sites > 1:
        caption = "Each site sends its noisy sums to a coordinator, which returns their total."
        if topology.graph is not None:
            heard = np.mean([len(topology.circles[circle]) for circle in topology.circle_of])
            caption = (
                f"Noisy sums travel at most {topology.hops} hop{'s' * (topology.hops > 1)}, so a "
                f"site hears {percent(heard / topology.sites)} of the sites on average."
            )
        report.section("The network")
        report.figure(partial(plots.network, study), caption=f"{caption} Area shows traffic.")


def _method(study: FederationRuns) -> list[str]:
    problem = study.problem
    models, dim = problem.shape
    return [
        f"{problem.sites:,} site{'s' * (problem.sites > 1)} and "
        f"{problem.sites * problem.horizon:,} decisions, with {models * dim:,} weights to learn.",
        *problem.notes,
        *_quorum_notes(study),
        *[HELD_OUT] * (isinstance(problem, Tabular) and not problem.coin),
    ]


def _quorum_notes(study: FederationRuns) -> list[str]:
    masked = study.main._replace(way=SECURE) in study.results
    return quorum_notes(study.spec, study.problem.sites) if masked else []


def _runs(study: FederationRuns) -> pl.DataFrame:
    records = [
        case._asdict()
        | {"seed": seed, "reward": result.earned[run].sum(), "regret": result.regret[run]}
        | {name: int(getattr(result, name)[run]) for name in ("syncs", "messages", "bytes")}
        for case, result in study.results.items()
        for run, seed in enumerate(study.spec.all_seeds())
    ]
    return pl.DataFrame(records, infer_schema_length=None)
