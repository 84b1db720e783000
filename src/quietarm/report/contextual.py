"""The report that answers "should we federate?"."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from quietarm.report import contextual_plots as plots
from quietarm.report.contextual_plots import label, policy_label, site_names
from quietarm.report.formats import compact, figure, percent
from quietarm.report.page import RAW_DATA, Report
from quietarm.simulate.contextual.study import SECURE, Case, Study
from quietarm.simulate.intervals import mean_of

FEDERATE, GO_ALONE, UNCLEAR = "federate", "go alone", "too close to call"


def contextual_report(study: Study) -> Report:
    """Alone against federated, with and without privacy, overall and for each site."""
    spec, problem, main = study.spec, study.problem, study.main
    guarantee, sites = study.results[main].guarantee, _site_table(study)
    gain = study.results[main].earned - study.results[main.alone()].earned
    rows = {case: _row(study, case) for case in study.results}
    exact = main.exact()
    summary: dict[str, Any] = {
        "job": "contextual",
        "computed_from_raw_data": True,
        "verdict": verdict(gain.sum(axis=1)) if main.sites > 1 else None,
        "federated": rows[main],
        "alone": rows[main.alone()],
        "federated_without_privacy": rows[exact],
        "alone_without_privacy": rows[exact.alone()],
        "seeds": spec.all_seeds(),
        "guarantee": guarantee.as_dict(),
        "sites": sites,
        "settings": list(rows.values()),
        "notes": problem.notes,
    }
    answer = [*_answer(study, summary["verdict"], sites), guarantee.headline()]
    question = "should we federate?" if main.sites > 1 else "what privacy costs"
    report = Report(spec.title or f"{problem.name}: {question}", answer, summary)
    shown = [main, main.alone(), exact, exact.alone()]
    report.highlights(dict(_highlight(study, case) for case in shown))
    report.note(RAW_DATA)
    for leak in guarantee.leaks:
        report.warning(f"{policy_label(main)} leaks. {leak}")
    _add_comparison(report, study, rows, sites)
    _add_sweeps(report, study)
    report.section("The guarantee").guarantee(guarantee).section("What was simulated")
    if spec.about:
        report.text(spec.about)
    report.bullets(_method(study))
    report.export(pl.DataFrame(list(rows.values()), infer_schema_length=None), "settings")
    return report.export(_runs(study), "runs", parquet=True)


def verdict(gains: np.ndarray) -> str:
    """What paired runs' gains from federating say, at 95% confidence if there are several."""
    gain = mean_of(gains)
    if gain.mean == 0 or gain.low <= 0 <= gain.high:
        return UNCLEAR
    return FEDERATE if gain.mean > 0 else GO_ALONE


def _mean_reward(study: Study, case: Case) -> float:
    return float(study.results[case].earned.sum(axis=1).mean()) / plots.decisions(study, case)


def _score(study: Study, case: Case) -> str:
    """A case's headline figure: accuracy where there are labels, and otherwise regret."""
    if study.problem.labelled:
        return f"{_mean_reward(study, case):.1%} right"
    return f"a regret of {figure(study.results[case].regret.mean())}"


def _highlight(study: Study, case: Case) -> tuple[str, str]:
    if study.problem.labelled:
        return f"right: {label(case).lower()}", f"{_mean_reward(study, case):.1%}"
    return f"regret: {label(case).lower()}", figure(study.results[case].regret.mean())


def _answer(study: Study, outcome: str, sites: pl.DataFrame) -> list[str]:
    main, results = study.main, study.results
    if main.sites == 1:
        return [_answer_for_one(study)]
    opening = {
        FEDERATE: "Yes, federate.",
        GO_ALONE: "No: going alone wins.",
        UNCLEAR: "It is too close to call.",
    }[outcome]
    lines = [
        f"{opening} At ε = {main.epsilon:g}, {main.sites:,} sites get {_score(study, main)} "
        f"together, and {_score(study, main.alone())} alone."
    ]
    losers = sites.filter(pl.col("verdict") == GO_ALONE)["site"].to_list()
    if losers and len(losers) < main.sites:
        more = f" and {len(losers) - 5:,} more" if len(losers) > 5 else ""
        lines.append(f"Going alone wins for {', '.join(losers[:5])}{more}.")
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


def _answer_for_one(study: Study) -> str:
    main, labelled = study.main, study.problem.labelled
    chance = study.results[main].chance.mean() / study.problem.horizon
    means = (_mean_reward(study, main), _mean_reward(study, main.exact()), chance)
    private, exact, random = (f"{mean:.1%}" if labelled else figure(mean) for mean in means)
    claim = f"chooses right {private} of the time" if labelled else f"earns {private} a decision"
    others = f"{exact} without privacy and {random} at random"
    return f"At ε = {main.epsilon:g} it {claim}, against {others}."


def _row(study: Study, case: Case) -> dict[str, Any]:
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


def _site_table(study: Study) -> pl.DataFrame:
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
    report: Report, study: Study, rows: dict[Case, dict[str, Any]], sites: pl.DataFrame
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
            f"The verdict compares the two columns with privacy, at ε = {study.main.epsilon:g}.",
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


def _add_sweeps(report: Report, study: Study) -> None:
    report.section("What changes the answer")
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


def _method(study: Study) -> list[str]:
    problem, runs = study.problem, len(study.spec.all_seeds())
    models, dim = problem.shape
    lines = [
        f"{problem.sites:,} site{'s' * (problem.sites > 1)} and "
        f"{problem.sites * problem.horizon:,} decisions, with {models * dim:,} weights to learn.",
        *problem.notes,
        f"Runs of each setting: {runs:,}. Runs with the same seed meet the same people."
        + " One run gives no interval, so the verdict may be luck." * (runs == 1),
    ]
    if study.spec.data:
        lines.append(
            "People are drawn from the rows with replacement, and each draw counts as a new person."
        )
    return lines


def _runs(study: Study) -> pl.DataFrame:
    records = [
        case._asdict()
        | {"seed": seed, "reward": result.earned[run].sum(), "regret": result.regret[run]}
        | {name: int(getattr(result, name)[run]) for name in ("syncs", "messages", "bytes")}
        for case, result in study.results.items()
        for run, seed in enumerate(study.spec.all_seeds())
    ]
    return pl.DataFrame(records, infer_schema_length=None)
