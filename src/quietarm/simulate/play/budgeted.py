"""A scenario in the budgeted loop."""

from typing import Any

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.releases.arms import REWARD
from quietarm.releases.ladders import along_ladders
from quietarm.settings.ladders import ladder_places
from quietarm.simulate.budgeted.run import design_for, run_once
from quietarm.simulate.play.log import CONTROL, PEOPLE, REFUSED, SPENT, RunLog
from quietarm.simulate.population import ArmPopulation
from quietarm.simulate.scenario import Scenario, Variant
from quietarm.simulate.timeline import POINTS

MOST_ROUNDS = 10**10
_KNOWN = {"constraint", "reward_range", "cost_range", "stop", "control", "ladders"}


def can_play(scenario: Scenario, settings: set[str]) -> bool:
    """Whether the loop knows these people, and these settings of the bandit."""
    return isinstance(scenario.population, ArmPopulation) and settings <= _KNOWN


def _keywords(scenario: Scenario, variant: Variant) -> dict[str, Any]:
    chosen = {"policy": variant.policy, "privacy": variant.privacy}
    stop = scenario.arguments.get("stop", "private")
    return chosen | {"stop": stop, "options": scenario.options_of(variant)}


def check(scenario: Scenario, variant: Variant) -> list[str]:
    """Refuse what a live bandit would refuse, or what would run for days. Gives its warnings."""
    problem = scenario.problem(variant.budget)
    warning = design_for(problem, **_keywords(scenario, variant)).terms.warning()
    if (rounds := problem.best_pulls().max()) > MOST_ROUNDS:
        raise InvalidInput(
            f"A budget of {problem.budget:g} lasts about {rounds:.2g} rounds, past the limit of "
            f"{MOST_ROUNDS:.0e} for one run. Lower the budget, or set a shorter horizon."
        )
    return [warning] if warning else []


def play(scenario: Scenario, variant: Variant, seed: int) -> RunLog:
    """One run."""
    problem = scenario.problem(variant.budget)
    run = run_once(problem, seed=seed, **_keywords(scenario, variant))
    log = RunLog(
        policy=variant.policy,
        guarantee=run.guarantee,
        pulls=np.diff(run.pulls_so_far, axis=0, prepend=0),
        arm_spent=run.arm_spent,
        drawn_reward=run.reward,
    )
    if ladders := ladder_places(problem.ladders or (), problem.constraint.arms):
        found = along_ladders(run.measured, ladders, problem.low, problem.high, tied=False)
        log.estimates, log.out_of_order = found[0][REWARD], found[1]
    log.course[SPENT] = run.curve[1]
    return completed(log, scenario, np.diff(run.curve[0], prepend=0))


def completed(
    log: RunLog, scenario: Scenario, served: np.ndarray, came: np.ndarray | None = None
) -> RunLog:
    """Count the people. Those who came after the money was gone got the control, or nothing."""
    if came is None:
        came = np.diff((scenario.people or 0) * np.arange(POINTS + 1) // POINTS)
    log.course[PEOPLE] = np.maximum(came, served)
    unserved, control = log.course[PEOPLE] - served, scenario.population.control
    if control is None:
        log.course[REFUSED] = unserved
        return log
    log.pulls += np.outer(unserved, control)
    log.drawn_reward += unserved.sum() * control @ scenario.moments()[0]
    # Pulls do not say who got a whole set of the control's arms, and no other.
    single = scenario.population.constraint.max_size == 1
    log.course[CONTROL] = log.pulls @ control if single else np.nan
    return log
