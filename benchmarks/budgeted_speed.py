"""One private choice among 50 arms, with its feedback, against Vowpal Wabbit's --cb_explore."""

import random
from functools import partial
from itertools import accumulate

import numpy as np
import vowpalwabbit

import quietarm as qa
from benchmarks.common import best_times, print_table
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.budgeted.run import run_once

ARMS, BATCH = 50, 1_000
CONSTRAINT, PRIVACY = qa.Uniform(range(ARMS), size=1), qa.Privacy(1.0)


def new_bandit(rounds: int) -> qa.BudgetedBandit:
    """The budget is small enough that the private stop is being tested for half the rounds."""
    return qa.BudgetedBandit(
        CONSTRAINT, budget=rounds / 2, privacy=PRIVACY, reward_range=(0, 1), cost_range=(0, 1)
    )


def peer_rounds(rounds: int) -> None:
    peer, rng = vowpalwabbit.Workspace(f"--cb_explore {ARMS} --quiet"), random.Random(0)
    for _ in range(rounds):
        chances = peer.predict("| x")
        arm = rng.choices(range(ARMS), cum_weights=list(accumulate(chances)))[0]
        peer.learn(f"{arm + 1}:{-float(rng.random() < arm / ARMS)}:{chances[arm]} | x")


def single_rounds(rounds: int) -> None:
    bandit, rng = new_bandit(rounds), random.Random(0)
    for _ in range(rounds):
        id, (arm,) = bandit.decide()
        reward = float(rng.random() < int(arm) / ARMS)
        bandit.feedback(id, rewards={arm: reward}, costs={arm: 0.4})


def batched_rounds(rounds: int) -> None:
    bandit, rng = new_bandit(rounds), np.random.default_rng(0)
    while left := rounds - bandit.tracker.issued:
        decisions = bandit.decide_many(min(BATCH, left))
        ids, arms = [each.id for each in decisions], [each.arms[0] for each in decisions]
        rewards = rng.random(len(ids)) * ARMS < np.array(arms)
        bandit.feedback_many(ids, rewards=rewards, costs=np.full(len(ids), 0.4))


def main() -> None:
    problem = chapter_problem(CONSTRAINT, seed=0, budget=20_000)
    jobs = [
        ("Vowpal Wabbit, predict and learn", 20_000, peer_rounds),
        ("Decide and feedback", 20_000, single_rounds),
        ("Decide and feedback", 200_000, single_rounds),
        (f"In batches of {BATCH:,}", 100_000, batched_rounds),
        (f"In batches of {BATCH:,}", 1_000_000, batched_rounds),
        (
            "Simulated",
            run_once(problem, privacy=PRIVACY).rounds,
            lambda _: run_once(problem, privacy=PRIVACY),
        ),
    ]
    timed = {f"{name}, {rounds}": partial(job, rounds) for name, rounds, job in jobs}
    times = np.array(list(best_times(timed).values())) / [rounds for _, rounds, _ in jobs]
    print_table(
        ["A round", "Rounds", "µs", "Speed"],
        (
            [name, f"{rounds:,}", f"{each * 1e6:.2f}", f"{times[0] / each:.1f}×"]
            for (name, rounds, _), each in zip(jobs, times, strict=True)
        ),
    )


if __name__ == "__main__":
    main()
