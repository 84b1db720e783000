"""Made-up exports whose truth is known."""

import numpy as np
import polars as pl

import quietarm as qa


def export(chances, rows=6000, seed=0, propensities=None):
    """A trial of arms a, b, ... `chances(x)` gives their chances of a sale, by the feature x."""
    rng = np.random.default_rng(seed)
    x, noise = rng.uniform(-1, 1, (2, rows))
    truth = np.column_stack([np.broadcast_to(each, rows) for each in chances(x)])
    odds = np.ones_like(truth) if propensities is None else np.column_stack(propensities(x))
    odds /= odds.sum(axis=1, keepdims=True)
    arm = (rng.random((rows, 1)) > odds.cumsum(axis=1)).sum(axis=1)
    own = np.arange(rows), arm
    sold = (rng.random(rows) < truth[own]).astype(int)
    offer = np.array(list("abcdefgh"))[arm]
    return pl.DataFrame({"x": x, "noise": noise, "offer": offer, "sold": sold, "p": odds[own]})


def spec_of(job, problem=(), **keys):
    """A quick spec for such an export."""
    columns = {"kind": "table", "arm": "offer", "reward": "sold"} | dict(problem)
    shared = {"job": job, "reward_range": (0, 1), "runs": 4, "sweep": {"epsilons": []}}
    if job == "contextual":
        shared["features"] = {"x": (-1, 1), "noise": (-1, 1)}
    return shared | {"problem": columns} | keys


def simulated(job, data, problem=(), **keys):
    return qa.Study(spec_of(job, problem, **keys), data=data).simulate(workers=1)
