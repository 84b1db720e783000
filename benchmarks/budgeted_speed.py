"""One private choice among 50 arms, live and simulated, against Vowpal Wabbit's --cb_explore."""

import random
from itertools import accumulate

import vowpalwabbit

import quietarm as qa
from benchmarks.common import best_times, print_table
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.budgeted.run import run_once

ARMS, ROUNDS = 50, 20_000


def main() -> None:
    constraint, privacy = qa.Uniform(range(ARMS), size=1), qa.Privacy(1.0)
    peer = vowpalwabbit.Workspace(f"--cb_explore {ARMS} --quiet")
    rng = random.Random(0)

    def peer_rounds() -> None:
        for _ in range(ROUNDS):
            chances = peer.predict("| x")
            arm = rng.choices(range(ARMS), cum_weights=list(accumulate(chances)))[0]
            peer.learn(f"{arm + 1}:{-float(rng.random() < arm / ARMS)}:{chances[arm]} | x")

    def live_rounds() -> None:
        # The budget is small enough that the private stop is being tested for half the rounds.
        bandit = qa.BudgetedBandit(
            constraint, budget=ROUNDS / 2, privacy=privacy, reward_range=(0, 1), cost_range=(0, 1)
        )
        for _ in range(ROUNDS):
            id, (arm,) = bandit.decide()
            reward = float(rng.random() < int(arm) / ARMS)
            bandit.feedback(id, rewards={arm: reward}, costs={arm: 0.4})

    problem = chapter_problem(constraint, seed=0, budget=20_000)
    simulated = run_once(problem, privacy=privacy).rounds
    times = best_times(
        {
            "peer": peer_rounds,
            "live": live_rounds,
            "sim": lambda: run_once(problem, privacy=privacy),
        },
        repeats=5,
    )
    base = times["peer"] / ROUNDS
    rows = [
        ("Vowpal Wabbit, predict and learn", base, ""),
        ("Live decide and feedback", times["live"] / ROUNDS, "1×"),
        ("Simulated", times["sim"] / simulated, "20×"),
    ]
    print_table(
        ["A round", "µs", "Speed", "Target"],
        ([name, f"{each * 1e6:.2f}", f"{base / each:.1f}×", goal] for name, each, goal in rows),
    )


if __name__ == "__main__":
    main()
