"""Loading kernels and the noise sampler before the first request, rather than under the lock."""

import threading
from contextlib import suppress
from functools import cache
from typing import Any

from quietarm.errors import QuietarmError
from quietarm.privacy.settings import Privacy

_ROUNDS = 100  # enough for a first release at the ε below
_ONE_AT_A_TIME = threading.Lock()


def warm_up(settings: dict[str, Any]) -> None:
    """Compile what this bandit will need, on a stand-in that holds no data."""
    policy = settings.get("policy_in_use", settings["policy"])
    with _ONE_AT_A_TIME:
        _rehearse(settings["kind"], bool(settings["privacy"]), policy)


@cache
def _rehearse(kind: str, private: bool, policy: str) -> None:
    privacy = Privacy(10.0) if private else None
    rehearse = _budgeted if kind == "budgeted" else _contextual
    # A policy that refuses these toy settings is loaded by the first request instead.
    with suppress(QuietarmError):
        rehearse(privacy=privacy, policy=policy, allow_leaks=True)


def _budgeted(**arguments: Any) -> None:
    from quietarm.constraints import Uniform
    from quietarm.live.budgeted.bandit import BudgetedBandit

    ranges: dict[str, Any] = {"reward_range": (0, 1), "cost_range": (0, 1)}
    bandit = BudgetedBandit(Uniform(["a", "b"], size=1), budget=1e6, **ranges, **arguments)
    for _ in range(_ROUNDS):
        bandit.cancel(bandit.decide().id)
    bandit.estimates()


def _contextual(**arguments: Any) -> None:
    from quietarm.live.contextual.bandit import ContextualBandit

    bandit = ContextualBandit(dim=1, horizon=_ROUNDS, **arguments)
    for _ in range(_ROUNDS):
        bandit.feedback(bandit.decide(actions=[[0.0], [1.0]]).id, reward=0.0)
