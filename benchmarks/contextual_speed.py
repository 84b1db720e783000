"""A private decide plus feedback, at d = 20 with 10 actions, against three other libraries.

Every library gets its input ready-made, so formatting Vowpal Wabbit's text is not counted.
quietarm's time includes all 24 releases, with OpenDP's noise.
"""

import numpy as np
import vowpalwabbit
from mabwiser.mab import MAB, LearningPolicy
from river import bandit as river_bandit

import quietarm as qa
from benchmarks.common import best_times, print_table
from quietarm.simulate.contextual.problems import Sphere
from quietarm.simulate.contextual.run import run_once

DIM, ACTIONS, BATCH = 20, 10, 1000
PRIVACY = qa.Privacy(1.0)
POINTS = np.random.default_rng(0).standard_normal((BATCH, ACTIONS, DIM))
POINTS /= np.linalg.norm(POINTS, axis=2, keepdims=True)
REWARDS = (POINTS[:, :, 0] > 0).astype(float)
LISTED = REWARDS.tolist()
TEXT = [
    ["|a " + " ".join(f"f{j}:{value:.4f}" for j, value in enumerate(row)) for row in rows]
    for rows in POINTS
]
NAMED = [dict(enumerate(rows[0].tolist())) for rows in POINTS]


def single(pairs: int) -> None:
    site = qa.ContextualBandit(dim=DIM, privacy=PRIVACY, horizon=pairs)
    for step in range(pairs):
        decision = site.decide(actions=POINTS[step % BATCH])
        site.feedback(decision.id, reward=LISTED[step % BATCH][decision.arm])


def batched(pairs: int) -> None:
    site = qa.ContextualBandit(dim=DIM, privacy=PRIVACY, horizon=pairs)
    for _ in range(pairs // BATCH):
        decisions = site.decide_many(actions=POINTS)
        site.feedback_many(decisions.ids, REWARDS[np.arange(BATCH), decisions.arms])


def simulated(pairs: int) -> None:
    run_once(Sphere(sites=1, horizon=pairs, dim=DIM, actions=ACTIONS), privacy=PRIVACY)


def wabbit(pairs: int) -> None:
    model = vowpalwabbit.Workspace("--cb_explore_adf", quiet=True)
    for step in range(pairs):
        lines = list(TEXT[step % BATCH])
        chances = model.predict(lines)
        arm = chances.index(max(chances))
        lines[arm] = f"0:{-LISTED[step % BATCH][arm]}:{chances[arm]} {lines[arm]}"
        model.learn(lines)
    model.finish()


def mabwiser(pairs: int) -> None:
    model = MAB(list(range(ACTIONS)), LearningPolicy.LinUCB())
    model.fit(np.arange(ACTIONS), REWARDS[0], POINTS[0])
    for step in range(pairs):
        context = POINTS[step % BATCH, :1]
        arm = model.predict(context)
        model.partial_fit([arm], [LISTED[step % BATCH][arm]], context)


def river(pairs: int) -> None:
    model, arms = river_bandit.LinUCBDisjoint(seed=0), list(range(ACTIONS))
    for step in range(pairs):
        arm = model.pull(arms, context=NAMED[step % BATCH])
        model.update(arm, NAMED[step % BATCH], LISTED[step % BATCH][arm])


JOBS = {
    "Vowpal Wabbit `--cb_explore_adf`": (wabbit, 2000, "–"),
    "MABWiser LinUCB (a model an arm)": (mabwiser, 500, "–"),
    "River LinUCBDisjoint (a model an arm)": (river, 200, "–"),
    "quietarm, one at a time": (single, 50_000, "3"),
    "quietarm, batches of 1,000": (batched, 400_000, "30"),
    "quietarm, simulated": (simulated, 200_000, "30"),
}


def main() -> None:
    times = best_times({name: lambda j=job, n=n: j(n) for name, (job, n, _) in JOBS.items()})
    each = {name: times[name] / pairs for name, (_, pairs, _) in JOBS.items()}
    base = next(iter(each.values()))
    print_table(
        ["Library", "Pairs timed", "µs a pair", "Times Vowpal Wabbit's speed", "Target"],
        (
            [name, f"{pairs:,}", f"{each[name] * 1e6:,.1f}", f"{base / each[name]:.2f}", target]
            for name, (_, pairs, target) in JOBS.items()
        ),
    )


if __name__ == "__main__":
    main()
