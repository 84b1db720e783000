"""Which sets of arms may be played together: matroids, greedy and the best-ratio set."""

from quietarm._values import Arm
from quietarm.constraints.base import Constraint
from quietarm.constraints.matroids import (
    AnyOf,
    Graphic,
    Matroid,
    Partition,
    Transversal,
    Uniform,
    constraint_from,
)

__all__ = [
    "AnyOf",
    "Arm",
    "Constraint",
    "Graphic",
    "Matroid",
    "Partition",
    "Transversal",
    "Uniform",
    "constraint_from",
]
