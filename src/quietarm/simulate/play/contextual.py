"""A scenario in the contextual loop."""

from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.settings.inputs import Inputs
from quietarm.simulate.contextual.problems import ContextualProblem, Tabular
from quietarm.simulate.contextual.run import run_once, setups_for
from quietarm.simulate.play.log import PEOPLE, REGRET, RunLog, Scored
from quietarm.simulate.population import RowPopulation, SpherePopulation
from quietarm.simulate.respondents import split
from quietarm.simulate.scenario import ALONE, Scenario, Variant


def can_play(scenario: Scenario, settings: set[str]) -> bool:
    """Whether the loop knows these people, and these settings of the bandit."""
    population, ends = scenario.population, tuple(scenario.arguments["reward_range"])
    if not isinstance(population, RowPopulation):
        return ends == (-1, 1) and settings <= {"dim", "reward_range"}
    alike = population.given is None and not population.in_order and population.costs is None
    known = {"features", "arms", "reward_range", "max_norm"}
    return alike and population.ends in (None, ends) and settings <= known


def problem_of(scenario: Scenario, sites: int) -> ContextualProblem:
    """A scenario that has every arm's reward, encoded as a live bandit would encode it."""
    population, given = scenario.population, scenario.arguments
    size: dict[str, Any] = {"sites": sites, "horizon": scenario.people, "traffic": scenario.traffic}
    if isinstance(population, SpherePopulation):
        return replace(population.sphere, **size)
    assert isinstance(population, RowPopulation) and population.encoded is not None
    declared = given["features"], given["reward_range"], given.get("max_norm", 1.0)
    inputs = Inputs(None, population.arms, *declared, None)
    return Tabular(
        name=scenario.name,
        **size,
        scaling=inputs.scaling,
        layout=inputs.layout,
        rows=inputs.scaled(population.encoded, "The features"),
        rewards=inputs.scaling.rewards(population.rewards),
        arms=population.arms,
        origin=population.origin,
        notes=(*scenario.notes, *scenario.warnings),
        coin=population.ends is not None,
    )


def _keywords(scenario: Scenario, variant: Variant) -> dict[str, Any]:
    chosen = {"policy": variant.policy, "privacy": variant.privacy, "alone": variant.way == ALONE}
    return chosen | {"options": scenario.options_of(variant)} | scenario.sharing(variant)


def check(scenario: Scenario, variant: Variant) -> list[str]:
    """Refuse what a live bandit would refuse."""
    setups_for(problem_of(scenario, variant.sites), **_keywords(scenario, variant))
    return []


def play(scenario: Scenario, variant: Variant, seed: int) -> RunLog:
    """One run."""
    population, arms = scenario.population, len(scenario.population.arms)
    halves = split(population, seed) if isinstance(population, RowPopulation) else None
    problem = problem_of(scenario, variant.sites)
    run = run_once(problem, seed=seed, split=halves, **_keywords(scenario, variant))
    log = RunLog(
        policy="random" if variant.policy == "random" else run.policy,
        guarantee=run.guarantee,
        pulls=run.pulls,
        arm_spent=np.zeros(arms),
        site_rewards=run.earned,
        traffic=run.traffic,
    )
    log.course[[PEOPLE, REGRET]] = np.diff(run.curve[0], prepend=0), run.curve[1]
    if isinstance(population, RowPopulation):
        turns, earned = run.scored[:, :2].T
        log.scored = [
            Scored(slice(None), run.judged, turns, earned, population.rewards[run.judged], earned)
        ]
        log.second_half = np.zeros((len(population), arms))
        log.second_half[run.judged] = run.scored[:, 2:]
    else:  # people are drawn afresh, so one row with their means can stand for them all
        people, earned = run.decisions.sum(keepdims=True), run.earned.sum(keepdims=True)
        scores = np.full((1, arms), run.chance.sum() / people[0])
        log.scored = [Scored(slice(None), np.zeros(1, int), people, earned, scores, earned)]
    return log
