"""From a log and a target to an evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from quietarm._checks import interval, number, one_of, positive, shown, whole
from quietarm._values import check_rows, listed
from quietarm.errors import InvalidInput
from quietarm.evaluate.diagnosis import diagnose
from quietarm.evaluate.estimators import ESTIMATORS, WeightedLog
from quietarm.evaluate.intervals import parts
from quietarm.evaluate.logs import LARGEST_REWARD, Log, read_log
from quietarm.evaluate.private import PrivateSums, private_ips
from quietarm.evaluate.result import Evaluation
from quietarm.evaluate.targets import Target, is_spec, target_for
from quietarm.privacy.noise import SecureNoise
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.tables import ReadOptions


def evaluate(
    log: Any,
    target: Any = "uniform",
    *,
    action: str | None = None,
    reward: str | None = None,
    propensity: str | float | None = None,
    context: Sequence[str] | None = None,
    actions: int | None = None,
    estimators: Sequence[str] | None = None,
    level: float = 0.95,
    seed: int = 0,
    privacy: Privacy | None = None,
    epsilon: float | None = None,
    visits: int = 1,
    reward_range: tuple[float, float] | None = None,
    max_weight: float | None = None,
    reading: ReadOptions | None = None,
) -> Evaluation:
    """Estimate the mean reward that a policy would have earned on a log of decisions.

    Args:
        log: A path, or a pandas or Polars frame, with a row for each decision.
        target: The policy to judge: "uniform"; a column with its chance of the logged action, or
            those values; "p_*" for a column an action; "choice:COLUMN"; "always:ACTION"; a spec to
            learn; a store; or a `ContextualBandit`.
        action: The column of the action taken, if its name is not a usual one.
        reward: The column of what it earned.
        propensity: The column of its chance of being taken, or one number for all rows.
        context: Columns known before the choice, for the doubly robust estimate.
        actions: How many actions were on offer, if the log may not show them all.
        estimators: Some of "ips", "snips", "dr" and "replay". By default, all.
        level: The confidence of the intervals.
        seed: Fixes the folds and the replay, and never the noise.
        privacy: Makes the estimate itself private. Only IPS is then given.
        epsilon: Short for `privacy=Privacy(epsilon, visits=visits)`.
        visits: With `epsilon`, the most rows that one person has.
        reward_range: For a private estimate, rewards are clipped to this. By default (0, 1).
        max_weight: For a private estimate, weights are capped at this. By default 20.
        reading: Settles what the file leaves open, such as its separator.

    >>> log = pl.DataFrame({"action": ["a", "a", "a", "b"] * 50, "reward": [0, 0, 0, 1] * 50,
    ...                     "propensity": [0.75, 0.75, 0.75, 0.25] * 50})
    >>> result = evaluate(log, "uniform")
    >>> result.estimates["ips"].value, result.logged.value, round(result.effective_sample_size)
    (0.5, 0.25, 150)
    """
    reading, privacy = reading or ReadOptions(), _privacy(privacy, epsilon, visits)
    check_rows(log=log, target=target)
    names = [estimators] if isinstance(estimators, str) else estimators
    names = [] if names is None else listed(names, "estimators")
    wanted = [one_of(name, ESTIMATORS, "The estimator") for name in names]
    actions = None if actions is None else whole(actions, "actions")
    seed = whole(seed, "seed", least=0)
    if not 0.5 <= (level := number(level, "level")) < 1:
        raise InvalidInput(f"level is {level:g}. It must be from 0.5 to below 1, such as 0.95.")
    if privacy is not None:
        _check_private(target, wanted, reading)
        bounds = _declared(reward_range, max_weight)
        # Merging spellings would let one row change how the others are read.
        reading = reading.model_copy(update={"exact_names": True})
    elif reward_range is not None or max_weight is not None:
        raise InvalidInput("A reward range and a weight cap need privacy. Add --epsilon.")
    columns: dict[str, Any] = {"action": action, "reward": reward, "propensity": propensity}
    decisions = read_log(log, reading, **columns, context=context, private=bool(privacy))
    if privacy is not None:
        sums = PrivateSums(privacy, SecureNoise())
        judged = _private_target(decisions, target, actions, sums)
        return private_ips(decisions, judged, sums, level=level, **bounds)
    if actions is not None and actions < len(decisions.actions):
        raise InvalidInput(f"actions is {actions}, but the log has {len(decisions.actions):,}.")
    if is_spec(target):
        from quietarm.evaluate.bandits import learnt_target

        decisions, judged = learnt_target(decisions, target)
    else:
        judged = _fixed_target(decisions, target, actions, private=False)
    return _exact(WeightedLog(decisions, judged, level=level, seed=seed), wanted, level)


def _privacy(privacy: Privacy | None, epsilon: float | None, visits: int) -> Privacy | None:
    if epsilon is None and visits != 1:
        raise InvalidInput("visits is a part of the guarantee. Add epsilon (flag: --epsilon).")
    if epsilon is not None and privacy is not None:
        raise InvalidInput("epsilon is short for privacy. Give one of them, not both.")
    return checked_privacy(privacy) if epsilon is None else Privacy(epsilon, visits=visits)


def _check_private(target: Any, wanted: list[str], reading: ReadOptions) -> None:
    if set(wanted) - {"ips"}:
        raise InvalidInput("Only the IPS estimate can be made private. Ask for no other.")
    if is_spec(target):
        raise InvalidInput(
            "A private estimate needs a target that is fixed beforehand, not a spec to learn. "
            "Warm-start a private bandit from other rows, and name its store."
        )
    if reading.missing == "skip":
        raise InvalidInput(
            "A private estimate cannot skip rows, as their number would show. "
            "Use --missing zero, or fix the cells."
        )


def _declared(reward_range: Any, max_weight: Any) -> dict[str, Any]:
    low, high = interval((0, 1) if reward_range is None else reward_range, "The reward range")
    cap = positive(20 if max_weight is None else max_weight, "The weight cap")
    if not high - low > 1 / LARGEST_REWARD or max(-low, high) > LARGEST_REWARD:
        raise InvalidInput(f"The reward range, {low:g} to {high:g}, is empty or too large.")
    if not 1 <= cap <= 1e9:
        raise InvalidInput(f"The weight cap is {cap:g}. It must be from 1 to 1e9.")
    return {"reward_range": (low, high), "max_weight": cap}


def _fixed_target(log: Log, target: Any, actions: int | None, *, private: bool) -> Target:
    if (found := target_for(log, target, actions=actions, private=private)) is not None:
        return found
    # Imported here, because other targets need not wait for Numba.
    from quietarm.evaluate.bandits import bandit_target, stored_target

    if hasattr(target, "decide"):
        return bandit_target(log, target, "the bandit's current policy", private=private)
    return stored_target(log, str(target), private=private)


def _private_target(log: Log, target: Any, actions: int | None, sums: PrivateSums) -> Target:
    """A target whose chance in one row does not depend on any other row."""
    if log.sampling is not None:
        raise InvalidInput("A private estimate cannot use a log that was thinned (pdrop).")
    if isinstance(target, str) and target == "uniform" and actions is None:
        if not log.table.find("allowed"):
            return sums.common_actions(log)
        if log.choices is None or np.isnan(log.choices).any():
            raise InvalidInput("Some row lists no actions as allowed. Give --actions for those.")
    return _fixed_target(log, target, actions, private=True)


def _by_action(weighted: WeightedLog) -> pl.DataFrame:
    log = weighted.log
    sums = np.zeros((3, len(log.actions)))
    for part in parts(log.rows):
        chosen = log.chosen[part].astype(np.intp)
        np.add.at(sums[0], chosen, 1.0)
        np.add.at(sums[1], chosen, log.rewards[part])
        np.add.at(sums[2], chosen, weighted.weights[part])
    counts, rewards, weights = sums
    columns = {
        "action": log.actions,
        "rows": counts.astype(np.int64),
        "mean reward": rewards / np.where(counts, counts, np.nan),
        "share in log": counts / log.rows,
        "share under target": weights / (weights.sum() or np.nan),
    }
    return pl.DataFrame(columns).fill_nan(None).sort("rows", descending=True, maintain_order=True)


def _exact(weighted: WeightedLog, wanted: list[str], level: float) -> Evaluation:
    log, wanted = weighted.log, wanted or list(ESTIMATORS)
    estimates = {name: getattr(weighted, name)() for name in wanted}
    reliable, warnings = diagnose(weighted)
    used = ", ".join(f"{role} = {shown(column)}" for role, column in log.columns.items())
    notes = [f"Columns used: {used}."]
    if "dr" in wanted:
        more = len(log.context) - 4
        listed = ", ".join(map(shown, log.context[:4])) + f" and {more:,} more" * (more > 0)
        context = listed or "none. Name columns known before the choice with --context"
        notes.append(f"Context for the doubly robust model: {context}.")
    compared = "snips" in wanted
    return Evaluation(
        log=log.table.name,
        target=weighted.target.description,
        rows=log.rows,
        estimates=estimates,
        level=level,
        reliable=reliable,
        warnings=[*warnings, *log.table.warnings],
        notes=[*notes, *weighted.target.notes, *log.table.notes],
        effective_sample_size=weighted.effective_rows,
        mean_weight=weighted.mean_weight,
        largest_weight=float(weighted.weights.max()),
        logged=weighted.logged() if compared else None,
        gain=weighted.gain() if compared else None,
        actions=_by_action(weighted),
    )
