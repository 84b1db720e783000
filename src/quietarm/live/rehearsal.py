"""Loading or compiling kernels ahead of need, by running bandits that hold no data."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from quietarm.constraints import Constraint, Transversal, Uniform
from quietarm.errors import QuietarmError
from quietarm.privacy.settings import Privacy

_ROUNDS = 100  # enough for a first release at the ε below
_ARMS = ["a", "b", "c"]
_ONE_AT_A_TIME = threading.Lock()


class Shape(NamedTuple):
    """The settings that decide which kernels a bandit runs. `sets` is a kind of constraint."""

    kind: str
    policy: str
    privacy: bool
    sets: str | None = None
    holdout: bool = False
    arms: bool = False
    budget: bool = False
    predictions: bool = False


def warm_up(settings: dict[str, Any]) -> None:
    """Compile what a bandit with these stored settings will need, rather than under its lock."""
    policy = settings.get("policy_in_use", settings["policy"])
    sets = (settings.get("constraint") or {}).get("kind")
    settings = settings | {"costs": settings.get("cost_range") or settings.get("cost_per_reward")}
    has = (bool(settings.get(name)) for name in ("holdout", "arms", "costs", "predictions"))
    rehearse(Shape(settings["kind"], policy, bool(settings["privacy"]), sets, *has))


def usual_shapes(policies: Sequence[str]) -> Iterator[Shape]:
    """Enough shapes to need every kernel that a bandit with one of these policies can."""
    for policy, private in product(policies, (True, False)):
        for sets in ("uniform", "transversal"):
            yield Shape("budgeted", policy, private, sets, holdout=True)
            yield Shape("contextual", policy, private, sets, arms=True, budget=True)
        yield Shape("contextual", policy, private)
        yield Shape("contextual", policy, private, arms=True)
        yield Shape("contextual", policy, private, None, True, True, True, True)


@cache
def rehearse(shape: Shape) -> None:
    """Run a short campaign of this shape."""
    arguments: dict[str, Any] = {"policy": shape.policy, "allow_leaks": True}
    arguments["privacy"] = Privacy(10.0) if shape.privacy else None
    if shape.holdout:
        arguments |= {"holdout": 0.2, "control": _ARMS[0]}
    if shape.budget or shape.kind == "budgeted":
        arguments |= {"budget": 1e6, "cost_range": (0, 1)}
    # A policy that refuses these toy settings is loaded when it is first used instead.
    with _ONE_AT_A_TIME, suppress(QuietarmError):
        bandit = (_budgeted if shape.kind == "budgeted" else _contextual)(arguments, shape)
        bandit.finish()
        bandit.estimates()
        bandit.readout()


def _constraint(kind: str | None) -> Constraint:
    if kind in ("uniform", "partition"):
        return Uniform(_ARMS, size=1)
    return Transversal({arm: ["slot"] for arm in _ARMS})


def _budgeted(arguments: dict[str, Any], shape: Shape) -> Any:
    from quietarm.live.budgeted.bandit import BudgetedBandit

    (constraint := _constraint(shape.sets)).best_ratio([1, 2, 3], [1, 1, 1])
    bandit = BudgetedBandit(constraint, reward_range=(0, 1), **arguments)
    for _ in range(_ROUNDS):
        decision = bandit.decide()
        nothing = dict.fromkeys(decision.arms, 0.0)
        bandit.feedback(decision.id, rewards=nothing, costs=nothing)
    made = bandit.decide_many(_ROUNDS)
    answers = [dict.fromkeys(decision.arms, 0.0) for decision in made]
    bandit.feedback_many([decision.id for decision in made], rewards=answers, costs=answers)
    return bandit


def _contextual(arguments: dict[str, Any], shape: Shape) -> Any:
    from quietarm.live.contextual.bandit import ContextualBandit

    if shape.sets:
        arguments["constraint"] = _constraint(shape.sets)
    elif shape.arms:
        arguments["arms"] = _ARMS
    bandit = ContextualBandit(
        dim=1, horizon=3 * _ROUNDS, predictions=shape.predictions, **arguments
    )
    name, row = (
        ("context", [1.0]) if shape.arms or shape.sets else ("actions", [[0.0], [1.0], [0.5]])
    )
    predicted = [0.5] * len(_ARMS) if shape.predictions else None
    many: dict[str, Any] = {name.removesuffix("s") + "s": [row] * _ROUNDS}
    many["predicted"] = predicted and [predicted] * _ROUNDS
    one: dict[str, Any] = {name: row, "predicted": predicted}
    nothing = 0.0 if shape.budget else None
    for _ in range(_ROUNDS):
        decision = bandit.decide(**one)
        if shape.sets:
            bandit.cancel(decision.id)
        else:
            bandit.feedback(decision.id, 0.0, nothing)
    bandit.probabilities(**many)
    ids = bandit.decide_many(**many).ids
    if not shape.sets:
        bandit.feedback_many(ids, [0.0] * _ROUNDS, [0.0] * _ROUNDS if shape.budget else None)
    if shape.budget:  # a list that is too long for its money
        short: Any = arguments | {"budget": _ROUNDS / 4, "privacy": None, "control": _ARMS[0]}
        ContextualBandit(dim=1, predictions=shape.predictions, **short).decide_many(**many)
    return bandit
