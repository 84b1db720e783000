"""Planning a federation. It can grow by the people at each site, or by more sites like its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.privacy.settings import Privacy
from quietarm.simulate.contextual.from_spec import problem_from, setting_from
from quietarm.simulate.contextual.problems import Problem
from quietarm.simulate.contextual.run import run_once
from quietarm.simulate.journal import Record
from quietarm.simulate.planning import CannotStart, Outcome, Plan, Size, make_plan
from quietarm.simulate.runner import Runner
from quietarm.spec.contextual import ContextualSpec

_MOST_SITES = 1000


def plan_contextual(spec: ContextualSpec, runner: Runner) -> Plan:
    """The ε, the people and the sites that the spec's federation needs."""
    if spec.policy[0] in ("linucb", "random"):
        raise InvalidInput(
            f'policy {shown(spec.policy[0])} has no ε to plan for. Put "auto" first.'
        )
    problem, federation = problem_from(spec), spec.federation

    def trial(policy: str, privacy: Privacy | None, size: Size) -> Outcome:
        sites, horizon = round(problem.sites * size.sites), round(problem.horizon * size.people)
        try:
            sized = replace(problem, sites=sites, horizon=max(horizon, 1))
        except InvalidInput as error:
            raise CannotStart(str(error)) from None
        keywords = setting_from(spec, sized) | {"policy": policy, "privacy": privacy}
        keywords["options"] = spec.options.get(policy)
        if privacy is None:
            keywords["aggregation"] = "plain"
        runs = runner.map(_play, (sized, keywords), spec.all_seeds())
        rewards = np.array([run["reward"] for run in runs])
        return Outcome(rewards, sized.sites * sized.horizon, runs[0]["guarantee"])

    notes = [f"The spec has {problem.sites:,} sites, with {problem.horizon:,} people each."]
    notes += getattr(problem, "notes", ())
    fewest = federation.colluders + 1 if federation.aggregation == "secure" else 1
    counts: range | None = range(min(fewest, problem.sites), max(_MOST_SITES, problem.sites) + 1)
    if federation.graph_file is not None:
        counts = None
        notes.append("graph_file fixes the sites, so their number is not varied.")
    return make_plan(spec, trial, sites=counts, sites_now=problem.sites, notes=notes, warnings=[])


def _play(shared: tuple[Problem, dict[str, Any]], seed: int) -> Record:
    run = run_once(shared[0], seed=seed, **shared[1])
    return {"reward": run.expected_reward, "guarantee": run.guarantee}
