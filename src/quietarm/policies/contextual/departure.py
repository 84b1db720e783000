"""How far a site's true weights depart from a federation's, going by the site's own releases.

A site's weights are the shared ones, plus their error, plus a departure. A few hypotheses say what
that is: none, a mild one, one that leaves nothing in common, and one that reverses the shared
model's contrasts between arms. The marginal likelihood of the site's own sums weighs them. Voters
follow each in proportion, so a site goes on trying other arms until its own evidence settles it.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

# Each hypothesis's prior chance; the mean and the standard deviation of the multiple of the shared
# contrasts that it adds; that of every weight, as a multiple of a contrast's; and the level's.
HYPOTHESES = (
    (0.45, 0, 0, 0, 0.1),
    (0.37, 0, 0, 0, 0.8),
    (0.05, 0, 0.7, 0.5, 0.4),
    (0.03, -1, 0.5, 1.5, 0.4),
    (0.1, -2, 0.8, 0.1, 0.15),
)
_CHANCES, _ALONG, _ALONG_SPREAD, _ACROSS, _LEVEL = np.transpose(HYPOTHESES)
# In the first so many, a site is like the rest, though its mean reward may differ.
_ALIKE = 2
# Below this chance of a departure, a site acts on the shared model as it is.
_NEGLIGIBLE = 0.25
# The cosine between a site's contrasts and the shared ones, below which they call for other arms.
_AGREEING = 0.5


class SharedModel(NamedTuple):
    """A federation's posterior. `level` is the place of the intercept, if there is one."""

    mean: np.ndarray  # (models, dim)
    covariance: np.ndarray  # (models, dim, dim)
    level: int | None

    @property
    def contrasts(self) -> np.ndarray:
        """The part of the weights that decides between actions."""
        return _contrasts(self.mean)


class Departure(NamedTuple):
    """A site's weights are `mean`, plus `joint` and `own` times standard normal vectors."""

    mean: np.ndarray  # (models, dim)
    joint: np.ndarray  # (models, dim, 2): the same two numbers move every model
    own: np.ndarray  # (models, dim, dim)
    unlike: float  # the chance that the shared model chooses badly for this site
    chances: np.ndarray  # of each hypothesis
    means: np.ndarray  # (hypotheses, models, dim)

    def offsets(self, voters: int) -> np.ndarray:
        """(models, dim, voters): from `mean` to that of the hypothesis which each voter follows."""
        # Voters come in mirrored halves, so neighbours in this order share a hypothesis.
        ranks = np.arange(voters).reshape(-1, 2).T.ravel()
        followed = np.searchsorted(self.chances.cumsum(), (voters - ranks - 0.5) / voters)
        return np.moveaxis(self.means[followed] - self.mean, 0, -1)


def departure(shared: SharedModel, precision: np.ndarray, pull: np.ndarray) -> Departure | None:
    """A site's posterior, or None if its own evidence adds nothing to the shared one.

    The site's log likelihood of a change δ to the shared weights is -δᵀHδ/2 + hᵀδ, with a
    `precision` H and a `pull` h for each model.
    """
    # A lying member's sums can make the shared weights too large for floats to compare with.
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        found = _departure(shared, precision, pull)
        if found and all(np.isfinite(part).all() for part in found):
            return found
    return None


def _departure(shared: SharedModel, precision: np.ndarray, pull: np.ndarray) -> Departure | None:
    mean, covariance, level = shared
    contrasts, identity = shared.contrasts, np.eye(mean.shape[1])
    size = np.mean(contrasts**2) + np.einsum("mii->", covariance) / mean.size
    directions = np.zeros((len(_CHANCES), *mean.shape, 2))
    directions[..., 0] = _ALONG_SPREAD[:, None, None] * contrasts
    if level is not None:
        directions[..., level, 1] = _LEVEL[:, None]
    starts = _ALONG[:, None, None] * contrasts
    pulled, pull = pull, pull - _times(precision, starts)
    prior = covariance + (size * _ACROSS**2)[:, None, None, None] * identity
    inner = identity + prior @ precision
    own = np.linalg.solve(inner, prior)
    left, left_pull = precision - precision @ own @ precision, pull - _times(precision @ own, pull)
    joint = np.linalg.inv(np.eye(2) + (directions.mT @ left @ directions).sum(axis=1))
    joint_pull = _times(directions.mT, left_pull).sum(axis=1)
    amounts = _times(joint, joint_pull)
    scores = (pull * _times(own, pull)).sum(axis=(1, 2)) - np.linalg.slogdet(inner)[1].sum(axis=1)
    scores += (starts * (pulled + pull)).sum(axis=(1, 2))
    scores += (amounts * joint_pull).sum(axis=1) + np.linalg.slogdet(joint)[1]
    chances = _CHANCES * np.exp((scores - scores.max()) / 2)
    chances /= chances.sum()
    through = directions - own @ precision @ directions
    shifts = starts + _times(through, amounts[:, None]) + _times(own, pull)
    # The shared weights already hold the site's evidence. It is worth more than that only where the
    # others' sums are mostly noise, as they are for a large site among tiny ones.
    share = np.einsum("mij,mji->", precision, covariance) / mean.size
    shifts[:_ALIKE] *= np.clip(2 * share - 0.6, 0, 1)
    if chances[_ALIKE:].sum() < _NEGLIGIBLE and not shifts[0].any():
        return None
    theirs, best = _contrasts(mean + shifts), chances.argmax()
    agreement = (theirs * _times(precision, contrasts)).sum(axis=(1, 2))
    lengths = (theirs * _times(precision, theirs)).sum(axis=(1, 2))
    lengths *= (contrasts * _times(precision, contrasts)).sum()
    disagrees = agreement < _AGREEING * np.sqrt(np.maximum(lengths, 0))
    return Departure(
        mean + np.tensordot(chances, shifts, 1),
        through[best] @ _root(joint[best]),
        _root(own[best]),
        float(chances[_ALIKE:] @ disagrees[_ALIKE:]),
        chances,
        mean + shifts,
    )


def _contrasts(weights: np.ndarray) -> np.ndarray:
    """With one model for all actions, every weight is a contrast."""
    return weights - weights.mean(axis=-2, keepdims=True) * (weights.shape[-2] > 1)


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.mT


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
