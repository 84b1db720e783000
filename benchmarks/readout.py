"""How often the readout's intervals hold the true lift, and how much privacy widens them.

Each trial is a live bandit with seeded noise. The true lift is the mean, over the people outside
the holdout, of the chance of a reward under the arm that they got less that under the control.
"""

import argparse
import warnings

import numpy as np

import quietarm as qa
from benchmarks.common import print_table
from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise

PEOPLE, BATCH, HOLDOUT = 12_000, 500, 0.2
ARMS = ["none", "small", "large"]
# The arms' rates in the first half of the campaign, and in the second.
WORLDS = {
    "Common rewards": ((0.2, 0.26, 0.3), (0.2, 0.26, 0.3)),
    "Rare rewards": ((0.01, 0.02, 0.03), (0.01, 0.02, 0.03)),
    "No effect": ((0.05, 0.05, 0.05), (0.05, 0.05, 0.05)),
    "Drift": ((0.05, 0.07, 0.15), (0.15, 0.25, 0.1)),
}


def trial(kind: str, rates: np.ndarray, privacy: qa.Privacy | None, seed: int) -> list[float]:
    """Whether the final interval holds, whether all earlier ones do, and the final width."""
    settings = {"privacy": privacy, "horizon": PEOPLE, "control": "none", "holdout": HOLDOUT}
    settings |= {"reward_range": (0, 1), "_noise": SeededNoise(new_stream(seed, 2))}
    if kind == "budgeted":
        money = {"budget": PEOPLE * rates.mean(), "cost_per_reward": {"small": 1, "large": 2}}
        bandit = qa.BudgetedBandit(qa.Uniform(ARMS, 1), seed=seed, **money, **settings)
    else:
        bandit = qa.ContextualBandit(features={"x": (-1, 1)}, arms=ARMS, seed=seed, **settings)
    random, gains, always, looks = np.random.default_rng(seed), [], True, 0
    for first in range(0, PEOPLE, BATCH):
        x = random.uniform(-1, 1, BATCH)
        if kind == "budgeted":
            made = bandit.decide_many(BATCH)
            ids, arms, held = zip(*((d.id, d.arms[0], d.holdout) for d in made), strict=True)
        else:
            ids, arms, _ = made = bandit.decide_many(contexts={"x": x})
            held = made.holdout
        now, places = rates[first * 2 // PEOPLE], [ARMS.index(arm) for arm in arms]
        rewards = (random.random(BATCH) < now[places] * (1 + x / 2)).astype(float).tolist()
        if kind == "budgeted":
            rewards = [{arm: reward} for arm, reward in zip(arms, rewards, strict=True)]
        bandit.feedback_many(ids, rewards=rewards)
        gains += ((now[places] - now[0]) * (1 + x / 2))[~np.array(held)].tolist()
        if (holdout := bandit._engine.holdout).looks > looks:
            lift, looks = bandit.readout().lift, holdout.looks
            always &= lift.low <= np.mean(gains) <= lift.high
    bandit.finish()
    lift = bandit.readout().lift
    return [lift.low <= np.mean(gains) <= lift.high, always, lift.high - lift.low]


def row(kind: str, world: str, trials: int) -> list[str]:
    """Coverage at ε = 1, and the width beside that of a tenth as many trials without privacy."""
    rates, first = np.array(WORLDS[world]), 10_000 * (1 + list(WORLDS).index(world))
    private, exact = (
        np.mean([trial(kind, rates, privacy, first + seed) for seed in range(count)], axis=0)
        for privacy, count in ((qa.Privacy(1.0), trials), (None, max(trials // 10, 1)))
    )
    return [kind, world, f"{private[0]:.1%}", f"{private[1]:.1%}", f"{private[2] / exact[2]:.2f}"]


def main() -> None:
    """Print a row for each world, and for two of them with features."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    cases = [("budgeted", world) for world in WORLDS]
    cases += [("contextual", "Rare rewards"), ("contextual", "Drift")]
    warnings.simplefilter("ignore")
    print_table(
        [
            "Bandit",
            "World",
            "Final interval holds",
            "All earlier ones hold",
            "Width ratio",
        ],
        (row(*case, trials) for case in cases),
    )


if __name__ == "__main__":
    main()
