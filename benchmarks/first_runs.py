"""How long a first run takes, with nothing compiled, beside a later one."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.common import print_table

BUDGETED = """
import quietarm as qa
bandit = qa.BudgetedBandit(qa.Uniform(["mail", "text", "call"], size=2), budget=50_000,
                           privacy=qa.Privacy(1.0), reward_range=(0, 12), cost_range=(0, 3))
try:
    while decision := bandit.decide():
        bandit.feedback(decision.id, rewards=dict.fromkeys(decision.arms, 4.0),
                        costs=dict.fromkeys(decision.arms, 1.5))
except qa.BudgetExhausted:
    bandit.estimates()
"""
COUPONS = """
import numpy as np, quietarm as qa
bandit = qa.ContextualBandit(features={"age": (18, 90)}, arms=["none", "five"], control="none",
                             privacy=qa.Privacy(1.0), horizon=10_000, budget=3_000,
                             cost_per_reward={"five": 5.0})
random = np.random.default_rng(0)
for age in random.integers(18, 90, 10_000):
    bandit.feedback(bandit.decide(context={"age": age}).id, reward=random.random() < 0.1)
bandit.estimates()
"""
WORK = {
    "A budgeted campaign, about 16,000 people": ["-c", BUDGETED],
    "Coupons by features, 10,000 people": ["-c", COUPONS],
    "`quietarm demo`": ["-m", "quietarm", "demo"],
}


def timed(arguments: list[str], folder: str) -> tuple[float, float]:
    """The elapsed and processor seconds of a new process that keeps its caches in `folder`."""
    caches = {"QUIETARM_CACHE": f"{folder}/kernels", "MPLCONFIGDIR": f"{folder}/fonts"}
    started, before = time.perf_counter(), sum(os.times()[2:4])
    command, environment = [sys.executable, *arguments], os.environ | caches
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started, sum(os.times()[2:4]) - before


def row(name: str, arguments: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        first, later = timed(arguments, folder), timed(arguments, folder)
    ratios = (f"{cold / warm:.1f}" for cold, warm in zip(first, later, strict=True))
    return [name, f"{first[0]:.1f} s", f"{later[0]:.1f} s", *ratios]


def main() -> None:
    header = ["A new process", "Empty cache", "Filled cache", "Ratio", "Ratio of processor time"]
    print_table(header, (row(*work) for work in WORK.items()))


if __name__ == "__main__":
    main()
