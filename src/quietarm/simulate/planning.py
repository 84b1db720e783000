"""Searching for the ε, or the size, at which a private policy keeps a share of what it earns."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.settings import Privacy
from quietarm.simulate.baselines import Gains, gains_of
from quietarm.simulate.intervals import MeanEstimate, ratio_of
from quietarm.simulate.journal import Record
from quietarm.spec.campaign import CampaignSpec

EPSILONS = (0.001, 100.0)
_SMALLEST_SCALE = 2.0**-10
_STEPS_PAST = 2  # how far the search goes on below its first failure, for the plot's sake
_REFINEMENTS = 2


class Size(NamedTuple):
    """Multiples of the spec's campaign: in the people at each site, and in the number of sites."""

    people: float = 1.0
    sites: float = 1.0


class Outcome(NamedTuple):
    """Each seed's run, as `gains_of` takes it, and the mean number of people that a run met."""

    runs: list[Record]
    people: float
    guarantee: Guarantee

    def rewards(self, baseline: str | None = None) -> np.ndarray:
        """Each run's reward, or what a baseline earns in it."""
        return np.array([r["baselines"][baseline] if baseline else r["reward"] for r in self.runs])


class CannotStart(InvalidInput):
    """The campaign is refused at this ε and size."""


@contextmanager
def starting() -> Iterator[None]:
    """Within this, a refusal means that the campaign cannot start."""
    try:
        yield
    except InvalidInput as error:
        raise CannotStart(str(error)) from None


# Runs the spec's first policy on every seed.
Trial = Callable[[Privacy | None, Size], Outcome]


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
    guarantee: Guarantee | None
    learning_helps: bool
    epsilon: Search
    size: Search
    sites: Search | None
    notes: list[str]
    warnings: list[str]


def make_plan(
    spec: CampaignSpec,
    trial: Trial,
    *,
    noiseless: Collection[str],
    sites: range | None = None,
    sites_now: int = 1,
    notes: list[str],
    warnings: list[str],
) -> StudyPlan:
    """Plan for the spec's first policy and ε, unless it is one of the `noiseless` policies.

    `sites` holds the counts that the problem allows.
    """
    if len(spec.all_seeds()) < 3:
        raise InvalidInput("A plan needs at least 3 runs for its intervals. Raise runs.")
    if (privacy := spec.privacies()[0]) is None or spec.policy[0] in noiseless:
        raise InvalidInput(
            f"policy {shown(spec.policy[0])} has no ε to plan for. "
            'Put "auto" first, and set epsilon under [privacy].'
        )
    trial, keep, of_gain = cache(trial), spec.plan.keep, spec.plan.of == "gain"
    exact = trial(None, Size())
    if (reward := exact.rewards().mean()) <= 0 and not of_gain:
        raise InvalidInput(
            f"Even without privacy the reward is {reward:.3g}, so a share of it means nothing. "
            'Plan for a share of the gain instead, with of = "gain" under [plan] (flag: --of gain).'
        )

    def point(x: float, privacy: Privacy, size: Size) -> Point:
        try:
            mine, plain = trial(privacy, size), trial(None, size)
        except CannotStart as error:
            return Point(x, MeanEstimate(0.0, 0.0, 0.0), math.nan, False, math.nan, str(error))
        gains, best = gains_of(mine.runs), gains_of(plain.runs)
        base = plain.rewards(best.rival) * of_gain
        # Where even no privacy shows no gain, a share of it would be a share of noise.
        whole = (plain.rewards() - base) * (best.worthwhile or not of_gain)
        kept, random = (ratio_of(mine.rewards(name) - base, whole) for name in (None, "random"))
        return Point(x, kept, random.mean, gains.beats("random"), mine.people, None, gains)

    now, by_sites = point(privacy.epsilon, privacy, Size()), None
    limits = min(EPSILONS[0], privacy.epsilon), max(EPSILONS[1], privacy.epsilon)
    by_epsilon = search(
        lambda x: point(x, replace(privacy, epsilon=x), Size()), now.x, limits, keep
    )
    limits = _SMALLEST_SCALE, spec.plan.largest
    by_size = search(lambda x: point(x, privacy, Size(people=x)), 1.0, limits, keep)
    if sites is not None:
        limits = sites[0], min(sites[-1], math.floor(sites_now * spec.plan.largest))
        by_sites = search(
            lambda x: point(x, privacy, Size(sites=x / sites_now)), sites_now, limits, keep, round
        )
    return StudyPlan(
        spec=spec,
        now=now,
        guarantee=None if now.refused else trial(privacy, Size()).guarantee,
        learning_helps=gains_of(exact.runs).worthwhile,
        epsilon=by_epsilon,
        size=by_size,
        sites=by_sites,
        notes=notes,
        warnings=warnings,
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
