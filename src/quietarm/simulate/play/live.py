"""A scenario played by live bandits, in small batches, on a simulated clock with seeded noise."""

import math
import warnings
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from quietarm._random import new_stream
from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.federation.traffic import Traffic
from quietarm.live.budgeted.bandit import BudgetedBandit
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.federation import Federation
from quietarm.privacy.seeded import SeededNoise
from quietarm.simulate.budgeted.run import NOISE_STREAM
from quietarm.simulate.metrics import final_metrics
from quietarm.simulate.play.log import REGRET, RunLog
from quietarm.simulate.play.site import SimulatedSite
from quietarm.simulate.population import MOST_CELLS, ArmPopulation, RowPopulation, SpherePopulation
from quietarm.simulate.respondents import ArmRespondents, Strata
from quietarm.simulate.scenario import ALONE, Scenario, Variant
from quietarm.simulate.timeline import DAY, POINTS, Timeline

MOST_PEOPLE = 50_000_000
_MOST_STEPS = 20_000  # that the money may ask for
_STEPS_A_DAY = 4


class SimulatedClock:
    """Gives the time of a `day` of the scenario's calendar."""

    def __init__(self, scenario: Scenario) -> None:
        self._start, self.day = scenario.timeline.start if scenario.timeline else 0.0, 0.0

    def __call__(self) -> float:
        return self._start + self.day * DAY


def _horizons(scenario: Scenario, variant: Variant) -> list[int]:
    """Each site's people. If they come until the money is gone, those that the best plan meets."""
    if scenario.people is None:
        return [math.ceil(scenario.problem(variant.budget).best_pulls().max())]
    return scenario.horizons(variant.sites).tolist()


def _bandits(
    scenario: Scenario, variant: Variant, seed: int, clock: Callable[[], float]
) -> tuple[list[Any], Traffic]:
    """A bandit for each site, after any warm start, and the messages between them."""
    cold = variant.cold or variant.policy == "random"
    bandits, traffic = _new_bandits(scenario, variant._replace(cold=cold), seed, clock)
    if (past := scenario.past) and not cold:
        rows = past.of_run(seed)
        for site, bandit in enumerate(bandits):
            if len(own := past.at_site(rows, site, len(bandits))):
                past.warm(bandit, own)
    return bandits, traffic


def _new_bandits(
    scenario: Scenario, variant: Variant, seed: int, clock: Callable[[], float]
) -> tuple[list[Any], Traffic]:
    arguments: dict[str, Any] = scenario.arguments | {
        "policy": variant.policy,
        "options": scenario.options_of(variant),
        "privacy": variant.privacy,
        "budget": variant.budget,
        "allow_leaks": True,
        "max_open": sum(horizons := _horizons(scenario, variant)) + 1,
        "clock": clock,
        "_noise": SeededNoise(new_stream(seed, NOISE_STREAM)),
    }
    if variant.cold:
        arguments.pop("start_from", None)
    if not scenario.contextual:
        return [BudgetedBandit(**arguments, seed=seed)], Traffic()
    if variant.policy == "random":
        arguments |= {"policy": "auto", "options": {"uniform": 1}}
    told = arguments.pop("horizon", None) and horizons
    if variant.way != ALONE:
        arguments |= scenario.sharing(variant) | {"horizon": told, "seed": seed}
        federation = Federation(variant.sites, **arguments)
        return list(federation.sites), federation.traffic
    return [
        ContextualBandit(**arguments, horizon=people or None, seed=seed * variant.sites + site)
        for site, people in enumerate(told or [0] * variant.sites)
    ], Traffic()


def check(scenario: Scenario, variant: Variant) -> list[str]:
    """Refuse what the bandit refuses, or what is too large. Gives the bandit's warnings."""
    population, people = scenario.population, sum(_horizons(scenario, variant))
    if people > MOST_PEOPLE:
        raise InvalidInput(
            f"The campaign meets {people:,} people, past the limit of {MOST_PEOPLE:,} for a "
            "study with these settings. Set a shorter horizon."
        )
    cells = len(population) * len(population.arms) if isinstance(population, RowPopulation) else 0
    if cells > MOST_CELLS:
        raise InvalidInput(
            f"{scenario.name}: rows × arms is {cells:,}, past the limit of {MOST_CELLS:,} for a "
            "study with these settings. Use a sample of the rows."
        )
    with warnings.catch_warnings(record=True, action="always", category=QuietarmWarning) as found:
        _bandits(scenario, variant, 0, SimulatedClock(scenario))
    return [*dict.fromkeys(str(w.message) for w in found or () if w.category is QuietarmWarning)]


def play(scenario: Scenario, variant: Variant, seed: int) -> RunLog:
    """One run."""
    population, horizons = scenario.population, _horizons(scenario, variant)
    bandits, traffic = _bandits(scenario, variant, seed, clock := SimulatedClock(scenario))
    log = RunLog(
        policy="random" if variant.policy == "random" else bandits[0].policy,
        guarantee=bandits[0].guarantee,
        pulls=np.zeros((POINTS, len(population.arms))),
        arm_spent=np.zeros(len(population.arms)),
        drawn_reward=0.0,
        traffic=traffic,
    )
    respondents: ArmRespondents | Strata
    if isinstance(population, ArmPopulation):
        respondents = ArmRespondents(population.problem.world, seed)
    else:
        rows = population.sample(seed) if isinstance(population, SpherePopulation) else population
        assert isinstance(rows, RowPopulation)
        respondents = Strata(rows, np.array(horizons), seed)
        log.site_rewards = np.zeros(variant.sites)
        log.second_half = np.zeros((len(rows), len(rows.arms))) if rows.features else None
    sites = [
        SimulatedSite(bandit, scenario, respondents, log, place, horizons[place], seed)
        for place, bandit in enumerate(bandits)
    ]
    if scenario.timeline and scenario.timeline.lists:
        _send_lists(scenario.timeline, sites, clock)
    else:
        _meet_people(scenario, variant, sites, clock)
    for site in sites:
        site.answer(math.inf)
        log.arm_spent += site.arm_spent
    if ladders := scenario.arguments.get("ladders"):
        found = bandits[0].estimates()
        log.estimates = np.array([found[arm].reward for arm in population.arms], float).T
        log.out_of_order = [found[ladder[0]].out_of_order for ladder in ladders]
    log.course[REGRET] = log.course[REGRET].cumsum()
    if (settings := bandits[0].settings).metrics:
        log.traffic = copy(traffic)  # Studies count no sync for the finish.
        clock.day += (settings.deadline or 0) / DAY + 1
        for bandit in bandits:
            bandit.finish()
        log.metrics = final_metrics(bandits)
    return log


def _send_lists(timeline: Timeline, sites: list[SimulatedSite], clock: SimulatedClock) -> None:
    """Each day's people in one call for each site, at the start of the day."""
    hundredths = (POINTS * timeline.arrived).round(9).clip(max=POINTS)
    hundredths[-1] = POINTS
    days = np.flatnonzero(np.diff(hundredths)).tolist()
    for clock.day, until in zip(days, [*days[1:], days[-1]], strict=True):
        start, end = hundredths[int(clock.day) :][:2]
        for site in sites:
            site.begin(start, end)
            site.serve(round(end / POINTS * site.people) - site.met, clock.day)
        for site in sites:
            site.answer(until)
            site.finish()


def _meet_people(
    scenario: Scenario, variant: Variant, sites: list[SimulatedSite], clock: SimulatedClock
) -> None:
    """People as they come, in small batches."""
    timeline, progress, total = scenario.timeline, 0.0, sum(site.people for site in sites)
    for point in range(POINTS):
        end = (point + 1) / POINTS
        for site in sites:
            site.begin(point, point + 1)
        if scenario.people is None:
            sites[0].serve_until(variant.money * end if end < 1 else math.inf)
            progress = end
        while progress < end:
            # The bandit learns only between batches, and a whole batch holds money at once.
            step = min(max(progress / 8, 16 / total), *(site.share_affordable() for site in sites))
            step = max(step, 1 / min(total, _MOST_STEPS))
            if timeline is not None:
                clock.day = timeline.day_at(progress)
                step = min(
                    step,
                    max(timeline.progress_at(clock.day + 1 / _STEPS_A_DAY) - progress, 1 / total),
                )
            progress = min(progress + step, end)
            # An answer is sent at the last step before it falls due, so none misses its deadline.
            until = clock.day if timeline is None else timeline.day_at(progress)
            for site in sites:
                site.serve(round(progress * site.people) - site.met, clock.day)
                site.answer(until)
        for site in sites:
            site.finish()
