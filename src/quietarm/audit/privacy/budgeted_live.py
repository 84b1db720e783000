"""Whole budgeted bandits, driven through `decide` and `feedback` as a user drives them."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from quietarm.audit.privacy.checks import AuditNoise, Check, checkpoint, group_size
from quietarm.constraints import Uniform
from quietarm.design.budgeted import Design
from quietarm.errors import BudgetExhausted, QuietarmWarning
from quietarm.live.budgeted.bandit import BudgetedBandit
from quietarm.privacy.settings import Privacy

# The default plans in NumPy after each release, which is slow to repeat thousands of times.
QUICK = "batched-thompson"


def new_bandit(privacy: Privacy, arms: int = 1, size: int = 0, **settings: Any) -> BudgetedBandit:
    """A bandit with ranges from 0 to 1 and ample money. Without `size` it plays every arm."""
    settings = {"budget": 1e9, "reward_range": (0, 1), "cost_range": (0, 1), **settings}
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        return BudgetedBandit(Uniform(range(arms), size=size or arms), privacy=privacy, **settings)


def design_of(bandit: BudgetedBandit) -> Design:
    """The bandit's settings, as calibrated."""
    return bandit._chooser.design


def rewinder(bandit: BudgetedBandit, noise: AuditNoise) -> Callable[[], None]:
    """Gives a function that returns the bandit to its present state, to run on seeded noise."""
    engine, restore = bandit._engine, checkpoint(bandit._engine)
    records, rounds = bandit.tracker._records, bandit.tracker.issued

    def rewind() -> None:
        restore()
        records.issued = records.closed = rounds
        engine.learner.noise = noise
        bandit._chooser.set_stream(noise.stream)

    rewind()
    return rewind


def play(bandit: BudgetedBandit, value: float, *, only: int | None = None) -> int:
    """One round whose rewards and costs are all `value`, or `only` one arm's. Gives an arm."""
    id, arms = bandit.decide()
    outcome = {arm: value if only in (None, arm) else 0.5 for arm in arms}
    bandit.feedback(id, rewards=outcome, costs=outcome)
    return int(arms[0])


def released(bandit: BudgetedBandit) -> np.ndarray:
    """The releases. They show at least as much as anything that is computed from them."""
    measured = bandit._chooser.learner.measured()
    return measured.means * measured.counts


def first_batch(bandit: BudgetedBandit) -> int:
    """How many rounds a new bandit plays before its first release."""
    while not bandit._engine.releases_made:
        play(bandit, 0.5)
    return bandit.tracker.issued


def learning_check(
    name: str,
    privacy: Privacy,
    *,
    arms: int = 1,
    only: int | None = None,
    replays: int = 1,
    policy: str = QUICK,
) -> Check:
    """The last people of the first batch have rewards and costs of 0 in one input, 1 in the other.

    With `replays`, the bandit is put back to before those people, and releases the batch again.
    """
    batch = first_batch(new_bandit(privacy, arms, policy=policy))
    people = min(group_size(privacy.epsilon), batch)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        bandit, rows = new_bandit(privacy, arms, policy=policy), []
        for _ in range(batch - people):
            play(bandit, 0.5)
        rewind = rewinder(bandit, noise)
        for _ in range(runs * replays):
            rewind()
            for _ in range(people):
                play(bandit, side, only=only)
            rows.append(released(bandit))
        return np.reshape(rows, (runs, -1))

    return Check(
        name,
        "a live bandit's first release",
        experiment,
        privacy,
        runs=(4_000 if policy == QUICK else 2_000) // (replays * round(people**0.5)),
        people=people,
    )


def campaign_check(
    name: str, privacy: Privacy, *, stop: str = "private", policy: str = QUICK, **settings: Any
) -> Check:
    """Two arms, and so little money that the campaign is played to its end."""
    people = group_size(privacy.epsilon, 2) if stop == "private" else 1
    # The opening grant covers `budget` rounds, enough for each arm's first release. At the usual
    # cost, the stop comes soon after them.
    budget, usual = (64 / privacy.epsilon + 8, 0.45) if stop == "private" else (6, 1.0)

    def observe(bandit: BudgetedBandit, side: int) -> list[float]:
        arms = [play(bandit, side) for _ in range(people)]
        status, releases = bandit.progress().estimated_spend or 0.0, [released(bandit)]
        made = bandit._engine.releases_made
        with suppress(BudgetExhausted):
            while True:
                arms.append(play(bandit, usual if len(arms) < budget else 1.0))
                if made < (made := bandit._engine.releases_made):
                    releases.append(released(bandit))
        sums = np.array(releases)
        # Each arm's first release, added up: between them they hold the people who differ.
        first = sums[(sums != 0).any(axis=1).argmax(axis=0), :, [0, 1]].sum(axis=0)
        same = np.equal(arms, arms[0])
        soon, estimate = same[people : people + 8].mean(), bandit.estimates()[arms[0]]
        shown = [status, estimate.reward.guess(), estimate.cost.guess()]
        return [len(arms), soon, same.mean(), *first, *shown]

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        bandit = new_bandit(privacy, 2, 1, budget=budget, stop=stop, policy=policy, **settings)
        rewind, rows = rewinder(bandit, noise), []
        for _ in range(runs):
            rewind()
            rows.append(observe(bandit, side))
        return np.array(rows)

    return Check(
        name,
        "a live bandit's decisions, status, releases and stop",
        experiment,
        privacy,
        runs=int(np.clip((36_000 if policy == QUICK else 28_000) / budget, 100, 1_000)),
        people=people,
    )
