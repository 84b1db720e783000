"""Studies of made-up trials, in which each arm's true rate is known."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

import quietarm as qa
from benchmarks.figures.tally import Tally
from quietarm.live.results import Interval

ARMS, PEOPLE = ["a", "b", "c"], 1500


def study_of(seed: int) -> tuple[dict[str, Any], dict[str, float]]:
    """A study's summary, and the true rates. A feature moves every arm's rate alike."""
    random = np.random.default_rng([seed, 99])
    rows, rate = random.choice([900, 3000, 9000]), random.choice([0.05, 0.2])
    rates = rate * (1 + random.uniform(0, 1, len(ARMS)) * (seed % 2))
    x, given = random.uniform(-1, 1, rows), random.integers(len(ARMS), size=rows)
    bought = random.random(rows) < rates[given] + rate * x / 2
    table = pl.DataFrame({"x": x, "arm": np.array(ARMS)[given], "reward": 1 * bought})
    problem = {"kind": "table", "arm": "arm", "reward": "reward"}
    spec = {"job": "budgeted", "budget": 3 * PEOPLE, "problem": problem | {"cost": 1}}
    if random.random() < 0.25:
        spec = {"job": "contextual", "features": {"x": (-1, 1)}, "problem": problem}
    spec |= {"reward_range": (0, 1), "horizon": PEOPLE, "runs": 4, "sweep": {"epsilons": []}}
    summary = qa.Study(spec, data=table).simulate(workers=1).summary
    return summary, dict(zip(ARMS, rates.tolist(), strict=True))


def tally_of_studies(seeds: Iterable[int]) -> Tally:
    """The truth is what the arms that the study gave would earn at their true rates."""
    tally = Tally()
    for seed in seeds:
        (summary, rates), equal = study_of(seed), not seed % 2
        earned = sum(each["share"] * rates[each["arm"]] for each in summary["who_gets_what"])
        at_random, gain = np.mean([*rates.values()]), summary["gains"]["random"]
        shown = Interval(gain["mean"], gain["low"], gain["high"])
        tally.scores["Gain over random", "final"].add(shown, earned - at_random, at_random, seed)
        shown, truth = (summary[f"reward{end}"] for end in ("", "_low", "_high")), earned * PEOPLE
        tally.scores["Reward", "final"].add(Interval(*shown), truth, truth, seed)
        tally.named.update([(equal, "runs"), *[(equal, "campaign")] * summary["worthwhile"]])
    return tally
