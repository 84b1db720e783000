"""Stored bandits with a deadline, where the people who differ answer or stay silent."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from quietarm._random import new_stream
from quietarm.algorithms.logistic.releases import UNIT
from quietarm.audit.privacy.budgeted_live import first_batch, new_bandit
from quietarm.audit.privacy.checks import GAUSSIAN_GROUP, AuditNoise, Check, group_size
from quietarm.audit.privacy.replicas import DEADLINE, FAST_BY, Replicas, replicas
from quietarm.constraints import Transversal, Uniform
from quietarm.errors import BudgetExhausted, BudgetReserved
from quietarm.live.budgeted.bandit import BudgetedBandit
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.privacy.settings import Privacy

# Each arm's reward and cost. The two good ones rank differently at different prices of money.
_MEANS = {"big": (10.0, 5.0), "small": (4.0, 0.5), "junk": (0.5, 4.0)}


def answer(bandit: BudgetedBandit, decisions: Sequence[Any], value: float) -> None:
    """Report one value as every reward and cost of these decisions."""
    values = [dict.fromkeys(decision.arms, value) for decision in decisions]
    bandit.feedback_many([decision.id for decision in decisions], rewards=values, costs=values)


def handles_check(
    name: str, privacy: Privacy, tamper: Callable[[Replicas], None] | None = None, **settings: Any
) -> Check:
    """One person answers on another replica, just before someone else's deadline.

    Their own deadline does not pass, so nothing at all may show. A known leak can `tamper`.
    """
    slots = Transversal({arm: ["top", "side"] for arm in _MEANS})
    ranges: dict[str, Any] = {"reward_range": (0, 12), "cost_range": (0, 6)}
    make = partial(BudgetedBandit, slots, budget=1e7, privacy=privacy, **ranges, **settings)

    def answer_truly(pair: Replicas, decisions: Sequence[Any]) -> None:
        rewards, costs = (
            [{arm: _MEANS[arm][row] for arm in each.arms} for each in decisions] for row in (0, 1)
        )
        pair.hook.feedback_many([each.id for each in decisions], rewards=rewards, costs=costs)

    def observe(pair: Replicas, side: int) -> list[float]:
        pair.web.decide()
        pair.now += DEADLINE / 2
        person = pair.web.decide(person="ann")
        pair.now += (DEADLINE - FAST_BY) / 2
        if side:
            answer_truly(pair, [person])
        places = [list(_MEANS).index(arm) for arm in pair.web.decide().arms]
        seen = pair.web.progress()
        if "returning" in settings:
            places.append(pair.web.decide(person="ann").id)
        return [*places, seen.open, seen.releases, seen.estimated_spend or 0.0, pair.reloads]

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        # Both inputs need the same past, so it has a seed of its own.
        past = AuditNoise(new_stream(0))
        with replicas(make, past) as pair:
            for _ in range(10):
                answer_truly(pair, pair.web.decide_many(200))
                pair.now += DEADLINE
            pair.web.progress()
            past.stream, past.share = noise.stream, noise.share
            if tamper:
                tamper(pair)
            return pair.runs(runs, partial(observe, pair, side))

    sees = "the next decision's arms in order, the status, and a replica's reloads"
    return Check(name, sees, experiment, privacy, runs=100)


def _first_people(pair: Replicas, people: int, side: int) -> None:
    """They answer 1, or are silent, which counts as 0."""
    decisions = pair.web.decide_many(people)
    if side:
        answer(pair.hook, decisions, 1.0)


def added_arm_check(name: str, privacy: Privacy) -> Check:
    """The other replica adds an arm, which doubles what a person shows, and some money."""
    people = group_size(privacy.epsilon)

    def observe(pair: Replicas, side: int, others: int) -> list[float]:
        pair.hook.add_arms(Uniform(range(2), size=2), reward_range=(0, 1), cost_range=(0, 1))
        pair.hook.top_up(1_000)
        _first_people(pair, people, side)
        answer(pair.hook, pair.web.decide_many(others), 0.5)
        pair.now += DEADLINE
        arms = pair.web.estimates().values()
        return [*(each.guess() for arm in arms for each in (arm.reward, arm.cost)), pair.reloads]

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        batch = first_batch(new_bandit(privacy, 2))
        with replicas(partial(new_bandit, privacy), noise) as pair:
            return pair.runs(runs, partial(observe, pair, side, max(batch - people, 1)))

    return Check(
        name,
        "the first estimates, after an added arm",
        experiment,
        privacy,
        runs=300,
        people=people,
    )


def stop_check(
    name: str, privacy: Privacy, change: Callable[[Any], None] | None = None, **settings: Any
) -> Check:
    """A small campaign is topped up, played to its stop, and topped up again.

    The operator may make a further `change` early on.
    """
    people, money = group_size(privacy.epsilon), 30 / privacy.epsilon + 10

    def observe(pair: Replicas, side: int) -> list[float]:
        _first_people(pair, people, side)
        pair.hook.top_up(money / 4)
        if change:
            change(pair.hook)
        stopped_at = play_out(pair, round(2 * money))
        pair.hook.top_up(2 * money)
        return [stopped_at, len(pair.web.decide_many(2)), pair.reloads]

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        with replicas(partial(new_bandit, privacy, budget=money, **settings), noise) as pair:
            return pair.runs(runs, partial(observe, pair, side))

    return Check(
        name, "the stop, between two top-ups", experiment, privacy, runs=200, people=people
    )


def play_out(pair: Replicas, batch: int) -> int:
    """Spend at a middling cost until the stop, and give the number of decisions made."""
    while True:
        try:
            answer(pair.hook, pair.web.decide_many(batch), 0.4)
        except BudgetReserved:
            pass
        except BudgetExhausted:
            return pair.web.tracker.issued
        pair.now += DEADLINE


def contextual_check(name: str, privacy: Privacy) -> Check:
    """An arm is added, and given to the first people, who answer 1 or are silent."""
    people = group_size(privacy.epsilon, GAUSSIAN_GROUP)
    make = partial(
        ContextualBandit, 1, arms=["old"], privacy=privacy, horizon=1_000 * people, seed=0
    )

    def ask(pair: Replicas, count: int, arm: str) -> np.ndarray:
        return pair.web.decide_many(contexts=np.ones((count, 1)), allowed=[arm]).ids

    def observe(pair: Replicas, side: int, others: int) -> list[float]:
        pair.hook.add_arms(["new"])
        first, rest = ask(pair, people, "new"), ask(pair, others, "old")
        if side:
            pair.hook.feedback_many(first, np.ones(people))
        pair.hook.feedback_many(rest, np.full(others, 0.5))
        pair.now += DEADLINE
        weights = [each.weight for each in pair.web.estimates()]
        # Estimates hide an arm with so few people, and the release behind them does not.
        released = pair.web._chooser.learner.releases(0).batches.sums[-1] / UNIT
        return [*weights, *pair.web.probabilities(contexts=[[1.0]])[0], pair.reloads, *released]

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        with replicas(make, noise) as pair:
            others = max(pair.web.progress().next_release - people, 1)
            return pair.runs(runs, partial(observe, pair, side, others))

    sees = "the release, estimates and others' probabilities, after an added arm"
    return Check(name, sees, experiment, privacy, runs=200, people=people, gaussian=True)
