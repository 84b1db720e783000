"""What a budget may know of its spend. Pacing and refusals read this, and never the exact cost."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from quietarm.money.outlook import Usage
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise

if TYPE_CHECKING:
    from quietarm.money.budget import Budget

# An estimate, if there is one, and the ends of its 95% interval.
SpendEstimate = tuple[float | None, float, float]
NEVER = 2**62


class Spend(ABC):
    """`ArmSpend` is for arms that are public. `TotalSpend` is for those that are private."""

    holds_alike: bool  # whether every decision holds the dearest round's cost
    next_release = NEVER  # the number of costs at which a release is due

    @abstractmethod
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `pulls`, the `closed_pulls` and the `total` of `Funds`."""

    @abstractmethod
    def usage(self, budget: "Budget") -> Usage:
        """The funded decisions so far, and what releases say of their costs."""

    @abstractmethod
    def bound(self) -> float:
        """What the closed decisions of this term have very probably cost at most."""

    @abstractmethod
    def estimate(self, budget: "Budget") -> SpendEstimate:
        """What all the funded decisions cost, or will."""

    def committed(self, budget: "Budget", unknown: float) -> float:
        """The same for pacing, where a decision of which nothing is known costs `unknown`."""
        return self.estimate(budget)[0] or 0.0

    @abstractmethod
    def begin_term(self) -> None:
        """Leave the spend so far out of the bound, after a top-up that began a new term."""

    def release_if_due(self, noise: Noise) -> bool:
        """Publish what is waiting if it is time, and say whether it was."""
        return False

    def release(self, noise: Noise) -> None:  # noqa: B027  (it may have no releases of its own)
        """Publish what is waiting."""

    def clause(self) -> Clause:
        """What its releases add to the guarantee."""
        return Clause()

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""

    @abstractmethod
    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
