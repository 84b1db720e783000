"""Campaigns with expected reserves, dates, caps, returning people and the operator's bookings."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from quietarm._jit import lean
from quietarm.audit.privacy import stored
from quietarm.audit.privacy.checks import AuditNoise, Check, ClaimedPrivacy, group_size
from quietarm.design.shares import arm_caps, contextual_shares
from quietarm.money.caps import count_uses, needs_test
from quietarm.privacy.settings import Privacy
from quietarm.settings.contextual import ContextualSettings

# The replicas' clock starts at 01:46 on that day.
_LIMITS: dict[str, Any] = {
    "reserve": "expected",
    "expected_cost": 3,
    "ends": "2001-09-09T02:00:00Z",
    "daily_budget": 1e6,
    "arm_caps": {"junk": 50},
    "returning": "same",
}


def limit_checks(privacy: Privacy) -> list[Check]:
    """Between them, these have every such setting."""

    def book(bandit: Any) -> None:
        bandit.book_cost(2)
        bandit.refund(1)
        bandit.lower_budget(bandit.progress().budget - 1)

    expected: dict[str, Any] = {"reserve": "expected", "expected_cost": 0.5}
    stop = stored.stop_check("stored, expected reserves", privacy, book, **expected)
    return [
        stored.handles_check("stored, two handles, with limits", privacy, **_LIMITS),
        replace(stop, runs=140),
        caps_check("caps with features", privacy),
    ]


@lean
def _give_until_test(counts: np.ndarray, places: np.ndarray, arms: np.ndarray, done: int) -> int:
    while not needs_test(counts):
        count_uses(counts, places, True, arms[done : done + 1])
        done += 1
    return done


def caps_check(name: str, privacy: Privacy) -> Check:
    """The first people get one capped arm or the other. Everyone after gets both in turn."""
    cap = round(300 / privacy.epsilon)
    settings = ContextualSettings(
        dim=1, arms=[0, 1, 2], privacy=privacy, arm_caps={0: cap, 1: cap}, horizon=None
    )
    make = partial(arm_caps, settings, contextual_shares(settings), private=True)
    clause = make().clause()  # type: ignore[union-attr]
    claim = ClaimedPrivacy(clause.epsilon, clause.delta)
    people = group_size(claim.epsilon)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        arms = np.r_[np.full(people, side), np.arange(3 * cap) % 2]
        closed_at = np.zeros((runs, 2))
        for row in closed_at:
            caps: Any = make()
            done = 0
            while len(caps.closed) < 2:
                done = _give_until_test(caps.counts, caps.places, arms, done)
                caps.test(noise)
                row[caps.closed] = np.where(row[caps.closed], row[caps.closed], done)
        return closed_at

    return Check(
        name, "the decision at which each arm closes", experiment, claim, runs=3_000, people=people
    )
