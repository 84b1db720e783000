"""Random choice among arms whose means are known, with its money spread as the baseline's is."""

import numpy as np

from quietarm.simulate.baselines import Alternatives
from quietarm.simulate.budgeted.run import design_for
from quietarm.simulate.play.budgeted import completed
from quietarm.simulate.play.log import SPENT, RunLog
from quietarm.simulate.scenario import Scenario, Variant
from quietarm.simulate.timeline import POINTS


def check(scenario: Scenario, variant: Variant) -> list[str]:
    """A baseline is free of the bandit's settings, so nothing is refused."""
    return []


def play(scenario: Scenario, variant: Variant, seed: int) -> RunLog:
    """The expected run, which is the same for every seed."""
    population, problem = scenario.population, scenario.problem(variant.budget)
    means, shares = scenario.moments()[:2], population.random_shares
    others = Alternatives(
        population.constraint, scenario.people, problem.budget, population.control
    )
    pulls = others.at_random(scenario.worth(means), shares)
    rounds = pulls.sum() / shares.sum()
    if scenario.people and not np.allclose(pulls, rounds * shares):  # cheap sets fill the gaps
        rounds = scenario.people
    served = np.diff(np.minimum(np.linspace(0, scenario.people or rounds, POINTS + 1), rounds))
    log = RunLog(
        policy="random",
        guarantee=design_for(problem, policy="random", privacy=None, stop="exact").guarantee(),
        pulls=np.outer(served / rounds, pulls),
        arm_spent=pulls * means[1],
        drawn_reward=pulls @ means[0],
    )
    log.course[SPENT] = (log.pulls @ means[1]).cumsum()
    return completed(log, scenario, served, np.full(POINTS, (scenario.people or rounds) / POINTS))
