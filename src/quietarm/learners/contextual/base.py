"""What a driver needs from the sites that one process holds, whatever their policy."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm.federation.traffic import Traffic
from quietarm.learners.base import Learner
from quietarm.learners.contextual.schedule import NEVER
from quietarm.learners.contextual.setup import Setup
from quietarm.policies.contextual.voting import fit
from quietarm.privacy.noise import Noise


class ContextualLearner(Learner):
    """Sites and their syncs.

    A driver passes `arrays` to the kernels `chances` and `learn`. It calls `advance` after it has
    learnt `next_sync - seen` records, or sooner, and at once when `learn` asks for a sync.
    """

    arrays: Any
    changes: Sequence[int] = ()

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        self.setup, self.shape, self.noise, self.seed = setup, setup.shape, noise, seed
        self.traffic = Traffic()
        self.seen = 0
        self.next_sync = NEVER

    @property
    def releases_made(self) -> int:
        """How many syncs there have been."""
        return self.traffic.syncs

    def prepare(self, records: int, *, wait: bool) -> None:
        """Draw slow noise ahead, for the syncs that this many more records would bring.

        Callers hold no lock, so a long draw holds nobody else up.
        """

    @abstractmethod
    def advance(self, records: int, asker: int = -1) -> None:
        """Count records just learnt, and sync if it is time or if the site `asker` asked."""

    def flush(self) -> None:
        """Release what is waiting now, if the protocol can."""

    @abstractmethod
    def releases(self, site: int) -> Any:
        """The sums that the site has heard."""

    def linear_weights(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        """Each model's linear weights of a scaled row, and their standard errors."""
        fitted = fit(self.releases(site))
        root = fitted.root(np.maximum((fitted.mean**2).sum(axis=1, keepdims=True), 1))
        return fitted.mean, np.linalg.norm(root, axis=2)
