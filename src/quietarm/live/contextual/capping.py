"""`arm_caps` with features, where who got which arm is private."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quietarm.design.shares import Shares, caps_stop
from quietarm.errors import InvalidInput
from quietarm.money.caps import PrivateCaps
from quietarm.privacy.noise import Noise
from quietarm.settings.contextual import ContextualSettings

# Chooses afresh for the rows of a batch from this one on, leaving out the arms at these places.
ChooseAgain = Callable[[int, np.ndarray], None]
# Whether each of these rows of a batch gives each of the arms at these places.
Holding = Callable[[np.ndarray, np.ndarray], np.ndarray]


def caps_of(settings: ContextualSettings, shares: Shares) -> PrivateCaps | None:
    """The counters of the capped arms, if there are any."""
    if not (caps := settings.arm_caps):
        return None
    names = list(map(str, settings.arm_names or ()))
    if len(caps) == len(names):
        raise InvalidInput("arm_caps caps every arm. Leave one without a cap, such as a control.")
    if stop := caps_stop(settings, shares.caps):
        stop = replace(stop, mechanism=replace(stop.mechanism, purpose="the caps on arms"))
    return PrivateCaps(np.array(list(map(names.index, caps))), np.array([*caps.values()]), stop)


def within_caps(caps: PrivateCaps, mask: np.ndarray, covered: list[bool]) -> np.ndarray:
    """The mask, with no capped arm for a person who has had their visits and cannot be counted."""
    if not (able := np.delete(mask, caps.places, axis=1).any(axis=1)).all():
        raise InvalidInput(
            f"Only capped arms are allowed{f' in row {able.argmin()}' if len(mask) > 1 else ''}, "
            "and they may run out. Allow one that has no cap and is not paused, or use control=."
        )
    if all(covered):
        return mask
    mask = np.broadcast_to(mask, (len(covered), mask.shape[1])).copy()
    mask[:, caps.places] &= np.array(covered)[:, None]
    return mask


def count_uses(
    caps: PrivateCaps, holding: Holding, chosen: np.ndarray, again: ChooseAgain, noise: Noise
) -> bool:
    """Count the arms of the `chosen` rows, and say whether one of the arms closed.

    When an arm closes in the middle of a batch, the rest of the batch is chosen `again`.
    """
    rows, closed = np.flatnonzero(chosen), False
    while len(rows := rows[caps.take(holding(rows, caps.places), noise) :]):
        again(int(rows[0]), caps.closed)
        closed = True
    return closed
