"""From a spec to a problem for the contextual loop."""

from typing import Any

from quietarm.simulate.from_spec import scenario_of
from quietarm.simulate.play.contextual import problem_of


def problem_from(spec: Any, seed: int = 0) -> Any:
    """The problem of a spec that gives every arm's reward. The seed fixes any made-up truth."""
    scenario = scenario_of(spec).drawn(seed)
    return problem_of(scenario, scenario.sites)
