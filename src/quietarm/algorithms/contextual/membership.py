"""What belonging to a federation changes in a site's guarantee, and in the vector that it sends.

The site adds the agreed noise, which the others rely on. Where it needs that noise to protect its
people better, as it has spent part of its ε on other things, it scales its sums down.

Sums times a weight w, rounded down, have w times the sensitivity, plus two things that do not
shrink with it: at most 1 for rounding in each sum that a person moves, and the slack that noise in
shares is calibrated with. A weight below 1 is lowered by `room`, which covers both.
"""

import math
from dataclasses import replace

import numpy as np

from quietarm.federation.sharing import Sharing
from quietarm.privacy.guarantee import Guarantee, Mechanism

# A weight is a whole number of steps, of which this many make 1.
WHOLE = 2**16
_SEVERAL_SITES = "Each site counts its own visits, so a person at several sites is covered less."
_OWN_RELEASE = "A site also releases its sums to itself, with the full noise and within the same ε."
_PAST_ROWS = "A warm start's past rows go into a sync as other people do. Each is one visit."


class Membership:
    """For the sites that one process holds. `warm` says which have had their warm start.

    `agreed` is the federation's noise. `limited` is the noise that would fit what a site has left
    of the guarantee, if that is less than the whole.
    """

    def __init__(self, sites: int, agreed: Mechanism | None, limited: Mechanism | None) -> None:
        self.warm, self._limited, self._most = np.zeros(sites, bool), limited, 1.0
        self.past_syncs = np.ones(sites, np.int64)  # those that the past rows went into
        if agreed and limited:
            self._most = agreed.scale / agreed.sensitivity * limited.sensitivity / limited.scale

    def weights(self, own: np.ndarray, size: int, shares: int) -> tuple[np.ndarray, np.ndarray]:
        """The weights of what each site sends and keeps, if it spends these parts on its `own`."""
        return split_weights(self._most, own, room(size, shares))

    def guarantee(self, alone: Guarantee, sharing: Sharing, *, own_release: bool) -> Guarantee:
        """What a member is promised, given the promise of the same noise at a site alone."""
        (noise,), notes = alone.mechanisms, [_SEVERAL_SITES]
        if limited := self._limited:
            sensitivity = limited.sensitivity * noise.scale / limited.scale
            noise = replace(limited, scale=noise.scale, sensitivity=sensitivity)
        others = "not the other sites, and not a coordinator"
        if sharing.aggregation == "secure":
            notes.append(f"Each site adds 1/{sharing.shares} of the noise's variance, under masks.")
            others = (
                f"and, as a sum is opened for at least {sharing.quorum} sites, "
                f"that at most {sharing.colluders} of them collude with the coordinator"
            )
        notes += [_OWN_RELEASE] * own_release + [_PAST_ROWS] * bool(self.warm.any())
        return replace(
            alone,
            epsilon=noise.epsilon,
            delta=noise.delta,
            mechanisms=(noise,),
            trusted=f"a person's own site and its store; {others}",
            notes=tuple(notes),
        )


def room(size: int, shares: int) -> float:
    """A bound on what does not shrink, as a share of the sensitivity of `size` sums."""
    return 1e-4 + 3e-7 * shares * math.sqrt(size)


def split_weights(most: float, second: np.ndarray, room: float) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of weights whose squares add up to at most `most`², and have the shares `second`.

    >>> [(each / WHOLE).round(2).tolist() for each in split_weights(1, np.array([0, 0.36]), 0.01)]
    [[1.0, 0.79], [0.0, 0.59]]
    """
    weights = most * np.sqrt([1 - second, second])
    steps = (WHOLE * np.where(weights == 1, 1, np.maximum(weights - room, 0))).astype(np.int64)
    return steps[0], steps[1]


def weighted(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row of `sums` times its weight, rounded down. It cannot overflow."""
    high, low = np.divmod(sums, WHOLE)
    return high * weights[:, None] + low * weights[:, None] // WHOLE
