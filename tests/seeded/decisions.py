"""Seeded campaigns, each reduced to a few facts: python -m tests.seeded.decisions [NAME ...]

That command records them. A change that moves one says in its commit what moved, and why.
"""

import hashlib
import json
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import quietarm as qa
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise

RECORDED = Path(__file__).with_name("decisions.json")
START, DAY = 1_800_000_000, 86_400
ARMS, RATES = ["none", "five", "ten"], {"none": 0.1, "nil": 0.1, "five": 0.2, "ten": 0.35}
PRICES = {"none": 0, "five": 5, "ten": 10}
PRICED = {"cost_per_reward": PRICES, "budget": 3000, "control": "none", "horizon": 3000}
RANGED = {"cost_range": (0, 10), "budget": 3000}
PAIRS = {"constraint": qa.Uniform([*ARMS, "nil"], size=2), "control": ["none", "nil"]}
LATE = {"reserve": "expected", "expected_cost": 3, "deadline": 2 * DAY}
DATED = {"ends": "2027-02-20T00:00+00:00", "daily_budget": 400}
SETTINGS = {
    "priced": PRICED,
    "held out": PRICED | {"holdout": 0.2},
    "no control": RANGED,
    "exact stop": PRICED | {"stop": "exact", "budget": 1200, "horizon": None},
    "no privacy": PRICED | {"privacy": None},
    "sets": PRICED | PAIRS | {"holdout": 0.2, "budget": 6000},
    "expected": PRICED | LATE,
    "dated": PRICED | DATED,
    "capped": PRICED | {"arm_caps": {"ten": 400}},
    "logged": PRICED | {"holdout": 0.2, "log": True},
}
CAMPAIGNS = {
    f"{kind}, {name}, by {batch}": (kind, settings, batch)
    for kind in ("budgeted", "contextual")
    for name, settings in SETTINGS.items()
    for batch in (1, 50)
} | {
    "budgeted, opbm, by 50": ("budgeted", RANGED | {"policy": "opbm", "allow_leaks": True}, 50),
    "contextual, no budget, by 1": ("contextual", {}, 1),
    "contextual, no budget, held out, by 50": (
        "contextual",
        {"control": "none", "holdout": 0.2},
        50,
    ),
    "contextual, linear, by 50": ("contextual", {"policy": "toeplitz-thompson"}, 50),
}


def start(kind, settings, clock):
    given = {"privacy": qa.Privacy(3.0), "clock": clock, "_noise": SeededNoise(new_stream(1))}
    if kind == "contextual":
        arms = {} if "constraint" in settings else {"arms": ARMS}
        return qa.ContextualBandit(features={"x": (0, 1)}, seed=2, **arms | given | settings)
    given |= {"constraint": qa.Uniform(ARMS, size=1), "reward_range": (0, 1), "seed": 2}
    return qa.BudgetedBandit(**given | settings)


def decide(bandit, kind, xs):
    """Each decision's id, arms, probability and whether it is held out."""
    if kind == "budgeted":
        made = bandit.decide_many(len(xs)) if len(xs) > 1 else [bandit.decide()]
        return [(each.id, each.arms, 1.0, each.holdout) for each in made]
    if len(xs) > 1:
        made = bandit.decide_many(contexts={"x": xs})
        rows = zip(*made, made.holdout, strict=True)
    else:
        made = bandit.decide(context={"x": xs[0]})
        rows = [(*made, made.holdout)]
    return [(int(id), a if type(a) is tuple else (a,), float(p), bool(h)) for id, a, p, h in rows]


def run(name):
    (kind, settings, batch), now, seen = CAMPAIGNS[name], [START], []
    with warnings.catch_warnings(action="ignore"):
        bandit = start(kind, settings, lambda: now[0])
    people = np.random.default_rng(3).random((3000 // batch, batch, 2))
    for xs, lucks in people.transpose(0, 2, 1):
        now[0] += DAY * batch / 100
        try:
            made = decide(bandit, kind, xs)
        except (qa.BudgetExhausted, qa.BudgetReserved):
            continue
        seen += made
        rewards = [
            {arm: float(luck < RATES[arm] * (0.5 + x)) for arm in arms}
            for (_, arms, *_), x, luck in zip(made, xs, lucks, strict=False)
        ]
        answers = {"rewards": rewards}
        if "cost_range" in settings:
            answers["costs"] = [{a: PRICES[a] * y for a, y in each.items()} for each in rewards]
        if kind == "contextual" and "constraint" not in settings:
            answers = {key: [sum(each.values()) for each in rows] for key, rows in answers.items()}
        bandit.feedback_many([id for id, *_ in made], **answers)
    bandit.finish()
    lift, shown = bandit.readout().lift, [(id, a, round(p, 6), h) for id, a, p, h in seen]
    logged = bandit.operator_log()["propensity"].sum() if settings.get("log") else 0
    return {
        "given": dict(sorted(Counter(arm for _, arms, *_ in seen for arm in arms).items())),
        "spent": bandit.operator_view().spent,
        "lift": lift and lift.value and round(lift.value, 6),
        "propensities": round(logged, 4),
        "digest": hashlib.sha256(repr(shown).encode()).hexdigest()[:12],
    }


if __name__ == "__main__":
    facts = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    facts |= {name: run(name) for name in sys.argv[1:] or CAMPAIGNS}
    lines = (f" {json.dumps(name)}: {json.dumps(facts[name])}" for name in CAMPAIGNS)
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
