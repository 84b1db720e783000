"""Searching for the ε, or the size, at which a private policy keeps a share of what it earns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.simulate.baselines import Gains
from quietarm.simulate.comparison import Comparison, compared
from quietarm.simulate.intervals import MeanEstimate, ratio_of
from quietarm.simulate.runner import Runner
from quietarm.simulate.scenario import SECURE, Scenario, Variant
from quietarm.simulate.sweep import main_variant, quorum_notes
from quietarm.spec.campaign import CampaignSpec

EPSILONS = (0.001, 100.0)
_SMALLEST_SCALE = 2.0**-10
_MOST_SITES = 1000
_STEPS_PAST = 2  # how far the search goes on below its first failure, for the plot's sake
_REFINEMENTS = 2


class Point(NamedTuple):
    """One place that was tried. `kept` and `random` are shares of what no privacy gets."""

    x: float
    kept: MeanEstimate
    random: float
    beats_random: bool
    people: float
    refused: str | None = None
    gains: Gains | None = None

    @property
    def worthwhile(self) -> bool:
        """Whether it clearly beats what a user could do instead."""
        return self.gains is not None and self.gains.worthwhile


@dataclass(frozen=True)
class Search:
    """Points in rising order, and where they pass `keep` for good.

    `needed` comes from the mean and from the two ends of its band. It is 0 where every point
    passes, and infinite where the last one does not.
    """

    points: list[Point]
    needed: MeanEstimate

    def people_at(self, x: float) -> float:
        """The people met at `x`, read between the points that could start."""
        known = np.array([(point.x, point.people) for point in self.points if not point.refused])
        return x * float(np.interp(x, known[:, 0], known[:, 1] / known[:, 0]))


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    """The answers for one spec. `size` is in multiples of it, and `sites` in sites."""

    spec: CampaignSpec
    now: Point
    runs: Comparison | None  # of the campaign as it stands, if it can start
    learning_helps: bool
    epsilon: Search
    size: Search
    sites: Search | None
    notes: list[str]
    warnings: list[str]


def make_plan(spec: Any, scenario: Scenario, runner: Runner) -> StudyPlan:
    """Plan for the spec's first policy, ε and budget.

    A larger campaign has more people and more money on each of the same days, or else more sites
    like its own.
    """
    main, seeds = main_variant(spec, scenario), spec.all_seeds()
    if len(seeds) < 3:
        raise InvalidInput("A plan needs at least 3 runs for its intervals. Raise runs.")
    if (privacy := main.privacy) is None:
        raise InvalidInput(
            f"policy {shown(spec.policy[0])} has no ε to plan for. "
            'Put "auto" first, and set epsilon under [privacy].'
        )
    keep, of_gain, scaled = spec.plan.keep, spec.plan.of == "gain", cache(scenario.scaled)

    @cache
    def trial(variant: Variant, size: float) -> Comparison:
        sized = variant._replace(budget=variant.budget and variant.budget * size)
        return compared(scaled(size), [sized], [], seeds, runner)

    exact = trial(main.without_privacy(), 1.0)
    if (reward := exact.each("reward").mean()) <= 0 and not (of_gain or scenario.value):
        raise InvalidInput(
            f"Even without privacy the reward is {reward:.3g}, so a share of it means nothing. "
            'Plan for a share of the gain instead, with of = "gain" under [plan] (flag: --of gain).'
        )

    def point(x: float, size: float = 1.0, **changes: Any) -> Point:
        variant = main._replace(**changes)
        if variant.sites > 1:
            variant = variant._replace(way=scenario.way)
        try:
            mine, plain = trial(variant, size), trial(variant.without_privacy(), size)
        except InvalidInput as error:
            return Point(x, MeanEstimate(0.0, 0.0, 0.0), math.nan, False, math.nan, str(error))
        gains, best = mine.gains(), plain.gains()
        base = plain.baseline(best.rival) * of_gain
        # Where even no privacy shows no gain, a share of it would be a share of noise.
        clear = best.worthwhile if of_gain else not best.without or best.beats(best.without)
        sign = scenario.score_sign
        whole = sign * (plain.each("score") - base) * clear
        kept = ratio_of(sign * (mine.each("score") - base), whole)
        random = ratio_of(sign * (mine.baseline("random") - base), whole).mean
        people = mine.each("pulls" if privacy.unit == "arm" else "rounds").sum() / len(seeds)
        return Point(x, kept, random, gains.beats("random"), people, None, gains)

    now, largest, by_sites = point(privacy.epsilon), spec.plan.largest, None
    limits = min(EPSILONS[0], privacy.epsilon), max(EPSILONS[1], privacy.epsilon)
    if math.isnan(now.kept.mean):  # no ε can keep a share of no gain
        limits = now.x, now.x
    by_epsilon = search(
        lambda x: point(x, privacy=replace(privacy, epsilon=x)), now.x, limits, keep
    )
    by_size = search(lambda x: point(x, x), 1.0, (_SMALLEST_SCALE, largest), keep)
    notes, sites = [*scenario.notes, *quorum_notes(scenario, [main])], scenario.sites
    if spec.asks_about_federating():
        notes.insert(0, f"The spec has {sites:,} sites, with {scenario.people:,} people each.")
        fewest = scenario.federation.colluders + 1 if scenario.way == SECURE else 1
        limits = min(fewest, sites), min(max(_MOST_SITES, sites), math.floor(sites * largest))
        if scenario.links is None:
            by_sites = search(lambda x: point(x, sites=x), sites, limits, keep, round)
        else:
            notes.append("graph_file fixes the sites, so their number is not varied.")
    return StudyPlan(
        spec=spec,
        now=now,
        runs=None if now.refused else trial(main, 1.0),
        learning_helps=exact.gains().worthwhile,
        epsilon=by_epsilon,
        size=by_size,
        sites=by_sites,
        notes=notes,
        warnings=scenario.warnings,
    )


def search(
    measure: Callable[[float], Point],
    start: float,
    limits: tuple[float, float],
    keep: float,
    rounded: Callable[[float], float] = float,
) -> Search:
    """Double until `keep` is surely met, halve until it surely is not, then bisect the crossing."""
    points: dict[float, Point] = {}

    def at(x: float) -> Point:
        if (x := rounded(min(max(x, limits[0]), limits[1]))) not in points:
            points[x] = measure(x)
        return points[x]

    # A tiny campaign can keep its share only because nothing is learnt with or without privacy.
    top = bottom = at(start)
    while not (top.kept.low >= keep and top.random < keep) and top.x < limits[1]:
        if top.kept.low >= keep and top.x >= 4 * start:
            break
        if math.isnan(top.kept.mean) and top.x >= 8 * start:  # there is still no gain to keep
            break
        top = at(top.x * 2)
    failures = sum(point.kept.high < keep for point in points.values())
    while failures <= _STEPS_PAST and bottom.x > limits[0] and not bottom.refused:
        bottom = at(bottom.x / 2)
        failures += not bottom.kept.high >= keep
        if not bottom.beats_random and not bottom.kept.mean >= keep:
            break
    for _ in range(_REFINEMENTS):
        tried = sorted(points)
        failing = [x for x in tried if not points[x].kept.mean >= keep]
        if failing and failing[-1] < tried[-1]:
            at(math.sqrt(failing[-1] * tried[tried.index(failing[-1]) + 1]))
    ordered = [points[x] for x in sorted(points)]
    mean, low, high = np.nan_to_num([point.kept for point in ordered]).T
    # The top of the band crosses first, and so gives the low end of the answer.
    return Search(ordered, MeanEstimate(*(_crossing(ordered, y, keep) for y in (mean, high, low))))


def _crossing(points: list[Point], shares: np.ndarray, keep: float) -> float:
    """Where the shares rise through `keep` for the last time, linear in the logarithm of x."""
    failing = np.flatnonzero(shares < keep)
    if not len(failing):
        return 0.0
    if (last := failing[-1]) == len(points) - 1:
        return math.inf
    below, above = points[last], points[last + 1]
    if below.refused:
        return above.x
    part = (keep - shares[last]) / (shares[last + 1] - shares[last])
    return float(below.x * (above.x / below.x) ** part)
