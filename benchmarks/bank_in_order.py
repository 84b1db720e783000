"""The bank's calls replayed in date order, with and without forgetting.

python -m benchmarks.bank_in_order [RUNS] [CALLS]

It needs QUIETARM_DATA. Far more clients subscribe late in the file than early in it.
"""

import sys

import quietarm as qa
from benchmarks.common import data_file, print_table

PROBLEM = {"kind": "table", "arm": ["job"], "reward": "y", "cost": 1, "in_order": True}


def row(people: int, half_life: int | None, runs: int) -> list[str]:
    """Subscriptions a call, where each round calls one of 12 kinds of client."""
    spec = {
        "job": "budgeted",
        "data": {"path": data_file("bank_marketing/bank-additional-full.csv.gz")},
        "problem": PROBLEM,
        "reward_range": (0, 1),
        "horizon": people,
        "budget": 2 * people,
        "half_life": half_life,
        "runs": runs,
        "sweep": {"epsilons": []},
    }
    result = qa.Study(spec).simulate(workers=1)
    summary, gain = result.summary, result.summary["gains"]["random"]
    worst = result.tables["runs"].filter(epsilon=1)["reward"].min()
    figures = [
        summary["reward_per_person"],
        worst / people,
        summary["reward_without_privacy"] / people,
        *(summary["baselines"][name] for name in ("random", "ab_test")),
    ]
    interval = f"{gain['mean']:.2%} ({gain['low']:.2%} to {gain['high']:.2%})"
    kept = f"{half_life:,}" if half_life else "none"
    return [f"{people:,}", kept, *(f"{x:.2%}" for x in figures), interval]


def main(runs: int = 6, calls: int = 40_000) -> None:
    """Print a row for each half-life."""
    header = ["Calls", "`half_life`", "ε = 1", "Worst run", "No privacy", "Random", "A/B test"]
    rows = (row(calls, half_life, runs) for half_life in (None, calls // 4, calls // 20))
    print_table([*header, "Gain over random"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
