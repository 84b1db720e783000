"""Peak memory of a simulation, against its rounds and its arms. Each row is a fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table

SPEC = """
job = "budgeted"
budget = {budget}
runs = 2
stop = "exact"
privacy.epsilon = [1.0, 3.0]
problem = {{ kind = "chapter", arms = {arms} }}
constraint.size = 5
"""


def measure(arms: int, budget: float) -> tuple[float, float]:
    """The rounds of a run, and the peak resident megabytes of the whole command with its report."""
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "spec.toml")
        spec.write_text(SPEC.format(arms=arms, budget=budget))
        command = [sys.executable, "-m", "quietarm", "simulate", spec, "--out", folder]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The simulation failed.")
        rounds = json.loads(Path(folder, "summary.json").read_text())["rounds"]
    return rounds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    measure(10, 1e3)  # compiling takes memory of its own, once
    cases = [(10, 1e4, "flat"), (10, 1e5, "flat"), (10, 2e6, "flat"), (10_000, 2e4, "< 1,000 MB")]
    rows = []
    for arms, budget, target in cases:
        rounds, peak = measure(arms, budget)
        rows.append([f"{arms:,}", f"{rounds:,.0f}", f"{peak:,.0f} MB", target])
    print_table(["Arms", "Rounds a run", "Peak memory", "Target"], rows)


if __name__ == "__main__":
    main()
