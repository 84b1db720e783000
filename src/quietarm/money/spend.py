"""What a budget may know of its spend. Pacing and refusals read this, and never the exact cost."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from quietarm.money.blocks import BlockArrays
from quietarm.money.meter import RESERVED
from quietarm.money.outlook import Usage
from quietarm.privacy.composition import Clause
from quietarm.privacy.noise import Noise
from quietarm.releases.arms import DEVIATIONS
from quietarm.releases.outcomes import MOST_MISSING

if TYPE_CHECKING:
    from quietarm.money.budget import Budget

# An estimate, if there is one, and the ends of its 95% interval.
SpendEstimate = tuple[float | None, float, float]
SpendArrays = tuple[np.ndarray, np.ndarray, np.ndarray, BlockArrays]
# The deviation of what decisions cost from what was foreseen for them, as a share of that.
UNFORESEEN = 0.3
NEVER, NO_MARK = 2**62, np.zeros(0, np.int64)


def bounded(value: float, doubt: float, missing: float, least: float, most: float) -> SpendEstimate:
    """An estimate that holds whatever a `missing` share of the decisions turns out to cost."""
    value, reach = min(max(value, least), most), DEVIATIONS * doubt
    low, high = value - missing * (value - least) - reach, value + missing * (most - value) + reach
    found = None if missing > MOST_MISSING else float(value)
    return found, float(max(low, least)), float(min(high, most))


class Spend(ABC):
    """`ArmSpend` is for arms that are public. `TotalSpend` is for those that are private."""

    private_arms = False  # whether every decision must be granted the dearest round's cost
    flat = False  # and whether it then holds that too
    next_release = NEVER  # the number of costs at which a release is due

    @abstractmethod
    def arrays(self) -> SpendArrays:
        """The `pulls`, the `closed_pulls`, the `total` and the `blocks` of `Funds`."""

    @abstractmethod
    def uses(self, budget: "Budget") -> np.ndarray:
        """The public counts of funded decisions, which can serve as a mark for `usage`."""

    @abstractmethod
    def usage(self, budget: "Budget", mark: np.ndarray = NO_MARK) -> Usage:
        """The funded decisions so far, and what releases say of their costs."""

    def held(self, budget: "Budget") -> int:
        """The money units that the present term's open decisions can cost, or probably no less."""
        return budget.meter.item(RESERVED)

    def counts_days(self, budget: "Budget") -> bool:
        """Whether the last of its `uses` is the exact sum of all holds so far."""
        return False

    def rate_doubt(self, budget: "Budget") -> float:
        """How far costs may be from the policy's plan, unseen behind a deadline, as a share."""
        return 0.0

    def measure(self, budget: "Budget", noise: Noise, *, urgent: bool) -> bool:
        """Release what recent decisions hold, if that is worth its noise. Says whether it was."""
        return False

    def can_measure(self, budget: "Budget", *, urgent: bool) -> bool:
        """What `measure` would say."""
        return False

    @abstractmethod
    def bound(self) -> float:
        """What the closed decisions of this term have very probably cost at most."""

    @abstractmethod
    def estimate(self, budget: "Budget", overtaken: int, *, closed: bool) -> SpendEstimate:
        """What all the funded decisions cost or will cost, or else the `closed` ones.

        At a release, up to `overtaken` decisions were open while later ones had closed.
        """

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
