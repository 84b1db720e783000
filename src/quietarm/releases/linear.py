"""What a contextual policy may know: noisy sums for one linear model, or for one an arm."""

from typing import NamedTuple

import numpy as np


class ModelShape(NamedTuple):
    """How many linear models there are, and how many weights each has."""

    models: int
    dim: int

    @property
    def size(self) -> int:
        """The number of sums: for each model, a triangle of Σxxᵀ and the vector Σxy."""
        return self.models * self.dim * (self.dim + 3) // 2


class LinearReleases(NamedTuple):
    """Sums over features x with ‖x‖ ≤ 1 and rewards y in [-1, 1]."""

    gram: np.ndarray  # (models, dim, dim): Σxxᵀ; symmetric, but noise can make it indefinite
    moment: np.ndarray  # (models, dim): Σxy
    noise: float  # the standard deviation of the noise in an entry of `moment`
