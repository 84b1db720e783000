"""Where features are centred and how they are stretched before they are summed.

A frame is a square matrix F that maps (1, features) to z = (1, u). The sums say most about the
slopes when u is centred, has a length near 1 and varies alike in all directions. Declared ranges
give the first frame, and releases give better ones where features are skewed or correlated.
"""

from typing import NamedTuple

import numpy as np

from quietarm.algorithms.logistic.policy.evidence import FrameTotals
from quietarm.algorithms.logistic.policy.grams import likely_moments
from quietarm.algorithms.logistic.releases import RowLayout
from quietarm.policies.contextual.ridge import cleaned

# The typical length of u. Below 1, the intercepts gain more than the slopes lose.
LENGTH = 0.85
# And in a pilot batch, which is too small to show slopes and is spent on the arms' mean rewards.
PILOT_LENGTH = 0.5
# Variances below this share of the mean one are not stretched in full, as they seldom matter.
_FLOOR = 0.2
# A new frame starts its sums afresh, so it must promise this many times the information.
_GAIN = 1.5


class Spread(NamedTuple):
    """The mean and covariance of features, and the covariance's standard error."""

    mean: np.ndarray
    covariance: np.ndarray
    doubt: float

    def before(self, frame: np.ndarray) -> "Spread":
        """The spread of the features, if this is the spread of u in that frame."""
        back = np.linalg.inv(frame)[1:]
        covariance = back[:, 1:] @ self.covariance @ back[:, 1:].T
        return Spread(back @ np.append(1, self.mean), covariance, self.doubt)


def frame_of(centre: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """The frame in which u = stretch · (features - centre)."""
    frame = np.eye(1 + len(centre))
    frame[1:, 0], frame[1:, 1:] = -stretch @ centre, stretch
    return frame


def first_frame(layout: RowLayout, length: float = LENGTH) -> np.ndarray:
    """The frame for features that are spread evenly over what was declared."""
    features, predicted = len(layout.centre), int(layout.predictions)
    each = length / np.sqrt(features + 2 * predicted)
    stretch = [each * np.sqrt(features) / layout.length] * features + [0.15, 2 * each] * predicted
    return frame_of(np.append(layout.centre, [-1.5, 0.0] * predicted), np.diag(stretch))


def declared_spread(layout: RowLayout) -> Spread:
    """The spread of the features that the first frame expects."""
    dim = len(layout.columns)
    return Spread(np.zeros(dim), np.eye(dim) * LENGTH**2 / dim, 1.0).before(first_frame(layout))


def likely_spread(totals: FrameTotals, expected: Spread) -> Spread:
    """How u is spread over all models' people: as `expected`, but for what stands out."""
    gram, noise = totals.gram.sum(axis=(0, 1)), totals.noise.sum()
    dim = len(gram) - 1
    doubt = np.sqrt(noise * dim) + 4 * dim
    share = float(doubt / (max(gram[0, 0], 0) + doubt))
    mean, covariance = likely_moments(gram, noise, expected.mean, expected.covariance)
    values, vectors = np.linalg.eigh(covariance)
    covariance = (vectors * np.maximum(values, 0)) @ vectors.T
    mean += share * (expected.mean - mean)
    covariance += share * (expected.covariance - covariance)
    return Spread(mean, covariance, min(share, expected.doubt))


def cleaned_spread(totals: FrameTotals, expected: Spread | None) -> Spread:
    """The first version's spread of u, which leans on the frame if nothing is `expected`."""
    gram, noise = totals.gram.sum(axis=(0, 1)), totals.noise.sum()
    dim = len(gram) - 1
    doubt = np.sqrt(noise * dim) + 4 * dim
    count = max(gram[0, 0], 0) + doubt
    mean = gram[0, 1:] / count
    scatter = gram[1:, 1:] - count * np.outer(mean, mean)
    values, vectors = cleaned(scatter, np.asarray(noise / 2))
    share = float(doubt / count)
    if expected is None:
        values = (values + doubt * LENGTH**2 / dim) / count
        return Spread(mean, (vectors * values) @ vectors.T, share)
    covariance = (vectors * values / count) @ vectors.T + share * expected.covariance
    return Spread(mean + share * expected.mean, covariance, share)


def whitening(covariance: np.ndarray) -> np.ndarray:
    """A stretch that evens variances out and makes them add up to 1. It spares the smallest."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 1e-300)
    gains = 1 / (values + _FLOOR * values.mean())
    return (vectors * np.sqrt(gains / (gains @ values))) @ vectors.T


def better_frame(frame: np.ndarray, features: Spread) -> np.ndarray | None:
    """A frame that is worth the change, if there is one."""
    mean = frame[1:] @ np.append(1, features.mean)
    covariance = frame[1:, 1:] @ features.covariance @ frame[1:, 1:].T
    stretch, values = LENGTH * whitening(covariance), np.linalg.eigvalsh(covariance)
    now = np.maximum(values, 1e-300) / (1 + values.sum() + mean @ mean) ** 2
    then = np.maximum(np.linalg.eigvalsh(stretch @ covariance @ stretch), 1e-300)
    # Each direction counts by its share of the variance after the change.
    gain = then @ np.log(then / (1 + LENGTH**2) ** 2 / now) / then.sum()
    better = frame_of(mean, stretch) @ frame
    worthwhile = gain > np.log(_GAIN) + 2 * min(features.doubt, 0.5)
    return better if worthwhile and 1e-4 < np.abs(better[1:, 1:]).max() < 1e4 else None
