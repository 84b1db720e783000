"""Which simulator runs a spec.

Each job has a compiled loop, which is fast but knows only instant answers and a few settings. Any
other spec runs a real bandit on a simulated clock, so a bandit's new setting needs nothing here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from quietarm.live.contextual.model import Model
from quietarm.report.budgeted import budgeted_report
from quietarm.report.campaign import campaign_report
from quietarm.report.contextual import contextual_report
from quietarm.report.page import Report
from quietarm.simulate.budgeted import from_spec as budgeted_spec
from quietarm.simulate.budgeted import study as budgeted
from quietarm.simulate.campaign import from_spec as records
from quietarm.simulate.campaign import study as campaign
from quietarm.simulate.contextual import from_spec as contextual_spec
from quietarm.simulate.contextual import study as contextual
from quietarm.simulate.planning import StudyPlan
from quietarm.simulate.runner import Runner
from quietarm.spec.campaign import CampaignSpec
from quietarm.study.driver import DRIVER

# Settings that change nothing while every answer comes at once.
_IDLE = {"store", "log", "max_open", "allow_leaks", "seed", "deadline", "default_reward"}
_IN_BOTH_LOOPS = {*_IDLE, "privacy", "policy", "options", "horizon", "reward_range"}


class Simulator(NamedTuple):
    """`notes` reads a spec's data, and says how it was read."""

    notes: Callable[[Any], list[str]]
    simulate: Callable[[Any, Runner], Report]
    plan: Callable[[Any, Runner], StudyPlan]


class Job(NamedTuple):
    """A compiled loop, the settings that it knows, and the records for when it will not do."""

    loop: Simulator
    known: set[str]
    records: Callable[[Any], records.Found]


JOBS = {
    "budgeted": Job(
        Simulator(
            lambda spec: budgeted_spec.problem_from(spec).notes,
            lambda spec, runner: budgeted_report(budgeted.run_study(spec, runner)),
            budgeted.plan_study,
        ),
        {*_IN_BOTH_LOOPS, "constraint", "budget", "cost_range", "stop", "default_cost", "control"},
        records.budgeted_records,
    ),
    "contextual": Job(
        Simulator(
            lambda spec: list(contextual_spec.problem_from(spec).notes),
            lambda spec, runner: contextual_report(contextual.run_study(spec, runner)),
            contextual.plan_study,
        ),
        {*_IN_BOTH_LOOPS, "dim", "features", "arms", "max_norm"},
        partial(records.contextual_records, read_model=Model.from_json),
    ),
}


def simulator_for(spec: CampaignSpec) -> Simulator:
    """The job's compiled loop if it can play the whole spec, and otherwise a real bandit."""
    job, given = JOBS[spec.job], spec.declared().keys()
    plain = not spec.calendar and (spec.problem.kind != "table" or spec.problem.is_plain())
    # With no horizon, a loop would give a free control for ever.
    if plain and given <= job.known and ("control" not in given or "horizon" in given):
        return job.loop
    return _with_a_bandit(job.records)


def _with_a_bandit(read: Callable[[Any], records.Found]) -> Simulator:
    """The simulator that runs a real bandit on the records that `read` gives."""

    def notes(spec: CampaignSpec) -> list[str]:
        found = read(spec)
        DRIVER.check(records.scenario_of(spec, found), campaign.variants_of(spec)[0])
        return found.notes

    return Simulator(
        notes,
        lambda spec, runner: campaign_report(campaign.run_study(spec, read(spec), DRIVER, runner)),
        lambda spec, runner: campaign.plan_study(spec, read(spec), DRIVER, runner),
    )
