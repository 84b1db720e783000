"""Guardrails and pooled results against a known truth: python -m benchmarks.trials [--runs 300]

The pooled part reads the stroke trial from QUIETARM_DATA.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import quietarm as qa
from benchmarks.common import data_file, print_table
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise

LIMIT, WITHIN, STEP = 0.01, 4000, 250
TRIAL: dict[str, Any] = {"arms": ["usual", "drug"], "control": "usual", "holdout": 0.5}
TRIAL |= {"reward_range": (0, 1), "privacy": qa.Privacy(1.0), "metrics": {"bleed": (0, 1)}}
_OBRIEN_FLEMING = 2.040  # for five equal looks, and 2.5% on one side


def seeded(seed: int) -> dict[str, Any]:
    """Keywords that make a run repeat."""
    return {"seed": seed, "_noise": SeededNoise(new_stream(seed, 2))}


def guarded(
    rates: tuple[float, float], people: int, seed: int, policy: str, limit: float
) -> tuple[bool, int]:
    """Whether it halts, and how many get the drug. `rates` are of bleeding without and with it."""
    policy, allowed = ("auto", ["drug"]) if policy == "drug only" else (policy, None)
    site = qa.ContextualBandit(
        1, **TRIAL, guardrails={"bleed": limit}, policy=policy, **seeded(seed)
    )
    luck, exposed, met = np.random.default_rng(seed), 0, 0
    while met < people and not site.progress().halted:
        count = STEP if met < WITHIN else 8 * STEP
        made = site.decide_many(contexts=np.zeros((count, 1)), allowed=allowed)
        drug, (well, bleeds) = made.arms == "drug", luck.random((2, count))
        bled = bleeds < np.where(drug, rates[1], rates[0])
        site.feedback_many(made.ids, well < 0.4 + 0.1 * drug, metrics={"bleed": bled})
        exposed, met = exposed + drug.sum(), met + count
    return site.progress().halted, exposed


def without_privacy(
    rates: tuple[float, float], people: int, seed: int, rule: str, limit: float
) -> tuple[bool, int]:
    """The same for a plain trial whose board has exact counts."""
    luck = np.random.default_rng(seed)
    drug = luck.random(people) < 0.5
    bled = luck.random(people) < np.where(drug, rates[1], rates[0])
    looks = dict.fromkeys(range(500, people + 1, 500), 3.0)
    if rule == "O'Brien–Fleming":
        looks = {people * k // 5: _OBRIEN_FLEMING * (5 / k) ** 0.5 for k in range(1, 6)}
    for count, bound in looks.items():
        groups = [bled[:count][drug[:count] == side] for side in (True, False)]
        error = np.sqrt(sum(each.var() / len(each) for each in groups))
        if groups[0].mean() - groups[1].mean() - limit > bound * error:
            return True, drug[:count].sum()
    return False, drug.sum()


def guardrails(seeds: range) -> None:
    """Print how often and how soon each way of watching halts."""
    ways = {
        "Guardrail, fixed shares": (guarded, "fixed"),
        "Guardrail, default policy, all get the drug": (guarded, "drug only"),
        "Guardrail, default policy, free to choose": (guarded, "auto"),
        "No privacy, O'Brien–Fleming": (without_privacy, "O'Brien–Fleming"),
        "No privacy, Haybittle–Peto": (without_privacy, "Haybittle–Peto"),
    }
    harmless = [((0.009, 0.009), LIMIT), ((0.009, 0.009 + LIMIT), LIMIT), ((0.3, 0.3), 0.0)]

    def row(name: str) -> list[str]:
        run, way = ways[name]
        halted, exposed = np.transpose([run((0.009, 0.07), WITHIN, x, way, LIMIT) for x in seeds])
        false = [
            np.mean([run(rates, 20_000, x, way, limit)[0] for x in seeds])
            for rates, limit in harmless * (way != "auto")
        ]
        counts = np.mean(exposed), np.quantile(exposed, 0.9), exposed.max()
        return [
            name,
            f"{halted.mean():.1%}",
            *(f"{x:,.0f}" for x in counts),
            *(f"{x:.1%}" for x in false),
        ]

    header = ["", "Halts", "Exposed, mean", "90th percentile", "Most"]
    print_table([*header, "No harm", "At the limit", "30% in both, limit 0"], map(row, ways))


def countries(path: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """For the eight largest: (age, dead or dependent, bled) without aspirin, and with it."""
    table = pl.read_csv(path)
    names = table["COUNTRY"].value_counts(sort=True)["COUNTRY"][:8]
    table = table.filter(pl.col("OCCODE").is_between(1, 4))
    columns = "AGE", pl.col("OCCODE") <= 2, "NCB14"
    return [
        tuple(table.filter(COUNTRY=name, RXASP=arm).select(columns).to_numpy() for arm in "NY")  # type: ignore[misc]
        for name in names
    ]


def pooled_run(sites: list[Any], seed: int, policy: str) -> dict[str, float]:
    """A federation whose sites start at random times, with patients drawn from each country."""
    sizes, luck = [len(usual) + len(drug) for usual, drug in sites], np.random.default_rng(seed)
    more = {"guardrails": {"bleed": 0.02}, "features": {"age": (16, 100)}, "minimize": True}
    federation = qa.Federation(
        len(sites), **TRIAL | more, horizon=sizes, policy=policy, **seeded(seed)
    )
    starts, gain, outside = (
        luck.integers(0, 4, len(sites)),
        np.zeros((len(sites), 2)),
        np.zeros(len(sites)),
    )
    for period in range(6):
        for place, (site, (usual, drug)) in enumerate(zip(federation.sites, sites, strict=True)):
            if period < starts[place]:
                continue
            count = sizes[place] // (6 - starts[place])
            rows = [each[luck.integers(len(each), size=count)] for each in (usual, drug)]
            # The age is that of a third patient, so that the truth is a difference of two means.
            made = site.decide_many(contexts={"age": luck.choice(usual[:, 0], count)})
            got = np.where((made.arms == "drug")[:, None], rows[1], rows[0])
            site.feedback_many(made.ids, got[:, 1], metrics={"bleed": got[:, 2]})
            gain[place] += (made.arms == "drug").sum() * (drug.mean(axis=0) - usual.mean(axis=0))[
                1:
            ]
            outside[place] += (~made.holdout).sum()
    federation.finish()
    result = federation.readout()
    people = np.array([site.decisions for site in result.sites])
    lift, bleed = people @ (gain / outside[:, None]) / people.sum()
    # A plain trial of the same people, with exact counts, compared within each country.
    variance = [2 * (usual[:, 1].var() + drug[:, 1].var()) for usual, drug in sites]
    plain = 2 * 1.96 * np.sqrt(people @ variance) / people.sum()
    return {
        "holds": result.lift.low <= lift <= result.lift.high,
        "width": (result.lift.high - result.lift.low) / plain,
        "bleed holds": result.metrics["bleed"].low <= bleed <= result.metrics["bleed"].high,
        "differ": (result.heterogeneity["reward"] or 0) < 0.05,
        "a site": any(not site.lift.low <= 0 <= site.lift.high for site in result.sites),
        "all": not result.lift.low <= 0 <= result.lift.high,
    }


def pooling(seeds: range) -> None:
    """Print how the pooled interval does."""
    sites = countries(data_file("stroke_trial/ist.csv.gz"))
    ways = {"Fixed shares": "fixed", "Default policy": "auto"}

    def row(name: str) -> list[str]:
        runs = pl.DataFrame(
            [
                {k: float(x) for k, x in pooled_run(sites, seed, ways[name]).items()}
                for seed in seeds
            ]
        )
        shares = (
            f"{runs[key].mean():.1%}" for key in ("holds", "bleed holds", "differ", "a site", "all")
        )
        return [name, f"{runs['width'].mean():.2f}", f"{runs['width'].max():.2f}", *shares]

    header = ["", "Width, mean", "Widest", "Lift holds", "Bleeding holds", "Sites said to differ"]
    print_table([*header, "Some site shows an effect", "All together do"], map(row, ways))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    asked = parser.parse_args()
    warnings.filterwarnings("ignore", "allowed= leaves out the control")
    for part in (guardrails, pooling):
        part(range(asked.first_seed, asked.first_seed + asked.runs))
