"""What the logistic policy may know: noisy weighted moments, batch by batch.

A model's sums are one block for each cell. With z = (1, u) for a person's features u in the
batch's frame, and the weight W = 1/‖z‖², a block holds ΣWyz and ΣW(1 - y)z for each outcome y in
[0, 1], and then the upper triangle of ΣWuuᵀ. Where people are sorted into cells, u is empty.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import numpy as np

# What a real 1 is worth in the integer sums.
UNIT = 2**30
_MOST_BATCHES = 48


class RowLayout(NamedTuple):
    """What the declarations say about a row of scaled features, and about the rewards.

    A row holds the features, then a constant if there is an intercept, and then two numbers if
    there are predictions: their mean log odds over the arms, and how far this arm's is above that.
    """

    centre: np.ndarray  # where the features of an evenly spread population would have their mean
    length: float  # and their typical distance from it
    constant: float  # or 0 if there is none
    predictions: bool
    rewards: tuple[float, float]  # the scaled rewards that count as outcomes of 0 and 1
    per_arm: bool
    cells: np.ndarray | None = None  # every possible row of features, if there are few
    strides: np.ndarray | None = None  # a row's product with these is its place in `cells`

    @property
    def columns(self) -> np.ndarray:
        """The places of a row that the model reads."""
        features = len(self.centre)
        places = np.arange(features + 2 * self.predictions)
        places[features:] += bool(self.constant)
        return places

    @property
    def width(self) -> int:
        """The length of a row."""
        return len(self.centre) + bool(self.constant) + 2 * self.predictions


class CostModel(NamedTuple):
    """An arm costs `fixed`, plus `per_reward` and `span` times its two outcomes."""

    fixed: np.ndarray
    per_reward: np.ndarray
    span: np.ndarray


class Blocks(NamedTuple):
    """The layout of the sums, and the part of a person's allowance that each entry gets."""

    models: int
    cells: int
    dim: int  # the length of u
    outcomes: tuple[float, ...]  # the weight of the reward, and of the cost if that is learnt
    play: float  # the weight of each arm in a person's set

    @property
    def block_size(self) -> int:
        """The number of sums in one cell of one model."""
        return 2 * len(self.outcomes) * (1 + self.dim) + self.dim * (self.dim + 1) // 2

    @property
    def size(self) -> int:
        """The number of sums."""
        return self.models * self.cells * self.block_size

    def split(self, sums: np.ndarray, outcome: int) -> tuple[np.ndarray, np.ndarray]:
        """Blocks along the last axis as ΣWzzᵀ and ΣWyz, in units of one person."""
        width = 1 + self.dim
        start, real = 2 * outcome * width, sums / (UNIT * self.play)
        weights = self.outcomes[outcome] * entry_weights(width)
        moment = real[..., start : start + width] / weights
        gram = np.empty((*sums.shape[:-1], width, width))
        gram[..., 0, :] = moment + real[..., start + width : start + 2 * width] / weights
        gram[..., :, 0] = gram[..., 0, :]
        row, column, weights = _triangle(self.dim)
        triangle = real[..., 2 * len(self.outcomes) * width :] / weights
        gram[..., row, column] = gram[..., column, row] = triangle
        return gram, moment


@cache
def _triangle(dim: int) -> tuple[np.ndarray, ...]:
    """The row and column in ΣWzzᵀ of each entry of ΣWuuᵀ that is kept, and its weight."""
    row, column = np.triu_indices(dim)
    return row + 1, column + 1, np.where(row == column, 1, np.sqrt(2))


@cache
def entry_weights(width: int) -> np.ndarray:
    """The weight in the sums of each entry of z: 1 for its constant, and √2 for the others."""
    return np.append(1, np.full(width - 1, np.sqrt(2)))


# The columns of `Batches.facts`.
SYNC, CLOSED, FRAME, VARIANCE, COVARIANCE, KEPT = range(6)


@dataclass(frozen=True)
class Batches:
    """Released sums, a row a batch, oldest first. It is replaced at a release and never changed.

    A row of `facts` has the batch's last sync, the decisions closed by then, the number of its
    frame, the variance of the noise in a sum, that noise's covariance with the previous row's, and
    how much of the batch is still believed.
    """

    sums: np.ndarray  # (rows, size) int64
    facts: np.ndarray  # (rows, 6)

    @classmethod
    def empty(cls, size: int) -> Self:
        """Before any release."""
        return cls(np.zeros((0, size), np.int64), np.zeros((0, 6)))

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def ends_empty(self) -> bool:
        """Whether the last batch holds nobody, and only takes back noise of the one before."""
        last = self.facts[-2:]
        return len(last) == 2 and last[0, CLOSED] == last[1, CLOSED] and last[1, COVARIANCE] < 0

    def rows(self, chosen: np.ndarray | slice) -> Self:
        """Some of the batches."""
        return replace(self, sums=self.sums[chosen], facts=self.facts[chosen])

    def add(
        self, sums: np.ndarray, sync: int, closed: int, frame: int, noise: tuple[float, float]
    ) -> Self:
        """With one more sync's sums, whose `noise` is a variance and a covariance.

        Syncs may come in any order. One may come in parts, each with the noise of all so far.
        """
        at = int(np.searchsorted(self.facts[:, SYNC], sync))
        if at < len(self) and self.facts[at, SYNC] == sync:
            table, facts = self.sums.copy(), self.facts.copy()
            table[at] += sums
            if noise[0] > facts[at, VARIANCE]:
                facts[at, [VARIANCE, COVARIANCE]] = noise
            return replace(self, sums=table, facts=facts)
        closed = min(closed, self.facts[at, CLOSED]) if at < len(self) else closed
        facts = np.concatenate(
            [self.facts[:at], [[sync, closed, frame, *noise, 1.0]], self.facts[at:]]
        )
        table = np.concatenate([self.sums[:at], sums[None], self.sums[at:]])
        return replace(self, sums=table, facts=facts)._bounded()

    def _bounded(self) -> Self:
        """Join the two neighbouring old batches with the fewest people, if there are too many."""
        if len(self) <= _MOST_BATCHES:
            return self
        facts = self.facts[: len(self) * 3 // 4]
        sizes = np.diff(facts[:, CLOSED], prepend=0)
        alike = (np.diff(facts[:, [FRAME, KEPT]], axis=0) == 0).all(axis=1)
        if not alike.any():
            return self.rows(slice(1, None))
        return self.joined(int(np.where(alike, sizes[1:] + sizes[:-1], np.inf).argmin()))

    def joined(self, at: int) -> Self:
        """With one batch added to the next, under the number of that."""
        sums, facts = np.delete(self.sums, at, axis=0), np.delete(self.facts, at, axis=0)
        sums[at] += self.sums[at]
        facts[at, VARIANCE] += self.facts[at, VARIANCE] + 2 * facts[at, COVARIANCE]
        facts[at, COVARIANCE] = self.facts[at, COVARIANCE]
        return replace(self, sums=sums, facts=facts)

    def widened(self, sums: int) -> Self:
        """With room for more sums, which hold nothing so far."""
        return replace(self, sums=np.pad(self.sums, ((0, 0), (0, sums))))

    def discounted(self, factors: np.ndarray | float) -> Self:
        """With each batch believed so much less."""
        facts = self.facts.copy()
        facts[:, KEPT] *= factors
        return replace(self, facts=facts)


class EarlierEvidence(NamedTuple):
    """What a campaign's releases said, for a later one to start from.

    Each outcome and model has the log likelihood -wᵀHw/2 + hᵀw of its logistic weights w on
    (1, features). The features had this `mean` and `covariance`.
    """

    precision: np.ndarray  # H, as (outcomes, models, 1 + features, 1 + features)
    pull: np.ndarray  # h
    mean: np.ndarray
    covariance: np.ndarray
    cells: np.ndarray | None = None  # each cell's share of the people
    spent: tuple[float, float] = (0.0, 0.0)  # the ε and δ of all the campaigns behind it


class Tuning(NamedTuple):
    """How a policy times and reads its releases. None of this changes the guarantee."""

    # Whether the fit allows for noise in ΣWzzᵀ, and for slopes that are nil or huge.
    sees_through_noise: bool
    # Whether a frame's noise is spent in full before the next frame begins.
    ends_frames: bool
    # The people in a pilot batch, and those who could show little, in units of the noise.
    pilot: float
    hold: float
    held_parts: float  # the latter are at most one of so many parts of the horizon
    power: float  # of the data's growth, which gives γ


class MomentReleases(NamedTuple):
    """All that has been released, and what it takes to read it."""

    batches: Batches
    blocks: Blocks
    frames: np.ndarray  # (frames, 1 + dim, 1 + dim): each maps (1, features) to z
    layout: RowLayout
    costs: CostModel | None
    earlier: EarlierEvidence | None
    tuning: Tuning
    to_come: float  # the people still expected, in units of the noise
