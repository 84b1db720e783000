"""Paired runs of several policies, guarantees and budgets on one problem."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quietarm._checks import positive, whole
from quietarm.algorithms.budgeted.registry import POLICIES, policy_named
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.simulate.baselines import Gains, gains_of
from quietarm.simulate.budgeted.gains import paced, scores, with_control
from quietarm.simulate.budgeted.problems import Problem
from quietarm.simulate.budgeted.run import Run, design_for, run_once
from quietarm.simulate.intervals import mean_of, ratio_of
from quietarm.simulate.journal import Record
from quietarm.simulate.runner import Runner

MOST_ROUNDS = 10**10


class Setting(NamedTuple):
    """One cell of a comparison."""

    policy: str
    privacy: Privacy | None
    budget: float

    @property
    def epsilon(self) -> float | None:
        """The ε asked for, if any."""
        return self.privacy.epsilon if self.privacy else None

    def without_privacy(self) -> "Setting":
        """The same policy and budget with no noise."""
        return self._replace(privacy=None)

    def at_random(self) -> "Setting":
        """The same budget spent on random sets."""
        return self._replace(policy="random", privacy=None)


class Rules(NamedTuple):
    """What all settings share: the stop, and each policy's options by its name."""

    stop: str
    options: Mapping[str, Mapping[str, Any]]

    def keywords(self, setting: Setting) -> dict[str, Any]:
        """The keywords of `run_once` for a setting."""
        chosen = {"policy": setting.policy, "privacy": setting.privacy, "stop": self.stop}
        return chosen | {"options": self.options.get(setting.policy)}


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each setting's runs, in the order of `seeds`. None of it is private.

    `main` is the first setting asked for. `refused` gives the reason for each one that could not
    start, such as an ε whose stop would strand the whole budget.
    """

    problem: Problem
    main: Setting
    seeds: list[int]
    results: dict[Setting, list[Run]]
    refused: dict[Setting, str]
    optimum: dict[float, float]

    def rewards(self, setting: Setting) -> np.ndarray:
        """Each run's reward, counted by the true means of the arms that it played."""
        return np.array([run.expected_reward for run in self.results[setting]])

    def gains(self) -> Gains:
        """The main setting beside what a user could do instead."""
        mine, random = self.results[self.main], self.results[self.main.at_random()]
        return gains_of(scores(self.problem, mine, random, self.seeds))

    def regret_curves(self, setting: Setting) -> np.ndarray:
        """Each run's regret at each hundredth of the campaign, from 0 to its end.

        It is the optimum, less what has been earned and the best that could still be. So spending
        early, at a poor price, counts against a policy at once.
        """
        curves = np.pad([run.curve for run in self.results[setting]], ((0, 0), (0, 0), (1, 0)))
        left = np.linspace(1, 0, curves.shape[2])
        money = (setting.budget - curves[:, 1]) * (left > 0)
        ahead = self.problem.still_to_earn(money, left * (self.problem.horizon or 0))
        return self.optimum[setting.budget] - curves[:, 2] - ahead

    def reference(self, setting: Setting) -> Setting:
        """What "no privacy" means at a setting's budget: the main policy with no noise."""
        return setting._replace(policy=self.main.policy, privacy=None)

    def runs(self) -> pl.DataFrame:
        """A row for each run."""
        return _frame(
            _columns(setting)
            | {
                "seed": seed,
                "rounds": run.rounds,
                "reward": run.expected_reward,
                "drawn_reward": run.reward,
                "regret": self.optimum[setting.budget] - run.expected_reward,
                "spent": run.spent,
                "private": run.guarantee.private,
            }
            for setting, runs in self.results.items()
            for seed, run in zip(self.seeds, runs, strict=True)
        )

    def summary(self) -> pl.DataFrame:
        """A row for each setting: `kept` is against no privacy, `lost` against the optimum."""
        return _frame(map(self._summarised, self.results))

    def _summarised(self, setting: Setting) -> Record:
        runs, rewards = self.results[setting], self.rewards(setting)
        reward, kept = mean_of(rewards), ratio_of(rewards, self.rewards(self.reference(setting)))
        best = self.optimum[setting.budget]
        lost = 1 - rewards / (best if best > 0 else np.nan)
        return _columns(setting) | {
            **dict(zip(("reward", "reward_low", "reward_high"), reward, strict=True)),
            **dict(zip(("kept", "kept_low", "kept_high"), kept, strict=True)),
            "lost": lost.mean(),
            "worst_lost": lost.max(),
            "unspent": 1 - np.mean([run.spent for run in runs]) / setting.budget,
            "rounds": np.mean([run.rounds for run in runs]),
            "private": runs[0].guarantee.private,
        }


def _columns(setting: Setting) -> Record:
    return {"policy": setting.policy, "epsilon": setting.epsilon, "budget": setting.budget}


def _frame(rows: Iterable[Record]) -> pl.DataFrame:
    frame = pl.DataFrame(list(rows), schema_overrides={"epsilon": pl.Float64})
    return frame.fill_nan(None)


def compare(
    problem: Problem,
    *,
    privacy: Privacy | Sequence[Privacy] | None,
    policy: str | Sequence[str] = "auto",
    budgets: Sequence[float] | None = None,
    seeds: int | Sequence[int] = 20,
    stop: str = "private",
    options: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> Comparison:
    """Run every combination, beside the first policy without privacy and choosing at random.

    `seeds` is a count or a list. A policy that has no private form runs once, without privacy.
    `options` are the first policy's.

    >>> from quietarm import Privacy, Uniform
    >>> from quietarm.simulate.budgeted.problems import chapter_problem
    >>> problem = chapter_problem(Uniform(range(10), size=2), seed=1, budget=5_000)
    >>> table = compare(problem, privacy=Privacy(1.0), seeds=3).summary()
    >>> table.select("policy", "epsilon").rows()
    [('planned-index', 1.0), ('planned-index', None), ('random', None)]
    """
    settings = grid(policy, privacy, problem.budget if budgets is None else budgets)
    rules = Rules(stop, {settings[0].policy: options or {}})
    return compare_settings(problem, settings, seeds=seeds, rules=rules, runner=runner)


def noiseless() -> set[str]:
    """The policies that have no private form."""
    return {name for name, policy in POLICIES.items() if policy.releases == "exact"} | {"random"}


def grid(policies: Any, privacies: Any, budgets: Any) -> list[Setting]:
    """Every combination, once. Each argument is one value or several."""
    chosen = [policy_named(name) for name in _several(policies, "policy")]
    privacies = [checked_privacy(each) for each in _several(privacies, "privacy")]
    exact = noiseless()
    settings = [
        Setting(each.name, None if each.name in exact else privacy, positive(budget, "budget"))
        for budget in _several(budgets, "budgets")
        for each in chosen
        for privacy in privacies
    ]
    return list(dict.fromkeys(settings))


def compare_settings(
    problem: Problem,
    settings: Sequence[Setting],
    *,
    seeds: int | Sequence[int],
    rules: Rules,
    runner: Runner | None,
) -> Comparison:
    """Run just these settings and their references. The first must be able to start."""
    if np.ndim(seeds) == 0:
        seeds = range(whole(seeds, "seeds"))
    seeds = list(dict.fromkeys(whole(seed, "A seed", least=0) for seed in _several(seeds, "seeds")))
    main, refused = settings[0], {}
    references = [
        reference
        for setting in settings
        for reference in (
            main._replace(budget=setting.budget).without_privacy(),
            setting.at_random(),
        )
    ]
    ready = []
    for setting in dict.fromkeys([*settings, *references]):
        try:
            check_setting(problem, setting, rules)
            ready.append(setting)
        except InvalidInput as error:
            if setting == main or setting in references:
                raise
            refused[setting] = str(error)
    runs = run_settings(problem, ready, seeds=seeds, rules=rules, runner=runner or Runner())
    optimum = {
        budget: replace(problem, budget=budget).optimum() for budget in {s.budget for s in ready}
    }
    return Comparison(replace(problem, budget=main.budget), main, seeds, runs, refused, optimum)


def check_setting(problem: Problem, setting: Setting, rules: Rules) -> None:
    """Refuse a setting that a live bandit would refuse, or that would run for days."""
    sized = replace(problem, budget=setting.budget)
    design_for(sized, **rules.keywords(setting))
    if (rounds := sized.best_pulls().max()) > MOST_ROUNDS:
        raise InvalidInput(
            f"A budget of {setting.budget:g} lasts about {rounds:.2g} rounds, past the limit of "
            f"{MOST_ROUNDS:.0e} for one run. Lower the budget, or set a shorter horizon."
        )


def run_settings(
    problem: Problem,
    settings: Sequence[Setting],
    *,
    seeds: Sequence[int],
    rules: Rules,
    runner: Runner,
) -> dict[Setting, list[Run]]:
    """Each setting's runs."""
    tasks = [(s.budget, rules.keywords(s), seed) for s in settings for seed in seeds]
    # The budget is part of each task, so that adding or reordering budgets loses no finished run.
    records = iter(runner.map(_play, replace(problem, budget=1.0), tasks))
    return {setting: [Run(**next(records)) for _ in seeds] for setting in settings}


def _play(problem: Problem, task: tuple[float, dict[str, Any], int]) -> Record:
    budget, keywords, seed = task
    sized = replace(problem, budget=budget)
    run = run_once(sized, seed=seed, **keywords)
    return dict(
        vars(with_control(paced(run, sized) if keywords["policy"] == "random" else run, sized))
    )


def _several(value: Any, place: str) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise InvalidInput(f"{place} is empty. Give at least one value.")
    return values
