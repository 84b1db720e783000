"""Tables on which one arm is right for each row: the share of right answers over a whole run."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from sklearn.datasets import load_digits

from benchmarks.common import data_file, print_table
from quietarm import Privacy
from quietarm.simulate.contextual.from_spec import problem_from
from quietarm.simulate.contextual.run import run_once
from quietarm.spec.contextual import ContextualSpec, ContextualTable, SiteData
from quietarm.spec.load import load_spec

PRIVACY = Privacy(1.0)


def accuracy(problem: Any, runs: int, **settings: Any) -> str:
    earned = [run_once(problem, seed=seed, **settings).expected_reward for seed in range(runs)]
    shares = 100 * np.array(earned) / (problem.sites * problem.horizon)
    return f"{shares.mean():.1f}%" + f" ({shares.min():.1f})" * (runs > 1)


def example(name: str) -> Any:
    data_file(name)
    path = Path(__file__).parents[1] / "examples" / f"{name}.toml"
    return problem_from(load_spec(path, ContextualSpec))


def labelled(path: Path, label: str) -> Any:
    problem = ContextualTable(kind="table", label=label, horizon=20_000)
    data = SiteData(path=str(path.resolve()))
    return problem_from(ContextualSpec(job="contextual", problem=problem, data=data))


def digits() -> Any:
    table, header = load_digits(), ",".join([*(f"p{j}" for j in range(64)), "digit"])
    with tempfile.TemporaryDirectory() as folder:
        path, cells = Path(folder) / "digits.csv", np.column_stack([table.data, table.target])
        np.savetxt(path, cells, "%d", ",", header=header, comments="")
        return labelled(path, "digit")


def rows() -> Iterator[list[str]]:
    for name, problem, joined in [
        ("adult", example("adult"), {"graph": nx.cycle_graph(6), "hops": 2}),
        ("magic", example("magic"), {}),
        ("letter", labelled(data_file("letter/letter-recognition.data"), "Letter"), {}),
        ("digits", digits(), {}),
    ]:
        yield [
            name,
            accuracy(problem, 3, privacy=PRIVACY, **joined),
            accuracy(problem, 3, privacy=PRIVACY, policy="toeplitz-thompson", **joined),
            f"{(problem.rewards > 0).mean(axis=0).max():.1%}",
            accuracy(problem, 1, privacy=None, **joined),
            accuracy(problem, 1, privacy=None, policy="linucb"),
        ]


if __name__ == "__main__":
    private = ["Default (worst)", "Linear (worst)", "The commonest class"]
    print_table(["Table", *private, "Default, no privacy", "Pooled LinUCB, no privacy"], rows())
