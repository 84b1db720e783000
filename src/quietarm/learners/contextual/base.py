"""What a driver needs from the sites that one process holds, whatever their policy."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from quietarm.federation.traffic import Traffic
from quietarm.learners.contextual.schedule import NEVER
from quietarm.learners.contextual.setup import Setup
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import Noise
from quietarm.releases.linear import LinearReleases


class ContextualLearner(ABC):
    """Sites and their syncs.

    A driver passes `arrays` to the kernels `chances` and `learn`. It calls `advance` after it has
    learnt `next_sync - seen` records, or sooner, and at once when `learn` asks for a sync.
    """

    arrays: Any
    guarantee: Guarantee

    def __init__(self, plan: Setup, noise: Noise, seed: int) -> None:
        self.plan, self.shape, self.noise, self.seed = plan, plan.shape, noise, seed
        self.traffic = Traffic()
        self.seen = 0
        self.next_sync = NEVER

    @abstractmethod
    def advance(self, records: int, asker: int = -1) -> None:
        """Count records just learnt, and sync if it is time or if the site `asker` asked."""

    @abstractmethod
    def releases(self, site: int) -> LinearReleases:
        """The sums that the site has heard."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes, for a store."""

    @abstractmethod
    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
