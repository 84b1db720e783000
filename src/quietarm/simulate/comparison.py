"""Paired runs of some variants of one scenario, and the figures that follow from them."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.privacy.guarantee import Guarantee
from quietarm.simulate.baselines import Gains, gains_of
from quietarm.simulate.intervals import mean_of, ratio_of
from quietarm.simulate.journal import Record
from quietarm.simulate.judge import judged
from quietarm.simulate.play import player_of
from quietarm.simulate.play.log import REGRET, SPENT
from quietarm.simulate.population import ArmPopulation, RowPopulation
from quietarm.simulate.runner import Runner
from quietarm.simulate.scenario import ALONE, GRAPH, PLAIN, Scenario, Variant
from quietarm.simulate.timeline import POINTS

_TRAFFIC = ("syncs", "messages", "bytes")


def compared(
    scenario: Scenario,
    needed: Sequence[Variant],
    others: Sequence[Variant],
    seeds: list[int],
    runner: Runner,
) -> "Comparison":
    """Run each variant with every seed. One of the `others` that cannot start is left out."""
    doubts, refused = {}, {}
    for variant in dict.fromkeys([needed[0], *others, *needed]):
        try:
            doubts[variant] = player_of(scenario, variant).check(scenario, variant)
        except InvalidInput as error:
            if variant in needed:
                raise
            refused[variant] = str(error)
    # The report gives the bandit's warnings once, where every run would repeat them.
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        runs = iter(runner.map(_run, scenario, [(v, seed) for v in doubts for seed in seeds]))
    results = {variant: [next(runs) for _ in seeds] for variant in doubts}
    return Comparison(scenario, needed[0], seeds, results, refused, doubts[needed[0]])


def _run(shared: Scenario, task: tuple[Variant, int]) -> Record:
    (variant, seed), population, groups = task, shared.population, []
    scenario = shared.drawn(seed)
    log = player_of(scenario, variant).play(scenario, variant, seed)
    if isinstance(population, RowPopulation) and log.second_half is not None:
        groups = [
            np.array([np.bincount(codes, arm, len(names)) for arm in log.second_half.T]).T
            for names, codes in population.groups.values()
        ]
    return judged(scenario, variant, seed, log) | {"groups": groups}


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each variant's runs, in the order of `seeds`. None of it is private.

    `main` is the first variant asked for, and `warnings` are its bandit's. `refused` gives the
    reason for each variant that could not start, such as an ε too small for its budget.
    """

    scenario: Scenario
    main: Variant
    seeds: list[int]
    results: dict[Variant, list[Record]]
    refused: dict[Variant, str]
    warnings: list[str]

    def each(self, key: str, variant: Variant | None = None) -> np.ndarray:
        """One figure of each of a variant's runs, by default the main one's."""
        return np.array([run[key] for run in self.results[variant or self.main]])

    def baseline(self, name: str) -> np.ndarray:
        """What a baseline scores in each of the main variant's runs."""
        return np.array([run["baselines"][name] for run in self.results[self.main]])

    def gains(self, variant: Variant | None = None) -> Gains:
        """A variant beside what a user could do instead."""
        return gains_of(self.results[variant or self.main])

    def doubts(self, baseline: str) -> tuple[float, float]:
        """The variances of the main gain in all over a baseline: the table's, and the runs'."""
        table = np.mean([run["variances"].get(baseline, 0.0) for run in self.results[self.main]])
        gains = self.each("score") - self.baseline(baseline)
        return float(table), float(np.var(gains, ddof=1) / len(gains))

    def advantages(self, variant: Variant, other: Variant, key: str = "score") -> np.ndarray:
        """By how much one variant does better than another in each run."""
        return self.scenario.score_sign * (self.each(key, variant) - self.each(key, other))

    def guarantee(self, variant: Variant | None = None) -> Guarantee:
        """What a variant's bandit promises."""
        return self.results[variant or self.main][0]["guarantee"]

    def reference(self, variant: Variant) -> Variant:
        """What "no privacy" means for a variant: the main policy with no noise."""
        return variant.without_privacy()._replace(policy=self.main.policy, cold=False)

    @cached_property
    def knows_best(self) -> bool:
        """Whether the scenario says what the best choices would earn, and so what regret is."""
        population = self.scenario.population
        if self.scenario.sign < 0 or self.scenario.value:
            return False
        if isinstance(population, ArmPopulation):
            return self.scenario.drift is None
        trial = isinstance(population, RowPopulation) and population.given is not None
        return not trial and self.main.budget is None and population.constraint.max_size == 1

    def optimum(self, variant: Variant) -> np.ndarray:
        """What a player who knows every mean earns in each run, or NaN if that is not known."""
        if not self.knows_best:
            return np.full(len(self.seeds), math.nan)
        if self.scenario.contextual:
            return self.each("reward", variant) + self.each("course", variant)[:, REGRET, -1]
        return np.full(len(self.seeds), self.scenario.problem(variant.budget).optimum())

    def regret_curves(self, variant: Variant) -> np.ndarray:
        """Each run's regret at each hundredth of the campaign, from 0 to its end.

        Under a budget it is the optimum, less what has been earned and the best that could still
        be. So spending early, at a poor price, counts against a policy at once.
        """
        course = np.pad(self.each("course", variant), ((0, 0), (0, 0), (1, 0)))
        if self.scenario.contextual:
            return course[:, REGRET]
        problem, left = self.scenario.problem(variant.budget), np.linspace(1, 0, POINTS + 1)
        money = (problem.budget - course[:, SPENT]) * (left > 0)
        ahead = problem.still_to_earn(money, left * (problem.horizon or 0))
        return problem.optimum() - np.pad(self.each("earned", variant), ((0, 0), (1, 0))) - ahead

    def named(self, variant: Variant) -> dict[str, Any]:
        """The columns that say which variant a row is about."""
        return {
            "policy": self.results[variant][0]["policy"],
            "epsilon": variant.epsilon,
            "budget": variant.budget,
            "way": PLAIN if variant.way == GRAPH else variant.way,
            "sites": variant.sites,
            "on_graph": variant.way == GRAPH,
            "federated": variant.way != ALONE,
            "warm": self.scenario.starts_warm and not variant.cold,
        }

    def runs(self) -> pl.DataFrame:
        """A row for each run."""
        return _frame(
            [
                self.named(variant)
                | {"seed": seed, "rounds": round(run["rounds"]), "regret": best - run["reward"]}
                | {key: run[key] for key in ("reward", "drawn_reward", "spent", *_TRAFFIC)}
                | {"private": run["guarantee"].private}
                for variant, runs in self.results.items()
                for seed, run, best in zip(self.seeds, runs, self.optimum(variant), strict=True)
            ]
        )

    def summary(self) -> pl.DataFrame:
        """A row for each variant: `kept` is against no privacy, `lost` against the optimum."""
        return _frame([self.named(variant) | self._figures(variant) for variant in self.results])

    def _figures(self, variant: Variant) -> dict[str, Any]:
        gains, best = self.gains(variant), self.optimum(variant)
        rewards, spent = self.each("reward", variant), self.each("spent", variant)
        reference, lost = self.reference(variant), 1 - rewards / np.where(best > 0, best, np.nan)
        has_share = reference in self.results and gains.sign > 0
        plain = self.each("score", reference) if has_share else np.zeros(1)
        estimates = {
            "reward": mean_of(rewards, self.each("reward_variance", variant).mean()),
            "kept": ratio_of(self.each("score", variant), plain),
            "regret": mean_of(best - rewards),
        }
        shares = ("given_control", "refused", "choked", "late")
        return {
            **{
                name + end: value
                for name, estimate in estimates.items()
                for end, value in zip(("", "_low", "_high"), estimate, strict=True)
            },
            "lost": lost.mean(),
            "worst_lost": lost.max(),
            "private": self.guarantee(variant).private,
            "worthwhile": gains.worthwhile,
            "people": round(gains.people),
            "reward_per_person": gains.reward,
            "mean_reward": gains.reward,
            **gains.money(),
            "spent": spent.mean(),
            "most_spent": spent.max(),
            "unspent": 1 - spent.mean() / variant.money if variant.budget else math.nan,
            **{name: self.each(name, variant).mean() / gains.people for name in shares},
            **{name: self.each(name, variant).mean() for name in ("rounds", *_TRAFFIC)},
        }


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    optional = dict.fromkeys(rows[0].keys() & {"epsilon", "budget", "drawn_reward"}, pl.Float64)
    return pl.DataFrame(rows, schema_overrides=optional, infer_schema_length=None).fill_nan(None)
