"""What each site of a federation keeps as evidence of its own, to weigh the shared model against.

A vector that holds the full noise is a release by itself, so its site can read it for nothing.
Under secure aggregation it holds only a share. A site then sends w times its sums, and releases v
times them to itself with the full noise. The two cost w² + v² of its guarantee, which is at most 1.
docs/explanation/secure-aggregation.md has the proof.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import ContextualLearner
from quietarm.algorithms.contextual.schedule import DENSITY, PRIVATE_SYNCS
from quietarm.policies.contextual.departure import Departure

# A check pays until between these shares of a campaign. With no horizon, a site is taken to expect
# so many people.
_EARLY, _USUAL_PEOPLE = (0.12, 0.22), 10_000
# From this chance that the shared model chooses badly for it, a site checks even late.
_DOUBTFUL = 0.5
# From this chance on, a site says that it is unlike the rest.
_SURE = 0.95


class OwnEvidence(ABC):
    """A part of a learner, which it reads and never changes.

    `departures` has the sites that act on a posterior of their own.
    """

    # What a site that seems like the rest spends on its own release, early and later.
    usual_shares = 0.06, 0.06

    def __init__(self, learner: ContextualLearner) -> None:
        self.learner = learner
        self.departures: dict[int, Departure] = {}
        self.weights = np.ones(learner.setup.topology.sites)  # of the sums in each site's releases

    def unlike(self, site: int) -> bool:
        """Whether a site's own evidence shows that the shared model chooses badly for it."""
        return site in self.departures and self.departures[site].unlike > _SURE

    def shares(self) -> np.ndarray:
        """The part of its guarantee that each site spends on its own release."""
        doubt, worth = np.zeros(len(self.weights)), self._worth_checking()
        doubt[list(self.departures)] = [own.unlike for own in self.departures.values()]
        first, later = self.usual_shares
        return np.interp(
            doubt, (_DOUBTFUL - 0.3 * worth, 0.9), (later + (first - later) * worth, 1)
        )

    def places(self) -> np.ndarray:
        """Each site's place among the circles' voters, which those of `departures` follow."""
        topology = self.learner.setup.topology
        places = topology.circle_of.copy()
        places[list(self.departures)] = len(topology.circles) + np.arange(len(self.departures))
        return places

    def _people(self) -> float:
        """The people that the average site expects."""
        return (self.learner.setup.decisions or 0) / len(self.weights) or _USUAL_PEOPLE

    def _worth_checking(self) -> float:
        """From 1 down to 0: how much a check of the shared model is worth, by the time left."""
        learner, setup = self.learner, self.learner.setup
        if setup.remote:
            progress = (learner.received / setup.option("syncs", PRIVATE_SYNCS)) ** DENSITY
        else:
            progress = learner.seen / (self._people() * len(self.weights))
        return float(np.interp(progress, _EARLY, (1, 0)))

    def _trials(self, site: int, voters: int) -> np.ndarray:
        """What sets a site's voters apart, so that it tries each hypothesis while that pays."""
        own = self.departures[site]
        return own.offsets(voters) * (self._worth_checking() > 0 or own.unlike > _DOUBTFUL)

    @abstractmethod
    def draw_noise(self) -> np.ndarray:
        """The full noise for each site's next release to itself."""

    @abstractmethod
    def restart_noise(self) -> None:
        """Make later noise independent of all that was drawn so far."""

    @abstractmethod
    def add(self, released: np.ndarray, weights: np.ndarray) -> None:
        """Keep each site's `weights` times its sums, which hold the full noise."""

    @abstractmethod
    def widen(self, sums: int) -> None:
        """Make room for so many more sums at each site."""

    @abstractmethod
    def releases(self, site: int) -> Any:
        """A site's own releases, in the form of the shared ones."""

    @abstractmethod
    def weigh(self) -> list[np.ndarray]:
        """Find the `departures` from the shared model as it now is, and give each one's voters."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """The evidence, and what its noise still depends on. No array is changed in place."""

    @abstractmethod
    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
