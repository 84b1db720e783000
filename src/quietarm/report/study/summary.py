"""What a study found, as `--json` prints it, and as tables."""

from typing import Any

import numpy as np
import polars as pl

from quietarm.report.study.metrics import metrics_summary
from quietarm.report.study.verdict import on_federating
from quietarm.simulate.baselines import Alternatives, Gains
from quietarm.simulate.comparison import Comparison
from quietarm.simulate.play.log import CONTROL, HELD, PEOPLE, REFUSED, SPENT, UNFUNDED
from quietarm.simulate.population import RowPopulation, SpherePopulation
from quietarm.simulate.scenario import Scenario, Variant
from quietarm.simulate.sweep import quorum_notes
from quietarm.simulate.timeline import POINTS
from quietarm.spec.campaign import CampaignSpec

PROGRESS = np.arange(POINTS + 1) / POINTS
_SMALLEST_GROUP = 0.01


def gains_summary(spec: Any, gains: Gains) -> dict[str, Any]:
    """The gains as `--json` gives them."""
    return {
        "worthwhile": gains.worthwhile,
        "minimize": bool(spec.minimize),
        "judged_by": "profit" if gains.without else "reward",
        **gains.money(),
        "reward_per_person": gains.reward,
        "baselines": gains.baselines,
        "gains": {name: gain._asdict() for name, gain in gains.over.items()},
    }


def study_summary(spec: CampaignSpec, runs: Comparison, settings: pl.DataFrame) -> dict[str, Any]:
    """Every study has the same keys. A figure that does not apply to it is None."""
    scenario, main, exact = runs.scenario, runs.main, runs.main.without_privacy()
    rows = dict(zip(runs.results, settings.to_dicts(), strict=True))
    together = runs.advantages(main, main.alone())
    return {
        "job": spec.job,
        "computed_from_raw_data": True,
        **gains_summary(spec, runs.gains()),
        **rows[main],
        "reward_without_privacy": rows[exact]["reward"],
        "reward_at_random": None if scenario.value else runs.baseline("random").mean(),
        "optimum": runs.optimum(main).mean(),
        "horizon": scenario.people,
        "arms": len(scenario.population.arms),
        **metrics_summary(runs),
        "who_gets_what": _who_gets_what(runs),
        "verdict": on_federating(together) if main.sites > 1 else None,
        "federated": (main.sites > 1 or spec.asks_about_federating()) and rows[main],
        "cold_start": rows.get(main._replace(cold=True)),
        "alone": rows[main.alone()],
        "federated_without_privacy": rows[exact],
        "alone_without_privacy": rows[exact.alone()],
        "sites": _sites_table(runs),
        "quorum": scenario.federation.quorum_of(main.sites),
        "settings": settings,
        "notes": [*scenario.notes, *quorum_notes(scenario, runs.results)],
        "seeds": runs.seeds,
        "guarantee": runs.guarantee().as_dict(),
    }


def site_names(scenario: Scenario) -> list[str]:
    """The sites' own names, or numbers."""
    return list(scenario.site_names) or [f"Site {site}" for site in range(scenario.sites)]


def _sites_table(runs: Comparison) -> pl.DataFrame:
    scenario, main, exact = runs.scenario, runs.main, runs.main.without_privacy()
    people = scenario.horizons(main.sites) if scenario.people else [round(runs.gains().people)]
    variants = {
        "alone": main.alone(),
        "federated": main,
        "alone, no privacy": exact.alone(),
        "federated, no privacy": exact,
    }
    rewards = {name: runs.each("site_rewards", variant) for name, variant in variants.items()}
    pairs = zip(runs.advantages(main, main.alone(), "site_rewards").T, people, strict=True)
    return pl.DataFrame(
        {"site": site_names(scenario), "decisions": people}
        | {
            name: own.mean(axis=0) / np.where(people, people, np.nan)
            for name, own in rewards.items()
        }
        | {"verdict": [on_federating(gains) if count else "no data" for gains, count in pairs]}
    )


def _who_gets_what(runs: Comparison) -> pl.DataFrame:
    population, (rewards, costs, _) = runs.scenario.population, runs.scenario.moments()
    table = pl.DataFrame(
        {
            "arm": list(map(str, population.arms)),
            "share": runs.each("pulls").mean(axis=0) / runs.gains().people,
            "mean_reward": rewards,
            "mean_cost": costs,
            "spent": runs.each("arm_spent").mean(axis=0),
        }
    )
    return table.clear() if isinstance(population, SpherePopulation) else table


def arms_table(runs: Comparison) -> pl.DataFrame:
    """Who gets each arm, and what it earns and costs. Without features, the dearest is first."""
    scenario, main, table = runs.scenario, runs.main, _who_gets_what(runs)
    if scenario.contextual:
        return table
    means = scenario.moments()[:2]
    best = Alternatives(scenario.population.constraint, scenario.people, main.money).best_fixed(
        scenario.worth(means)
    )
    more = {
        "spent without privacy": runs.each("arm_spent", main.without_privacy()).mean(axis=0),
        "spent by the best plan": best * means[1],
        "pulls": runs.each("pulls").mean(axis=0),
        "mean reward": means[0],
        "mean cost": means[1],
    }
    return table.hstack(pl.DataFrame(more)).sort("spent", descending=True, maintain_order=True)


def regret_band(runs: Comparison, variant: Variant) -> tuple[Any, Any, Any]:
    """The mean regret at each point, and the band that holds the middle 80% of runs."""
    lost = runs.regret_curves(variant)
    low, high = np.quantile(lost, [0.1, 0.9], axis=0)
    return lost.mean(axis=0), low, high


def regret_table(runs: Comparison) -> pl.DataFrame:
    """Every variant's regret curve, with the ends of its band."""
    return pl.concat(
        pl.DataFrame(
            runs.named(variant)
            | {"syncs": variant.syncs, "progress": PROGRESS}
            | dict(zip(("regret", "low", "high"), regret_band(runs, variant), strict=True)),
            schema_overrides={"epsilon": pl.Float64, "budget": pl.Float64, "syncs": pl.Int64},
        )
        for variant in runs.results
    )


def groups_table(runs: Comparison) -> pl.DataFrame | None:
    """Each arm's share of each group of people, with the features that matter most first."""
    population, tables = runs.scenario.population, []
    if not isinstance(population, RowPopulation):
        return None
    for place, (feature, (names, _)) in enumerate(population.groups.items()):
        given = np.sum([run["groups"][place] for run in runs.results[runs.main]], axis=0)
        sizes = given.sum(axis=1)
        if not sizes.any() or (kept := sizes > _SMALLEST_GROUP * sizes.sum()).sum() < 2:
            continue
        shares = given[kept] / sizes[kept, None]
        spread = sizes[kept] @ ((shares - given.sum(axis=0) / sizes.sum()) ** 2).sum(axis=1)
        columns = {
            "feature": feature,
            "group": np.repeat(np.array(names)[kept], len(population.arms)),
            "arm": list(map(str, population.arms)) * len(shares),
            "share": shares.ravel(),
        }
        tables.append((-spread, place, pl.DataFrame(columns)))
    return pl.concat([table for *_, table in sorted(tables)]) if tables else None


def course_table(runs: Comparison) -> pl.DataFrame:
    """The mean run at each hundredth of the campaign. Shares are of that hundredth's people."""
    timeline, course = runs.scenario.timeline, runs.each("course").mean(axis=0)
    shares = {"given_control": CONTROL, "refused": REFUSED, "choked": UNFUNDED}
    return pl.DataFrame(
        ({"day": timeline.day_at(PROGRESS[1:])} if timeline else {})
        | {"people": course[PEOPLE].cumsum(), "spent": course[SPENT], "held": course[HELD]}
        | {name: course[row] / np.maximum(course[PEOPLE], 1) for name, row in shares.items()}
    )
