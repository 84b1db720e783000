"""Columns that were recorded after the choice, and so must not be features."""

from dataclasses import replace

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import SURE, Column, crossed
from quietarm.draft.roles import Roles
from quietarm.draft.trial import only_with
from quietarm.draft.vocabulary import is_just, rank

AFTER = "it seems to be recorded after the choice"
_TOO_GOOD = 0.9  # the area under the ROC curve of one column


def _separation(column: Column, high: np.ndarray) -> float:
    """The chance that the column ranks a row with a high reward above one with a low reward."""
    own = column.groups(10)
    if column.numeric:
        edges = np.unique(np.nanquantile(column.values, np.linspace(0, 1, 41)))
        own = np.searchsorted(edges, column.values)
    low, top = crossed(own, high.astype(int)).T
    if not column.numeric or not column.filled.all():
        order = np.argsort(top / np.maximum(low + top, 1))
        low, top = low[order], top[order]
    area = top @ (low.cumsum() - low / 2) / (top.sum() * low.sum())
    return float(max(area, 1 - area))


def leave_out_outcomes(roles: Roles, reward: Column) -> list[str]:
    """Leave out columns named like outcomes, and those that give the reward away, with warnings."""
    warnings, high = [], reward.values > np.median(reward.values)
    high = high if high.any() else reward.values > reward.values.min()
    for column in roles.free:
        is_named = rank(column.name, usual.AFTERWARDS + usual.DELAYS) is not None
        if (is_named or is_just(column.name, usual.EVENTS[:2])) and not column.is_earlier:
            roles.left_out.setdefault(column, AFTER)
    for column in roles.features():
        if column.is_earlier or not (high.any() and column.levels):
            continue
        telling = column.dependence(1 * high)[1] < SURE and _separation(column, high) > _TOO_GOOD
        rules_out = column.is_flag and only_with(column, replace(reward, values=1.0 * ~high))
        if not (telling or rules_out or only_with(column, reward)):
            continue
        remedy = "Keep it only if it is known beforehand."
        if column in roles.free:
            roles.left_out[column] = "it gives the reward away"
            remedy = "It is left out. If it is known beforehand, list it with --feature."
        warnings.append(
            f"{shown(column.name)} all but gives the reward away, so it may well be recorded after "
            f"the choice. As a feature it would make a study look far better than the campaign. "
            f"{remedy}"
        )
    return warnings


def leave_out_uneven(roles: Roles, given: np.ndarray, strata: np.ndarray, trusted: bool) -> bool:
    """Whether the arms look random. If so, a column that differs between them is an effect."""
    features = [column for column in roles.features() if column in roles.free]
    uneven = [column for column in features if column.dependence(given, strata)[1] < SURE]
    if randomised := len(uneven) <= max(len(features) / 3, trusted):
        roles.left_out |= dict.fromkeys(uneven, f"it differs between the arms, so {AFTER}")
    return randomised
