"""One run of a real bandit, in small batches, on a simulated clock and with seeded noise."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quietarm._random import new_stream
from quietarm.errors import QuietarmWarning
from quietarm.live.budgeted.bandit import BudgetedBandit
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.federation import Federation
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.budgeted.run import NOISE_STREAM, POLICY_STREAM
from quietarm.simulate.campaign.judge import Judge
from quietarm.simulate.campaign.respondents import Respondents
from quietarm.simulate.campaign.scenario import Scenario, Variant
from quietarm.simulate.campaign.study import Driver
from quietarm.simulate.campaign.timeline import DAY, POINTS
from quietarm.simulate.contextual.problems import apportioned
from quietarm.simulate.journal import Record
from quietarm.study.site import SimulatedSite

_MOST_STEPS = 20_000  # that the money may ask for
_STEPS_A_DAY = 4


def _budgeted(scenario: Scenario, arguments: Any, seed: int, alone: bool) -> list[Any]:
    bandit = BudgetedBandit(**arguments)
    bandit._engine.stream = new_stream(seed, POLICY_STREAM)
    return [bandit]


def _contextual(scenario: Scenario, arguments: Any, seed: int, alone: bool) -> list[Any]:
    horizon = arguments.pop("horizon", None)
    horizons = horizon and apportioned(scenario.traffic, scenario.sites, horizon).tolist()
    if scenario.sites > 1 and not alone:
        sharing = scenario.federation | {"horizon": horizons, "seed": seed}
        if arguments["privacy"] is None:
            sharing["aggregation"] = "plain"
        return list(Federation(scenario.sites, **arguments | sharing).sites)
    return [
        ContextualBandit(**arguments | {"horizon": own or None, "seed": seed * scenario.sites + at})
        for at, own in enumerate(horizons or [0] * scenario.sites)
    ]


def _bandits(
    scenario: Scenario, variant: Variant, seed: int, clock: Callable[[], float]
) -> Sequence[Any]:
    """A bandit for each site."""
    arguments = scenario.arguments | {
        "policy": variant.policy,
        "options": scenario.options.get(variant.policy),
        "privacy": variant.privacy,
        "allow_leaks": True,
        "max_open": scenario.sites * scenario.people + 1,
        "clock": clock,
        "_noise": SeededNoise(new_stream(seed, NOISE_STREAM)),
    }
    if variant.budget is not None:
        arguments["budget"] = variant.budget
    make = _contextual if scenario.records.features else _budgeted
    return make(scenario, arguments, seed, variant.alone)


def check(scenario: Scenario, variant: Variant) -> list[str]:
    """Refuse what the bandit refuses. Gives its warnings."""
    with warnings.catch_warnings(record=True, action="always", category=QuietarmWarning) as found:
        bandit, *_ = _bandits(scenario, variant, 0, lambda: scenario.start)
    leaks = [f"{bandit.policy} does not deliver its ε. {leak}" for leak in bandit.guarantee.leaks]
    return [
        *dict.fromkeys(str(w.message) for w in found or () if w.category is QuietarmWarning),
        *leaks,
    ]


def play(scenario: Scenario, task: tuple[Variant, int]) -> Record:
    """One run. Its `course` has rows of people, spend, money held, control, refused and choked."""
    (variant, seed), timeline, day = task, scenario.timeline, 0.0
    bandits = _bandits(scenario, variant, seed, lambda: scenario.start + day * DAY)
    respondents, judge = Respondents(scenario.records, seed), Judge(scenario, variant.budget, seed)
    sites = [
        SimulatedSite(bandit, scenario, respondents, people, np.random.default_rng([seed, 7, site]))
        for site, (bandit, people) in enumerate(zip(bandits, scenario.horizons(), strict=True))
    ]
    course, pulls = np.zeros((6, POINTS)), np.zeros((POINTS, len(scenario.records.arms)))
    progress, total = 0.0, scenario.sites * scenario.people
    for point in range(POINTS):
        for place, site in enumerate(sites):
            site.begin(
                point, stratum := respondents.stratum(point / POINTS, place), judge.sample(stratum)
            )
        while progress < (point + 1) / POINTS:
            # The bandit learns only between batches, and a whole batch holds money at once.
            step = min(max(progress / 8, 16 / total), *(site.share_affordable() for site in sites))
            step = max(step, 1 / min(total, _MOST_STEPS))
            if timeline is not None:
                day = timeline.day_at(progress)
                step = min(
                    step, max(timeline.progress_at(day + 1 / _STEPS_A_DAY) - progress, 1 / total)
                )
            progress = min(progress + step, (point + 1) / POINTS)
            # An answer is sent at the last step before it falls due, so none misses its deadline.
            until = day if timeline is None else timeline.day_at(progress)
            for site in sites:
                site.serve(progress, day)
                site.answer(until)
        for site in sites:
            pulls[point] += site.pulls
            course[:, point] += site.finish(judge)
    for site in sites:
        site.answer(math.inf)
    return judge.record() | {
        "policy": bandits[0].policy,
        "guarantee": bandits[0].guarantee,
        "pulls": pulls.sum(axis=0),
        "pulls_by_point": pulls,
        "course": course,
        "arm_spent": (arm_spent := np.sum([site.arm_spent for site in sites], axis=0)),
        "spent": arm_spent.sum(),
        "late": sum(site.late for site in sites),
        **dict(zip(("given_control", "refused", "choked"), course[3:].sum(axis=1), strict=True)),
    }


DRIVER = Driver(check, play)
