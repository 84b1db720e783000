"""Playing one run of a scenario.

A live bandit can play any. Each job also has a compiled loop, which is much quicker, but knows only
instant answers and a few settings. So a bandit's new setting needs nothing here. Every player has
`check`, which refuses a variant or gives warnings about it, and `play`, which gives a `RunLog`.
"""

from types import ModuleType

from quietarm.algorithms.fixed import FIXED
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.settings.contextual import ContextualSettings
from quietarm.simulate.play import at_random, budgeted, contextual
from quietarm.simulate.population import ArmPopulation
from quietarm.simulate.scenario import Scenario, Variant

# What an answer that never comes counts for.
_IDLE = {"default_reward", "default_cost"}


def is_compiled(scenario: Scenario) -> bool:
    """Whether a compiled loop can play a scenario."""
    settings = (ContextualSettings if scenario.contextual else BudgetedSettings).declared()
    used = {key for key, value in scenario.arguments.items() if value != settings[key].default}
    instant = scenario.timeline is None and scenario.drift is None and not scenario.different
    # A loop tells its policy how many people will come.
    foreseen = scenario.people == scenario.arguments.get("horizon")
    loop = contextual if scenario.contextual else budgeted
    return instant and foreseen and loop.can_play(scenario, used - _IDLE - {"horizon"})


def player_of(scenario: Scenario, variant: Variant) -> ModuleType:
    """The quickest player that can play a variant of a scenario."""
    if variant.policy == "random" and isinstance(scenario.population, ArmPopulation):
        return at_random
    if is_compiled(scenario) and variant.policy != FIXED:
        return contextual if scenario.contextual else budgeted
    from quietarm.simulate.play import live

    return live
