"""What a driver needs from the sites that one process holds, whatever their policy."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from quietarm.algorithms.base import Learner
from quietarm.algorithms.contextual.schedule import NEVER
from quietarm.algorithms.contextual.setup import Setup
from quietarm.federation.traffic import Traffic
from quietarm.policies.contextual.ridge import fit
from quietarm.privacy.noise import Noise


class ContextualLearner(Learner):
    """Sites and their syncs.

    A driver passes `arrays` to the kernels `chances` and `learn`. It calls `advance` after it has
    learnt `next_sync - seen` records, or sooner, and at once when `learn` asks for a sync.
    """

    arrays: Any
    received = 0  # the latest sync whose sums are in the releases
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

    def unlike(self, site: int) -> bool:
        """Whether a site's own evidence shows that a federation's model chooses badly for it."""
        return False

    def flush(self) -> None:
        """Release what is waiting now, if the protocol can."""

    @abstractmethod
    def releases(self, site: int) -> Any:
        """The sums that the site has received."""

    def linear_weights(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        """Each model's linear weights of a scaled row, and their standard errors."""
        mean, root = self._linear_fit(site)
        return mean, np.linalg.norm(root, axis=2)

    def average_rewards(self, site: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Each model's people, its scaled reward for the average person, and that one's error.

        Only sums with an intercept tell who the average person is.
        """
        releases, constant = self.releases(site), self.setup.layout_or_plain.constant
        people = releases.gram[:, -1, -1] / (constant**2 or np.inf)
        if people.sum() < 1 + 5 * releases.noise / (constant**2 or 1):
            return None
        average = releases.gram[:, -1].sum(axis=0) / (constant * people.sum())
        mean, root = self._linear_fit(site)
        return people, mean @ average, np.linalg.norm(root @ average, axis=1)

    def scorer(self, site: int) -> tuple[str, np.ndarray]:
        """A link, and each model's weights of a scaled row and offset, for rewards from 0 to 1."""
        mean, (low, high) = self._linear_fit(site)[0], self.setup.layout_or_plain.rewards
        return "linear", np.column_stack([mean, np.full(len(mean), -low)]) / (high - low)

    def _linear_fit(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        fitted = fit(self.releases(site))
        prior = np.maximum((fitted.mean**2).sum(axis=1, keepdims=True), 1)
        return fitted.mean, fitted.root(prior)
