"""What every learner does, whichever job it is for."""

from abc import ABC, abstractmethod

import numpy as np

from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import Noise


class Learner(ABC):
    """Absorbs feedback into private sums, and adds `noise` to them to make releases.

    `guarantee` covers those releases. It is replaced when it changes, never altered.
    """

    noise: Noise
    guarantee: Guarantee
    among_sites = False  # whether it learns with the other sites of a federation

    @property
    @abstractmethod
    def releases_made(self) -> int:
        """How many releases there have been."""

    def flush(self) -> None:  # noqa: B027  (a learner may hold nothing back)
        """Release what is waiting, though it is not yet due."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes, for a store."""

    @abstractmethod
    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
