"""Decisions, one at a time and in batches."""

from typing import Any, NamedTuple, Self

import numpy as np

from quietarm._values import Arm


class SetDecision(NamedTuple):
    """The arms to play, and the id to give with their feedback."""

    id: int
    arms: tuple[Arm, ...]

    @property
    def arm(self) -> Arm:
        """The one arm, where there is just one."""
        return _only(self.arms)

    @property
    def holdout(self) -> bool:
        """Whether the person is in the holdout, and so was given the control."""
        return isinstance(self, HeldOutSetDecision)


class Decision(NamedTuple):
    """`arm` is an arm's name, or a row of `actions`. It was drawn with exactly `probability`."""

    id: int
    arm: Any
    probability: float

    @property
    def arms(self) -> tuple[Any, ...]:
        """The arm as a set of one."""
        return (self.arm,)

    @property
    def holdout(self) -> bool:
        """Whether the person is in the holdout, and so was given the control."""
        return isinstance(self, HeldOutDecision)


class ContextualSetDecision(NamedTuple):
    """A person's set of arms. That very set was drawn with exactly `probability`."""

    id: int
    arms: tuple[Arm, ...]
    probability: float

    @property
    def arm(self) -> Arm:
        """The one arm, where there is just one."""
        return _only(self.arms)

    @property
    def holdout(self) -> bool:
        """Whether the person is in the holdout, and so was given the control."""
        return isinstance(self, HeldOutContextualSetDecision)


def _only(arms: tuple[Arm, ...]) -> Arm:
    if len(arms) != 1:
        raise AttributeError(f"This decision has {len(arms)} arms. Read them from .arms.")
    return arms[0]


class HeldOutContextualSetDecision(ContextualSetDecision):
    """The same tuple, for a person in the holdout."""

    __slots__ = ()


class HeldOutSetDecision(SetDecision):
    """The same tuple, for a person in the holdout."""

    __slots__ = ()


class HeldOutDecision(Decision):
    """The same tuple, for a person in the holdout."""

    __slots__ = ()


class SetDecisions(list[SetDecision]):
    """A batch of a budgeted bandit's decisions: a list that also has columns, like `Decisions`."""

    @property
    def ids(self) -> np.ndarray:
        """The decisions' ids."""
        return np.array([each.id for each in self], np.int64)

    @property
    def arms(self) -> np.ndarray:
        """Each decision's arm or, if any has several, each one's tuple of arms."""
        single = all(len(arms) == 1 for _, arms in self)
        return np.fromiter((arms[0] if single else arms for _, arms in self), object, len(self))

    @property
    def holdout(self) -> np.ndarray:
        """Whether each person is in the holdout."""
        return np.array([each.holdout for each in self], bool)


class _Columns(NamedTuple):
    ids: np.ndarray
    arms: np.ndarray
    probabilities: np.ndarray


class Decisions(_Columns):
    """A batch of contextual decisions: a tuple of the arrays `ids`, `arms` and `probabilities`.

    Attributes:
        holdout: Whether each person is in the holdout.
    """

    holdout: np.ndarray

    def __new__(cls, ids: Any, arms: Any, probabilities: Any, holdout: Any = None) -> Self:
        self = super().__new__(cls, ids, arms, probabilities)
        self.holdout = np.zeros(len(ids), bool) if holdout is None else np.asarray(holdout, bool)
        return self
