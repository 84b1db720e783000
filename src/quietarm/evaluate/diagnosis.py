"""Whether a log can answer the question put to it, in plain words."""

import numpy as np

from quietarm._checks import counted
from quietarm.evaluate.estimators import WeightedLog
from quietarm.evaluate.intervals import Terms, mean_interval, parts

FEWEST_ROWS, FEW_ROWS = 30, 100
FEWEST_EVENTS, FEW_EVENTS = 3, 10


def _coverage(weighted: WeightedLog) -> str | None:
    """Weights average 1 if the propensities are right and the log tries all the target does."""
    mean, log = weighted.mean_weight, weighted.log
    if abs(mean - 1) <= 0.02:
        return None

    def terms_of(part: slice) -> Terms:
        return (weights := weighted.weights[part]), 0 * weights, 0 * weights

    if 1 in mean_interval(terms_of, log.rows, level=0.999, effective_rows=log.rows):
        return None
    if mean > 1:
        return (
            f"its weights average {mean:.3g}, where they should average 1. The propensities or the "
            "target's probabilities are wrong, or more actions were on offer than the log shows "
            "(say how many with --actions)."
        )
    if (log.propensities == 1).all():
        return (
            "every propensity is 1, so the policy that wrote it never tried anything else. "
            "Log some decisions made at random."
        )
    return (
        f"its weights average {mean:.3g}, where they should average 1. About {1 - mean:.0%} of the "
        "target's choices are ones that the log never or hardly ever made, or the propensities "
        "are wrong. The estimates say nothing about those choices."
    )


def _events(weighted: WeightedLog) -> float:
    """How many equal rows, such as clicks, those with other than the usual reward are worth."""
    rewards, total, squares = weighted.log.rewards, 0.0, 0.0
    usual = np.quantile(rewards[:: max(len(rewards) // 1000, 1)], 0.5, method="lower")
    for part in parts(len(rewards)):
        weights = weighted.weights[part] * (rewards[part] != usual)
        total, squares = total + weights.sum(), squares + weights @ weights
    return total**2 / squares if squares else 0.0


def diagnose(weighted: WeightedLog) -> tuple[bool, list[str]]:
    """Whether the estimates can be relied on, and the warnings to show."""
    log, effective = weighted.log, weighted.effective_rows
    worth = f"for this target it is worth about {counted(round(effective), 'row')}, of {log.rows:,}"
    if not weighted.mean_weight:
        return False, ["This log cannot answer: the target never takes an action that it took."]
    faults = [fault] if (fault := _coverage(weighted)) else []
    if effective < FEWEST_ROWS:
        faults.append(f"{worth}. Log more decisions, or explore the target's choices more often.")
    events = _events(weighted)
    rests = f"the estimates rest on about {counted(round(events), 'row')} with an unusual reward"
    if not faults and round(events) < FEWEST_EVENTS:
        faults.append(f"{rests}, such as a click. Log more decisions.")
    warnings = [f"This log cannot answer: {fault}" for fault in faults]
    if FEWEST_ROWS <= effective < FEW_ROWS:
        warnings.append(f"The log is thin: {worth}, so treat the intervals as rough.")
    if not faults and (share := weighted.weights.max() / weighted.mean_weight / log.rows) > 0.05:
        warnings.append(f"One row carries {share:.0%} of the weight, and can swing the estimates.")
    if not faults and round(events) < FEW_EVENTS:
        warnings.append(f"The log is thin: {rests}, so treat them as rough.")
    return not faults, warnings
