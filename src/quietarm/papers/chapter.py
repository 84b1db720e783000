"""Figures 13.3 to 13.5 of Liu and Li: regret against the budget."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.constraints import Constraint, Graphic, Partition, Transversal, Uniform
from quietarm.papers.effort import Effort
from quietarm.privacy.settings import Privacy
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.budgeted.run import run_once
from quietarm.simulate.runner import Runner

EPSILONS = (1.0, 0.1)
TUNED = "OPBM, tuned"
# Factors on θ. They bracket the best ones on the seeds from 1000, which no reproduction uses.
SCALES, SINGLE_SCALES = (0.1, 0.03, 0.01), (0.1,)


class Panel(NamedTuple):
    """One plot of the chapter."""

    figure: str
    letter: str
    kind: str
    arms: int
    size: int

    @property
    def name(self) -> str:
        """Such as 13.3a."""
        return self.figure + self.letter

    @property
    def setting(self) -> str:
        """The constraint in words."""
        if self.kind == "uniform":
            return f"{self.size} of {self.arms} arms"
        return f"{self.kind} matroid, {self.arms} arms, rank {self.size}"


PANELS = (
    Panel("13.3", "a", "uniform", 10, 5),
    Panel("13.3", "b", "uniform", 20, 10),
    Panel("13.3", "c", "uniform", 50, 20),
    Panel("13.4", "a", "uniform", 10, 1),
    Panel("13.4", "b", "uniform", 20, 1),
    Panel("13.4", "c", "uniform", 50, 1),
    Panel("13.5", "a", "partition", 50, 20),
    Panel("13.5", "b", "graphic", 50, 20),
    Panel("13.5", "c", "transversal", 50, 20),
)


@dataclass(frozen=True, eq=False)
class PolicyRuns:
    """One policy's runs in one cell."""

    private: bool  # whether its guarantee holds
    curves: np.ndarray  # (runs, points): regret at equal steps of the budget
    lost: np.ndarray  # (runs,): regret as a share of Bρ*

    @property
    def regret(self) -> np.ndarray:
        """Each run's final regret."""
        return self.curves[:, -1]


@dataclass(frozen=True, eq=False)
class Cell:
    """One panel at one ε. The tuned OPBM is the `scale` that did best on these same runs."""

    panel: Panel
    epsilon: float
    budget: float
    entries: dict[str, PolicyRuns]
    scale: float

    @property
    def name(self) -> str:
        """Such as 13.3a, ε = 1."""
        return f"{self.panel.name}, ε = {self.epsilon:g}"

    def rival(self) -> str:
        """The private policy, other than the default, with the lowest mean regret."""
        rivals = [label for label, e in self.entries.items() if e.private and label != "Default"]
        return min(rivals, key=lambda label: self.entries[label].regret.mean())


def random_matroid(kind: str, arms: int, rank: int, seed: int) -> Constraint:
    """A matroid of exactly this rank. The chapter does not say how it draws its own."""
    rng = np.random.default_rng([seed, 13])
    if kind == "uniform":
        return Uniform(range(arms), rank)
    # The first `rank` arms are made a basis, and the others fall at random.
    if kind == "partition":
        group = np.append(np.arange(rank) // 2, rng.integers((rank + 1) // 2, size=arms - rank))
        groups = {name: np.flatnonzero(group == name) for name in np.unique(group)}
        return Partition(groups, dict(enumerate(np.bincount(group[:rank]))))
    if kind == "graphic":
        tree = [(node + 1, rng.integers(node + 1)) for node in range(rank)]
        more = [tuple(rng.choice(rank + 1, 2, replace=False)) for _ in range(arms - rank)]
        return Graphic(dict(enumerate(tree + more)))
    slots = rng.integers(rank, size=(arms, 2))
    slots[:rank, 0] = np.arange(rank)
    return Transversal(dict(enumerate(slots)))


def _entrants(panel: Panel) -> list[tuple[str, float | None]]:
    """Each policy, and the factor on θ if it is a tuned OPBM."""
    single = panel.size == 1
    policies = ["auto", "opbm", "mrcb", "dp-imed", *["dp-ucb-int"] * single, "random"]
    scales = SINGLE_SCALES if single else SCALES
    return [*((policy, None) for policy in policies), *(("opbm", scale) for scale in scales)]


def play(_: None, task: tuple[int, float, float, int]) -> dict[str, Any]:
    """Run every policy once on one draw of a panel's problem, in the chapter's terms of privacy."""
    place, epsilon, budget, seed = task
    panel = PANELS[place]
    constraint = random_matroid(panel.kind, panel.arms, panel.size, seed)
    problem = chapter_problem(constraint, seed=seed, budget=budget)
    optimum, curves, private = problem.optimum(), [], []
    for policy, scale in _entrants(panel):
        run = run_once(
            problem,
            policy=policy,
            options={"scale": scale} if scale else None,
            privacy=Privacy(epsilon, unit="value"),
            stop="exact",
            seed=seed,
        )
        # No policy here reads its budget, so a run's start is also a run with a smaller one.
        # Mean costs stand in for drawn ones, whose luck would swamp a small regret. Money left
        # at the end counts as lost.
        spent = run.pulls_so_far @ problem.means[1]
        spent[-1] += budget - run.spent
        curves.append(optimum * spent / budget - run.curve[2])
        private.append(run.guarantee.private)
    return {"optimum": optimum, "curves": np.array(curves), "private": private}


def run_chapter(effort: Effort, runner: Runner) -> list[Cell]:
    """Every cell of the three figures. Each run draws a new problem, which all policies share."""
    limits = [
        (effort.single_budget, effort.single_runs)
        if panel.size == 1
        else (effort.budget, effort.runs)
        for panel in PANELS
    ]
    cells = [(place, epsilon, *limit) for place, limit in enumerate(limits) for epsilon in EPSILONS]
    tasks = [(*cell, seed) for *cell, runs in cells for seed in range(runs)]
    records = iter(runner.map(play, None, tasks))
    return [
        _cell(PANELS[place], epsilon, budget, [next(records) for _ in range(runs)])
        for place, epsilon, budget, runs in cells
    ]


def _cell(panel: Panel, epsilon: float, budget: float, records: list[dict[str, Any]]) -> Cell:
    optima = np.array([record["optimum"] for record in records])
    entries, tuned = {}, {}
    for place, (policy, scale) in enumerate(_entrants(panel)):
        curves = np.array([record["curves"][place] for record in records])
        entry = PolicyRuns(records[0]["private"][place], curves, curves[:, -1] / optima)
        if scale:
            tuned[scale] = entry
        else:
            entries[policy_named(policy).label] = entry
    best = min(tuned, key=lambda scale: tuned[scale].regret.mean())
    return Cell(panel, epsilon, budget, entries | {TUNED: tuned[best]}, best)
