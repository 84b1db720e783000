"""The demo's three stories. Their data is made up here, so they need no file and no extra."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

from quietarm.report.page import Report
from quietarm.study.study import Study

_CUSTOMERS = {"orders": (0, 30), "days away": (0, 180), "basket": (10, 200), "age": (18, 80)}
_COUPONS = {"none": 0, "2 off": 2, "4 off": 4, "8 off": 8}
_MEDIAN_WAGES = {"translate": 7.0, "transcribe": 4.5, "label": 3.5}


def _coupons() -> Study:
    features = np.random.default_rng(0).uniform(-1, 1, (20_000, len(_CUSTOMERS)))
    orders, away, basket, _ = features.T[..., None]
    swayed = np.maximum(0.3 + 2 * away - basket, 0) * np.divide(list(_COUPONS.values()), 8)
    chances = expit(logit(0.08) + orders + swayed)
    table = pl.DataFrame(chances, list(_COUPONS), orient="row").with_columns(
        pl.Series(name, np.interp(values, (-1, 1), span))
        for (name, span), values in zip(_CUSTOMERS.items(), features.T, strict=True)
    )
    spec = {
        "job": "contextual",
        "title": "Coupons: which for which customer, with 20,000 to spend?",
        "about": (
            "A coupon costs its worth only if the customer buys, and the reward is a sale. Every "
            "customer is made up. Those with many orders would buy anyway, a coupon sways those "
            "who have stayed away or have small baskets, and age does not matter. The bandit is "
            "told none of this."
        ),
        "features": _CUSTOMERS,
        "control": "none",
        "cost_per_reward": _COUPONS,
        "reward_range": (0, 1),
        "budget": [20_000, 7_000, 60_000],
        "horizon": 100_000,
        "runs": 4,
        "sweep": {"epsilons": []},
        "problem": {"kind": "table", "rewards": list(_COUPONS), "chances": True},
    }
    return Study(spec, data=table)


def _pricing() -> Study:
    spread = np.exp(0.45 * ndtri((np.arange(1000) + 0.5) / 1000))
    table = pl.concat(
        pl.DataFrame({"task": task, "wage": median * spread})
        for task, median in _MEDIAN_WAGES.items()
    )
    spec = {
        "job": "budgeted",
        "title": "Pricing: what should we pay crowd workers?",
        "about": (
            "Workers arrive one by one, and each is offered a price for each of three tasks. What "
            "a worker will accept is their secret, and is made up: it is log-normal for each task. "
            "Low prices run out of workers and high ones run out of money, so the policy must "
            "learn the market and pace its spending."
        ),
        "budget": 180_000,
        "horizon": 30_000,
        "runs": 4,
        "privacy": {"epsilon": [1.0, 0.1, 0.3]},
        "problem": {
            "kind": "prices",
            "task": "task",
            "wage": "wage",
            "prices": [2, 3, 4, 5, 6, 8, 10, 12],
            "revenue": {"translate": 16, "transcribe": 9, "label": 7},
        },
    }
    return Study(spec, data=table)


def _federation() -> Study:
    spec: dict[str, Any] = {
        "job": "contextual",
        "title": "Federation: should ten sites learn together?",
        "about": (
            "Each site picks one of ten offers for each visitor, from the offers' features. No "
            "site may share its records. Every visitor is simulated."
        ),
        "runs": 3,
        "privacy": {"epsilon": [1.0, 0.3, 3.0]},
        "problem": {"kind": "sphere", "sites": 10, "horizon": 3000},
        "federation": {"aggregation": "secure"},
        "sweep": {"sites": [], "syncs": []},
    }
    return Study(spec)


class Story(NamedTuple):
    """A study, and a few words that introduce its answer."""

    heading: str
    study: Callable[[], Study]


# By their keys in the demo's summary.
STORIES = {
    "coupons": Story("Coupons for 100,000 customers", _coupons),
    "budgeted": Story("Prices for 30,000 crowd workers", _pricing),
    "contextual": Story("Offers at ten sites that cannot share records", _federation),
}


def demo_report(reports: Mapping[str, Report]) -> Report:
    """Each story's own report, under the first paragraph of its answer."""
    answer = [f"{STORIES[name].heading}. {own.answer[0]}" for name, own in reports.items()]
    answer.append("To try your own table, run quietarm init FILE, then quietarm simulate SPEC.")
    report = Report("Three simulated campaigns, with privacy", answer, {})
    for name, own in reports.items():
        report.include(own, name=name)
    return report
