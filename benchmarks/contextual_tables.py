"""Accuracy on real tables: 10 sites, 200,000 draws, and the share of right answers over the run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import data_file, print_table
from quietarm import Privacy
from quietarm.simulate.contextual.from_spec import problem_from
from quietarm.simulate.contextual.problems import ContextualProblem
from quietarm.simulate.contextual.run import run_once
from quietarm.spec.contextual import ContextualSpec, ContextualTable, SiteData
from quietarm.spec.load import load_spec

PRIVACY = Privacy(1.0)


def accuracy(problem: ContextualProblem, **settings: Any) -> float:
    earned = [run_once(problem, seed=seed, **settings).expected_reward for seed in range(3)]
    return 100 * float(np.mean(earned)) / (problem.sites * problem.horizon)


def rows() -> Iterator[list[str]]:
    data_file("magic")
    magic = load_spec(Path(__file__).parents[1] / "examples" / "magic.toml", ContextualSpec)
    letter = ContextualSpec(
        job="contextual",
        problem=ContextualTable(kind="table", label="Letter", horizon=20_000),
        data=SiteData(path=str(data_file("letter/letter-recognition.data").resolve())),
    )
    for name, problem, target in [
        ("magic", problem_from(magic), "1"),
        ("letter", problem_from(letter), "–"),
    ]:
        private = accuracy(problem, privacy=PRIVACY)
        secure = accuracy(problem, privacy=PRIVACY, aggregation="secure")
        exact = [accuracy(problem, privacy=None, policy=policy) for policy in ("auto", "linucb")]
        logistic = accuracy(problem, privacy=PRIVACY, policy="logistic-thompson")
        shares = [f"{share:.1f}%" for share in (private, secure, logistic, *exact)]
        yield [name, *shares, f"{max(exact) - private:.1f}", target]


if __name__ == "__main__":
    settings = ["ε = 1", "ε = 1, secure", "ε = 1, logistic", "No privacy", "Pooled LinUCB"]
    print_table(["Table", *settings, "Points lost at ε = 1", "Target"], rows())
