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
    """Compile what a bandit with these stored settings will need, on a stand-in with no data."""
    policy = settings.get("policy_in_use", settings["policy"])
    has = (bool(settings.get(name)) for name in ("privacy", "arms", "budget", "predictions"))
    with _ONE_AT_A_TIME:
        _rehearse(settings["kind"], policy, *has)


@cache
def _rehearse(kind: str, policy: str, private: bool, *shape: bool) -> None:
    arguments = {"privacy": Privacy(10.0) if private else None, "policy": policy}
    # A policy that refuses these toy settings is loaded by the first request instead.
    with suppress(QuietarmError):
        bandit = _budgeted(arguments) if kind == "budgeted" else _contextual(arguments, *shape)
        bandit.estimates()
        bandit.readout()


def _budgeted(arguments: dict[str, Any]) -> Any:
    from quietarm.constraints import Uniform
    from quietarm.live.budgeted.bandit import BudgetedBandit

    arguments |= {"reward_range": (0, 1), "cost_range": (0, 1), "budget": 1e6}
    bandit = BudgetedBandit(Uniform(["a", "b"], size=1), allow_leaks=True, **arguments)
    for _ in range(_ROUNDS):
        bandit.cancel(bandit.decide().id)
    for decision in bandit.decide_many(2):
        bandit.cancel(decision.id)
    return bandit


def _contextual(arguments: dict[str, Any], arms: bool, budget: bool, predictions: bool) -> Any:
    from quietarm.live.contextual.bandit import ContextualBandit

    arguments |= {"arms": ["a", "b"] if arms else None, "predictions": predictions}
    arguments |= {"budget": 1e6, "cost_range": (0, 1)} if budget else {}
    bandit = ContextualBandit(dim=1, horizon=_ROUNDS, allow_leaks=True, **arguments)
    asked: dict[str, Any] = {"context": [1.0]} if arms else {"actions": [[0.0], [1.0]]}
    asked["predicted"] = [0.5, 0.5] if predictions else None
    for _ in range(_ROUNDS):
        bandit.feedback(bandit.decide(**asked).id, 0.0, 0.0 if budget else None)
    return bandit
