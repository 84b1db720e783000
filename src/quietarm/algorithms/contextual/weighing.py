"""What each site of a federation sends, and what it keeps as evidence of its own.

A vector that holds the full noise is a release by itself, so its site can read it for nothing.
Under secure aggregation it holds only a share. A site then sends w times its sums, and releases v
times them to itself with the full noise. The two cost w² + v² of its guarantee, which is at most 1.
docs/explanation/secure-aggregation.md has the proof.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import PastRecords
from quietarm.algorithms.contextual.kernels import learn_records
from quietarm.algorithms.contextual.schedule import DENSITY, PRIVATE_SYNCS
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.synced import SyncedLearner
from quietarm.algorithms.contextual.weighting import WHOLE, room, split_weights, weighted
from quietarm.errors import InvalidInput
from quietarm.policies.contextual.departure import Departure
from quietarm.privacy.guarantee import Guarantee, Mechanism
from quietarm.privacy.noise import Noise

# A check pays until between these shares of a campaign. With no horizon, a site is taken to expect
# so many people.
_EARLY, _USUAL_PEOPLE = (0.12, 0.22), 10_000
# From this chance that the shared model chooses badly for it, a site checks even late.
_DOUBTFUL = 0.5
# From this chance on, a site says that it is unlike the rest.
_SURE = 0.95
_OWN_RELEASE = "A site also releases its sums to itself, with the full noise and within the same ε."
_PAST_ROWS = "A warm start's past rows go into a sync as other people do. Each is one visit."


class Weighing(SyncedLearner):
    """A mixin for a learner. `departures` has the sites that act on a posterior of their own.

    With a `setup.limit`, a site has spent part of the agreed guarantee on other things. It adds the
    agreed noise, which the others rely on, and scales its sums down to fit what is left.
    """

    # What a site that seems like the rest spends on its own release, early and later.
    _usual_shares = 0.06, 0.06

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        self.departures: dict[int, Departure] = {}
        self.warm = np.zeros(setup.topology.sites, bool)
        self._limited: Mechanism | None = None
        self._most = 1.0
        if setup.limit:
            within = type(self)(replace(setup, privacy=setup.limit, limit=None), noise, seed)
            self._limited = within._mechanisms()[0]
        self._start_own(setup)
        super().__init__(setup, noise, seed)
        if self._limited:
            agreed, limited = super()._mechanisms()[0], self._limited  # type: ignore[safe-super]
            self._most = agreed.scale / agreed.sensitivity * limited.sensitivity / limited.scale

    @property
    def _splits(self) -> bool:
        return bool(self.setup.weighs and self.setup.privacy and self.setup.sharing.shares > 1)

    def unlike(self, site: int) -> bool:
        """Whether a site's own evidence shows that the shared model chooses badly for it."""
        return site in self.departures and self.departures[site].unlike > _SURE

    def close(self, sync: int | None = None, *, last: bool = False) -> np.ndarray:
        """End the batch, and add it to each site's own evidence."""
        sums, shares = self.arrays.unsent.copy(), np.zeros(self.setup.topology.sites)
        if self._splits:
            shares[:] = self._own_share()
        sent, kept = split_weights(self._most, shares, room(self.size, self.setup.sharing.shares))
        self.arrays.unsent[:] = weighted(sums, sent)
        vectors = super().close(sync, last=last)
        if self._splits:
            self._add_own(weighted(sums, kept) + self._own_noise(), kept / WHOLE)
        elif self.setup.weighs:
            self._add_own(vectors, sent / WHOLE)
        if self.setup.remote and self.setup.weighs:  # as a process that opens the store now would
            self._refit(self.arrays.unsent)
        return vectors

    @property
    def _people(self) -> float:
        """The people that the average site expects."""
        return (self.setup.decisions or 0) / self.setup.topology.sites or _USUAL_PEOPLE

    @property
    def _eagerness(self) -> float:
        """From 1 down to 0: how much a check of the shared model is worth, by the time left."""
        setup = self.setup
        if setup.remote:
            progress = (self.received / setup.option("syncs", PRIVATE_SYNCS)) ** DENSITY
        else:
            progress = self.seen / (self._people * setup.topology.sites)
        return float(np.interp(progress, _EARLY, (1, 0)))

    def _own_share(self) -> np.ndarray:
        """The part of its guarantee that each site spends on its own release."""
        doubt = np.zeros(self.setup.topology.sites)
        doubt[list(self.departures)] = [own.unlike for own in self.departures.values()]
        first, later = self._usual_shares
        usual = later + (first - later) * self._eagerness
        return np.interp(doubt, (_DOUBTFUL - 0.3 * self._eagerness, 0.9), (usual, 1))

    def _trials(self, site: int, voters: int) -> np.ndarray:
        """What sets a site's voters apart, so that it tries each hypothesis while that pays."""
        own = self.departures[site]
        return own.offsets(voters) * (self._eagerness > 0 or own.unlike > _DOUBTFUL)

    def warmed(self, site: int) -> bool:
        """Whether a site has had its warm start."""
        return bool(self.warm[site])

    def check_warm_start(self, site: int, *, overlap: bool) -> None:
        """Refuse a second warm start, and one that would raise ε."""
        if overlap:
            raise InvalidInput(
                "overlap=True would raise ε above what the federation agreed. Name the rows' "
                "people with people=, or leave out those who may come again."
            )
        super().check_warm_start(site, overlap=overlap)

    def warm_start(self, site: int, records: PastRecords, *, overlap: bool) -> None:
        """Add a site's past rows to its batch, where the next sync's noise covers them."""
        self.check_warm_start(site, overlap=overlap)
        self.warm[site] = True
        self.guarantee = self._guarantee()
        learn_records(self.arrays._replace(unsent=self.arrays.unsent[site : site + 1]), *records)

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        own = self._own_state() if self.setup.weighs else {}
        for array in own.values():  # these are replaced at a sync, and never changed
            array.flags.writeable = False
        return super().state() | own | {"warm": self.warm}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        own = self._own_state() if self.setup.weighs else {}
        self.warm, before = state.get("warm", self.warm), own | {"warm": self.warm}
        after = state | {"warm": self.warm}
        if not all(x is after[key] or np.array_equal(x, after[key]) for key, x in before.items()):
            self.received = -1  # so that the learner fits again, and states its guarantee again
        if own:
            self._restore_own(state)
        super().restore(state)

    def _mechanisms(self) -> tuple[Mechanism, Mechanism]:
        agreed, past = super()._mechanisms()  # type: ignore[safe-super]
        if limited := self._limited:
            sensitivity = limited.sensitivity * agreed.scale / limited.scale
            agreed = replace(limited, scale=agreed.scale, sensitivity=sensitivity)
        return agreed, past

    def _guarantee(self) -> Guarantee:
        stated = super()._guarantee()
        if not stated.private:
            return stated
        notes = [
            *stated.notes,
            *[_OWN_RELEASE] * self._splits,
            *[_PAST_ROWS] * bool(self.warm.any()),
        ]
        return replace(stated, epsilon=(self.setup.limit or stated).epsilon, notes=tuple(notes))

    @abstractmethod
    def _refit(self, unsent: np.ndarray) -> None:
        """Fit the shared model, find the `departures`, and give those sites voters of their own."""

    @abstractmethod
    def _start_own(self, setup: Setup) -> None:
        """Make room for the sites' own evidence."""

    @abstractmethod
    def _own_noise(self) -> Any:
        """The full noise for each site's next release to itself."""

    @abstractmethod
    def _add_own(self, released: np.ndarray, weights: np.ndarray) -> None:
        """Keep each site's `weights` times its sums, which hold the full noise."""

    @abstractmethod
    def _own_state(self) -> dict[str, np.ndarray]:
        """The own evidence, and what its noise still depends on."""

    @abstractmethod
    def _restore_own(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `_own_state` gave."""

    def _places(self) -> np.ndarray:
        """Each site's place among the circles' voters, which those of `departures` follow."""
        topology = self.setup.topology
        places = topology.circle_of.copy()
        places[list(self.departures)] = len(topology.circles) + np.arange(len(self.departures))
        return places
