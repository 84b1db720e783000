"""What a driver needs from the sites that one process holds, whatever their policy."""

from abc import abstractmethod
from typing import Any

from quietarm.federation.traffic import Traffic
from quietarm.learners.base import Learner
from quietarm.learners.contextual.schedule import NEVER
from quietarm.learners.contextual.setup import Setup
from quietarm.privacy.noise import Noise
from quietarm.releases.linear import LinearReleases


class ContextualLearner(Learner):
    """Sites and their syncs.

    A driver passes `arrays` to the kernels `chances` and `learn`. It calls `advance` after it has
    learnt `next_sync - seen` records, or sooner, and at once when `learn` asks for a sync.
    """

    arrays: Any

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

    @abstractmethod
    def releases(self, site: int) -> LinearReleases:
        """The sums that the site has heard."""
