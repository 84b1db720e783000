"""Whether a log can answer the question put to it, in plain words."""

import numpy as np

from quietarm.evaluate.estimators import Weighted
from quietarm.evaluate.intervals import Terms, mean_interval
from quietarm.tables.table import counted

FEWEST_ROWS, FEW_ROWS = 30, 100


def _coverage(weighted: Weighted) -> str | None:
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


def diagnose(weighted: Weighted) -> tuple[bool, list[str]]:
    """Whether the estimates can be relied on, and the warnings to show."""
    log, effective = weighted.log, weighted.effective_rows
    worth = f"for this target it is worth about {counted(round(effective), 'row')}, of {log.rows:,}"
    if not weighted.mean_weight:
        return False, ["This log cannot answer: the target never takes an action that it took."]
    faults = [fault] if (fault := _coverage(weighted)) else []
    if effective < FEWEST_ROWS:
        faults.append(f"{worth}. Log more decisions, or explore the target's choices more often.")
    warnings = [f"This log cannot answer: {fault}" for fault in faults]
    if FEWEST_ROWS <= effective < FEW_ROWS:
        warnings.append(f"The log is thin: {worth}, so treat the intervals as rough.")
    if not faults and (share := weighted.weights.max() / weighted.mean_weight / log.rows) > 0.05:
        warnings.append(f"One row carries {share:.0%} of the weight, and can swing the estimates.")
    usual = np.quantile(log.rewards[:: max(log.rows // 1000, 1)], 0.5, method="lower")
    unusual = np.count_nonzero((log.rewards != usual) & (weighted.weights > 0))
    if not faults and unusual < 10:
        warnings.append(
            f"Only {unusual} of the rows that count have a reward other than the usual one, "
            "so the estimates rest on very little."
        )
    return not faults, warnings
