"""Each figure beside its truth. A new figure joins with one function under one decorator.

An `@interval` gives (what was shown, the truth) pairs, where None was withheld and needs no truth.
A `@fact` says whether figures that have no interval are right.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import quietarm as qa
from benchmarks.figures.campaign import Sight
from benchmarks.figures.worlds import PRICES
from quietarm.live.results import Covered, Interval
from quietarm.report.campaign import CampaignView
from quietarm.service.history import snapshot_of

Pairs = Iterator[tuple[Interval | None, float]]
INTERVALS: dict[str, Callable[[Sight], Pairs]] = {}
FACTS: dict[str, Callable[[Sight], bool]] = {}
SURE = 0.975  # the chance from which an arm counts as named the winner


def interval(name: str) -> Callable:
    """Enter a figure that has a 95% interval."""
    return lambda check: INTERVALS.setdefault(name, check)


def fact(check: Callable[[Sight], bool]) -> Callable[[Sight], bool]:
    """Enter something that must always hold."""
    return FACTS.setdefault(check.__name__.replace("_", " "), check)


def covered(sight: Sight) -> np.ndarray:
    """The rows that the readout says its lift is about."""
    return np.flatnonzero(sight.truth.counted)[: sight.readout.covered.decisions]


def gains(sight: Sight) -> np.ndarray:
    """What each of those outside the holdout could expect to gain over the control.

    Under a cap for each person, it is what they did gain, spread evenly over their visits.
    """
    truth, rows = sight.truth, covered(sight)
    control = [not PRICES[arm] for arm in sight.setting.arms]
    rows = rows[~truth.held[rows]]
    if caps := sight.setting.options.get("per_person"):
        totals = [np.bincount(truth.people[rows], each) for each in truth.rewards[rows].T]
        ours, theirs = np.minimum(totals, caps["reward"]).sum(axis=1)
        return np.full(len(rows), (ours - theirs) / len(rows))
    return (truth.expected[rows] * (1.0 * truth.given[rows] - control)).sum(axis=1)


def covered_spend(sight: Sight) -> float:
    """What those rows cost, with what had been booked when they were released."""
    last, final = covered(sight)[-1], sight.readout.final
    booked = sum(amount for closed, amount in sight.bookings if final or closed <= last)
    return sight.truth.costs[: None if final else last + 1].sum() + booked


@interval("Lift")
def lift(sight: Sight) -> Pairs:
    yield (sight.readout.lift, gains(sight).mean()) if sight.readout.covered else (None, 0)


@interval("A metric's change")
def metric(sight: Sight) -> Pairs:
    for name, shown in sight.readout.metrics.items():
        count = sight.readout.basis.outcomes[name].decisions
        own = replace(sight.readout, covered=Covered(count, 0, None, None))
        yield shown, count and gains(replace(sight, readout=own)).mean()


@interval("The operator's exact lift")
def exact_lift(sight: Sight) -> Pairs:
    yield from lift(replace(sight, readout=sight.exact)) if sight.exact else ()


@interval("The lift of all sites")
def pooled_lift(sight: Sight) -> Pairs:
    if sites := [site for site in sight.sites if site.readout.covered]:
        people = [site.readout.covered.decisions for site in sites]
        truth = np.average([gains(site).mean() for site in sites], weights=people)
        yield qa.pool([site.readout for site in sight.sites]).lift, truth


@interval("Extra reward")
def extra_reward(sight: Sight) -> Pairs:
    yield (sight.readout.extra_reward, gains(sight).sum()) if sight.readout.covered else (None, 0)


@interval("Spend")
def spend(sight: Sight) -> Pairs:
    if sight.readout.spend:
        yield sight.readout.spend, sight.truth.costs.sum() + sum(x for _, x in sight.bookings)


@interval("Spend behind the lift")
def spend_behind_the_lift(sight: Sight) -> Pairs:
    if (readout := sight.readout).spend and readout.covered and not readout.final:
        yield readout.covered.spend, covered_spend(sight)


@interval("Cost of each extra unit")
def cost_per_extra(sight: Sight) -> Pairs:
    """Where nothing is gained there is no such cost, and showing one is a false winner."""
    if (readout := sight.readout).spend and not sight.setting.equal:
        gain = sight.setting.sign * gains(sight).sum() if readout.cost_per_extra else 0
        yield readout.cost_per_extra, covered_spend(sight) / gain if gain > 0 else np.inf


def _true_profit(sight: Sight) -> float:
    worth = sight.setting.sign * sight.setting.options["value_per_reward"]
    return worth * gains(sight).sum() - covered_spend(sight)


@interval("Profit")
def profit(sight: Sight) -> Pairs:
    if "value_per_reward" in sight.setting.options:
        yield (shown := sight.readout.profit), shown and _true_profit(sight)


@interval("Return on spend")
def return_on_spend(sight: Sight) -> Pairs:
    if "value_per_reward" in sight.setting.options:
        shown = sight.readout.return_on_spend
        yield shown, shown and _true_profit(sight) / covered_spend(sight)


def _arms_rows(sight: Sight) -> Iterator[tuple[int, np.ndarray]]:
    """Each arm that was given, and the rows that its figures are about."""
    truth, arms = sight.truth, sight.readout.arms
    everyone = np.flatnonzero(truth.learnt)
    if not sight.readout.final:
        slots = 1 + sight.setting.sets
        everyone = everyone[: max(sum(arm.people or 0 for arm in arms) // slots, 1)]
    for place, arm in enumerate(arms):
        if sight.setting.kind != "budgeted":
            yield place, everyone
        elif len(rows := np.flatnonzero(truth.learnt & truth.given[:, place])):
            yield place, rows[: arm.released or None]


@interval("An arm's reward")
def arm_rewards(sight: Sight) -> Pairs:
    readout = sight.readout
    from_holdout = any("that of the holdout" in note for note in readout.arm_notes)
    for place, rows in _arms_rows(sight):
        arm = readout.arms[place]
        if from_holdout and place == 0:
            rows = covered(sight) if readout.covered else np.flatnonzero(sight.truth.held)
        yield arm.reward, sight.truth.expected[rows, place].mean()


@interval("An arm's cost")
def arm_costs(sight: Sight) -> Pairs:
    for place, rows in _arms_rows(sight):
        if (cost := sight.readout.arms[place].cost) and cost.low < cost.high:
            yield cost, sight.truth.expected_costs[rows, place].mean()


def winners(sight: Sight) -> dict[str, bool]:
    """Whether an arm is named the winner, and whether the campaign is."""
    readout, sign = sight.readout, sight.setting.sign
    sure = [arm for arm in readout.arms if (arm.chance_of_best or 0) > SURE]
    means = sign * sight.truth.expected.mean(axis=0)
    groups = np.array([arm.group or "" for arm in readout.arms])
    ranked = np.array([arm.chance_of_best is not None for arm in readout.arms])
    wrong = any(
        means[readout.arms.index(arm)] < means[ranked & (groups == (arm.group or ""))].max()
        for arm in sure
    )
    better = readout.lift.value is not None and min(sign * np.array(readout.lift[1:])) > 0
    return {"arm": bool(sure), "wrong arm": wrong, "campaign": better}


@fact
def counts_are_exact(sight: Sight) -> bool:
    progress, readout, truth = sight.status.progress, sight.readout, sight.truth
    right = progress["decisions"] == readout.decisions == len(truth.ids)
    if readout.final:
        right &= progress["open"] == 0 and readout.held_out == (truth.held & truth.counted).sum()
    if readout.final and readout.covered:
        right &= readout.covered.decisions == truth.counted.sum()
    if sight.setting.kind == "budgeted":
        right &= [arm.people for arm in readout.arms] == truth.given[truth.chosen].sum(0).tolist()
    return bool(right)


@fact
def noisy_counts_are_near(sight: Sight) -> bool:
    """To within a tenth of everyone, and five deviations of the noise that a small ε brings."""
    truth, privacy = sight.truth, sight.setting.options["privacy"]
    people = [arm.people for arm in sight.readout.arms]
    if not sight.readout.final or None in people or sight.setting.kind == "budgeted":
        return True
    real = truth.given[truth.learnt].sum(axis=0)
    noise = privacy and 500 * privacy.visits / privacy.epsilon * sight.setting.sites
    return bool(np.abs(people - real).max() <= 0.1 * real.sum() + (noise or 0))


@fact
def the_operators_counts_are_exact(sight: Sight) -> bool:
    truth, books = sight.truth, sight.books
    unlearnt = ~truth.counted | (truth.chosen & ~truth.learnt)
    return not sight.readout.final or (books.clipped, books.unlearnt) == (
        truth.clipped.sum(),
        unlearnt.sum(),
    )


@fact
def progress_agrees_with_the_readout(sight: Sight) -> bool:
    progress, spend = sight.status.progress, sight.readout.spend
    planned = 0 <= (progress["planned_spend"] or 0) <= (progress["budget"] or 0) * (1 + 1e-9)
    return progress["estimated_spend"] == (spend and spend.value) and planned


@fact
def the_dashboard_agrees_with_the_readout(sight: Sight) -> bool:
    readout, snapshot = sight.readout, snapshot_of(CampaignView(sight.status, sight.readout, 0.0))

    def same(shown: object, own: Interval | None) -> bool:
        return (shown and Interval(**vars(shown))) == (
            own if own and own.value is not None else None
        )

    arms = {arm.arm: arm for arm in snapshot.arms}
    return (
        same(snapshot.lift, readout.lift)
        and snapshot.spend == (readout.spend and readout.spend.value)
        and all(
            same((shown := arms[arm.arm]).reward, arm.reward)
            and same(shown.cost, arm.cost)
            and (shown.plays, shown.chance_of_best) == (arm.people, arm.chance_of_best)
            for arm in readout.arms
        )
    )
