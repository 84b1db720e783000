"""Contextual bandits as targets: one in hand, one in a store, or one learnt from the log."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from quietarm._addresses import is_database_address
from quietarm._checks import shown
from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.evaluate.intervals import parts
from quietarm.evaluate.logs import Log
from quietarm.evaluate.targets import Target
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.status import open_for_reading
from quietarm.simulate.contextual.from_table import declared_features
from quietarm.spec.contextual import ContextualTable
from quietarm.spec.jobs import read_spec
from quietarm.spec.load import job_of
from quietarm.tables import Table
from quietarm.tables.table import EMPTY_NAME

_SEEN_BEFORE = "If the bandit learnt from these same rows, the estimates flatter it."
_OF_THE_MODEL = (
    *("dim", "features", "arms", "reward_range", "max_norm", "intercept", "unknown_categories"),
    *("privacy", "policy", "options", "horizon", "seed", "allow_leaks", "predictions"),
)


def _vectors(table: Table, column: str) -> np.ndarray:
    """A column of lists, or of JSON text, as objects. A gap is None."""
    vectors = np.empty(table.rows, object)
    try:
        for row, cell in enumerate(table.cells(column).to_list()):
            vectors[row] = json.loads(cell) if isinstance(cell, str) else cell
    except json.JSONDecodeError:
        raise InvalidInput(f"{table.place(row, column)} must be a list such as [1, 2].") from None
    return vectors


def _predictions(log: Log, bandit: ContextualBandit) -> np.ndarray | None:
    """Each row's predicted rewards, for a bandit that starts from them."""
    if not bandit.tracker.settings.get("predictions"):
        return None
    names = [f"predicted.{arm}" for arm in bandit.arms or ()]
    if not names or not all(map(log.table.find, names)):
        raise InvalidInput(
            f"The bandit starts from predictions, so {log.table.name} needs a column "
            f"predicted.ARM for each named arm. {log.table.listing()}"
        )
    return np.column_stack([log.table.numbers(name) for name in names])


def _feature(table: Table, name: str, declared: dict[str, Any]) -> np.ndarray:
    column = table.find(f"context.{name}") or name
    if "vector" in declared:
        return _vectors(table, column)
    if "range" in declared:
        return table.numbers(column, gaps=True)
    values = table.names(column, gaps=True)
    gaps = [gap for gap in (EMPTY_NAME, "?") if gap not in declared["categories"]]
    return np.where(np.isin(values, gaps), np.array(None), values)


def _contexts(log: Log, bandit: ContextualBandit) -> np.ndarray | dict[str, np.ndarray]:
    """Every row's context, as this bandit takes it."""
    settings = bandit.tracker.settings
    if settings["features"]:
        given = [
            (name, about) for name, about in settings["features"] if "interaction" not in about
        ]
        return {name: _feature(log.table, name, about) for name, about in given}
    columns = [name for name in log.context if not name.startswith("predicted.")]
    if len(columns) != settings["dim"]:
        raise InvalidInput(
            f"The bandit takes {settings['dim']} features, but the log's context has "
            f"{len(columns)}. Name each in order with --context. {log.table.listing()}"
        )
    return np.column_stack([log.table.numbers(column) for column in columns])


def _rows_of(contexts: Any, part: slice) -> Any:
    if isinstance(contexts, dict):
        return {name: values[part] for name, values in contexts.items()}
    return None if contexts is None else contexts[part]


def _action_sets(log: Log, bandit: ContextualBandit) -> list[Any]:
    """The features of every action in each row, for a bandit that has no named arms."""
    declared = bandit.tracker.settings["features"] or ()
    names = [name for name, about in declared if "interaction" not in about]
    try:
        sets = [json.loads(cell) for cell in log.table.cells("actions")]
        return [[dict(zip(names, a, strict=True)) for a in row] for row in sets] if names else sets
    except (TypeError, json.JSONDecodeError) as error:
        raise InvalidInput(
            f"{log.table.name}, column 'actions' must hold each row's actions as a JSON matrix."
        ) from error


def _places(log: Log, arms: list[str]) -> np.ndarray:
    """The bandit's index for each of the log's actions, or -1 if it has no such arm."""
    known = {arm: place for place, arm in enumerate(arms)}
    return np.array([known.get(action, -1) for action in log.actions])


def _in_log_order(log: Log, part: slice, arms: list[str], ask: Any) -> np.ndarray:
    """Put the rows' offers to `ask` in the bandit's order, and its chances back in the log's."""
    places, offered, allowed = _places(log, arms), log.offered(part), None
    known = places >= 0
    if offered is not None:
        allowed = np.zeros((len(offered), len(arms)), bool)
        allowed[:, places[known]] = offered[:, known]
    return ask(allowed)[:, places] * known


def bandit_target(
    log: Log, bandit: Any, description: str, note: str = _SEEN_BEFORE, *, private: bool = False
) -> Target:
    """The policy that a bandit would follow now. Asking it records nothing."""
    if not isinstance(bandit, ContextualBandit):
        raise InvalidInput("Only a contextual bandit can be a target: it has probabilities.")
    if bandit.tracker.settings.get("constraint"):
        raise InvalidInput(
            "A bandit that gives sets of arms cannot be a target. Judge one set, with "
            "always:SET, or give a column with the target's chance of each logged set."
        )
    if private:
        if not (own := bandit.guarantee).private:
            raise InvalidInput(
                "This bandit learnt without a privacy guarantee, so an estimate of its policy "
                "could reveal what it learnt from. Use a private bandit, or drop --epsilon."
            )
        note += f" Its ε = {own.epsilon:g} and δ = {own.delta:g} then add to this estimate's."
    chances, predicted = np.empty((log.rows, len(log.actions))), _predictions(log, bandit)
    if bandit.arms is None:
        for row, actions in enumerate(_action_sets(log, bandit)):
            chances[row] = _in_log_order(
                log,
                slice(row, row + 1),
                [str(place) for place in range(len(actions))],
                lambda allowed, rows=actions: bandit.probabilities(actions=[rows], allowed=allowed),
            )
    else:
        contexts = _contexts(log, bandit)
        for part in parts(log.rows, 16 * len(bandit.arms)):
            chances[part] = _in_log_order(
                log,
                part,
                [str(arm) for arm in bandit.arms],
                lambda allowed, rows=part: bandit.probabilities(
                    contexts=_rows_of(contexts, rows),
                    predicted=_rows_of(predicted, rows),
                    allowed=allowed,
                ),
            )
    return Target(
        description, chances[np.arange(log.rows), log.chosen], chances.__getitem__, [note]
    )


def stored_target(log: Log, store: str, *, private: bool) -> Target:
    """A store's current policy. A URL is not repeated, as it may hold a password."""
    name = "the store" if is_database_address(store) else Path(store).name
    with open_for_reading(store) as bandit:
        return bandit_target(log, bandit, f"the current policy of {name}", private=private)


def _arguments(path: Path, log: Log) -> dict[str, Any]:
    """The arguments of a spec's model. What a spec for a study leaves out comes from the log."""
    if job_of(path) != "contextual":
        raise InvalidInput(f'{path.name} cannot be a target. It needs job = "contextual".')
    if (spec := read_spec(path)).site():
        raise InvalidInput(f"{path.name} joins a federation. Name its store as the target.")
    found: dict[str, Any] = {"arms": log.actions}
    if (problem := spec.problem) is not None:
        if not isinstance(problem, ContextualTable):
            raise InvalidInput(f'{path.name} cannot be a target. It needs kind = "table".')
        if "features" not in spec.declared():
            if not (features := problem.features or log.context):
                raise InvalidInput(f"{path.name} names no features. Declare them under [features].")
            found["features"] = declared_features(log.table, features)
        found["reward_range"] = min(log.rewards.min(), 0), log.rewards.max() or 1
    return {key: value for key, value in spec.arguments(**found).items() if key in _OF_THE_MODEL}


def learnt_target(log: Log, spec: Any) -> tuple[Log, Target]:
    """The later half of the log, and the policy that the spec learns from the earlier half."""
    path, half = Path(spec), log.rows // 2
    if not half:
        raise InvalidInput(f"{log.table.name} has one row: too few to learn from and to test on.")
    arguments = _arguments(path, log)
    used = {log.table.find(name) for name in arguments.get("features") or ()}
    if outcomes := used & set(log.columns.values()):
        raise InvalidInput(f"{path.name}: {shown(outcomes.pop())} cannot be a feature. Remove it.")
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        bandit = ContextualBandit(**arguments)
    arms = bandit.arms or ()
    places = _places(log, [str(arm) for arm in arms])[log.chosen[:half]]
    if (places < 0).any():
        stray = log.actions[log.chosen[places.argmin()]]
        raise InvalidInput(f"{path.name} lacks the log's action {shown(stray)}. Add it to arms.")
    rewards, (low, high) = log.rewards[:half], bandit.tracker.settings["reward_range"]
    contexts = _rows_of(_contexts(log, bandit), slice(half))
    given, predicted = (
        [arms[place] for place in places],
        _rows_of(_predictions(log, bandit), slice(half)),
    )
    bandit.warm_start(contexts=contexts, arms=given, rewards=rewards, predicted=predicted)
    privacy = arguments["privacy"]
    noise = (
        f"at ε = {privacy.epsilon:g}, with fresh noise each time" if privacy else "with no noise"
    )
    note = (
        f"The policy was learnt from the first {half:,} rows {noise}, and is judged on the rest. "
        f"For learning, {((rewards < low) | (rewards > high)).sum():,} rewards were clipped."
    )
    note += " It keeps to no budget." * (read_spec(path).budget is not None)
    later = log.after(half, "that the policy was learnt from")
    return later, bandit_target(later, bandit, f"the policy that {path.name} learns", note)
