"""What the private protocols share: a public schedule, and a model that only syncs change."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import ContextualLearner, PastRecords
from quietarm.algorithms.contextual.kernels import learn_records
from quietarm.algorithms.contextual.membership import WHOLE, Membership, weighted
from quietarm.algorithms.contextual.own_evidence import OwnEvidence
from quietarm.algorithms.contextual.setup import Setup
from quietarm.errors import InvalidInput, UnsafeUse
from quietarm.federation.traffic import KEY, WORD
from quietarm.privacy.guarantee import NO_PRIVACY, Guarantee
from quietarm.privacy.noise import SLOW_DRAW, Noise, SecureNoise
from quietarm.privacy.settings import Privacy

# Whether there was a warm start, and whether its people may come again.
NO_PAST, PAST_APART, PAST_OVERLAPS = range(3)


class SyncedLearner(ContextualLearner):
    """A sync is `close`, which gives each site's noisy vector, and then `receive` of their sums.

    A vector holds `size` integers, model after model. `arrays.unsent` has each site's exact sums,
    and `stream` their calibrated noise, or None without privacy. In a federation the learner has a
    `membership`, and may have the sites' `own` evidence. A subclass ends its `__init__` with
    `_begin`.
    """

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        super().__init__(setup, noise, seed)
        topology = setup.topology
        self.closed = self.received = 0
        self.past = NO_PAST
        self.stream: Any = setup.privacy and self._calibrated(setup.privacy)
        self.own: OwnEvidence | None = None
        self.membership: Membership | None = None
        if setup.sharing.sites > 1:
            limited = self._calibrated(setup.limit).mechanism if setup.limit else None
            agreed = self.stream.mechanism if self.stream else None
            self.membership = Membership(topology.sites, agreed, limited)
        self._sends = topology.sends()
        if setup.sharing.aggregation == "secure":
            self.traffic.count(topology.sites, KEY)
            self.traffic.count(topology.sites, KEY * topology.sites)

    def _begin(self, own: Callable[[Any], OwnEvidence]) -> None:
        """State the guarantee and draw the first policy. `own` makes the sites' own evidence."""
        self.own = own(self) if self.setup.weighs else None
        self.guarantee = self._guarantee()
        self._refit(np.zeros((self.setup.topology.sites, self.setup.size), np.int64))
        self.next_sync = self._next_sync()

    def advance(self, records: int, asker: int = -1) -> None:
        """Count records just learnt, and sync if the schedule says so."""
        self.seen += records
        if self.seen >= self.next_sync:
            self._sync(self.close())

    def flush(self) -> None:
        """Release what is waiting now. A site of a networked federation waits for its sync."""
        if not self.setup.remote:
            self._sync(self.close(last=True))

    def _sync(self, vectors: np.ndarray) -> None:
        circles = self.setup.topology.circles
        sums = np.array([self.add_up(vectors[circle], self.closed) for circle in circles])
        self.receive(self.closed, sums, np.array([len(circle) for circle in circles]))
        self.traffic.record(self.seen, self._sends, WORD * self.size)
        self.next_sync = self._next_sync()  # again, as what was received may bring it forward

    def prepare(self, records: int, *, wait: bool) -> None:
        """Draw slow noise ahead, for the syncs that this many more records would bring."""
        size = self.arrays.unsent.size
        if size < SLOW_DRAW or not isinstance(self.noise, SecureNoise):
            return
        scale, syncs = self._coming(records)
        padded = size + SLOW_DRAW  # a sync takes whole chunks of the stock
        if scale and wait and (syncs or self.setup.remote):
            self.noise.stock(scale, max(syncs, 1) * padded, wait=True)
        if scale:
            self.noise.stock(scale, (syncs + 1) * padded, wait=False)

    def close(self, sync: int | None = None, *, last: bool = False) -> np.ndarray:
        """End the batch. Gives a row a site: its sums since the last batch, with noise.

        A site that has missed syncs says which this is. The `last` batch keeps nothing back.
        """
        sums, own, apart = self.arrays.unsent.copy(), self.own, self._releases_to_itself
        shares, sent = own.shares() if own and apart else np.zeros(len(sums)), sums
        if self.membership:
            weights, kept = self.membership.weights(shares, self.size, self.setup.sharing.shares)
            sent = weighted(sums, weights)
        vectors = sent + self._batch_noise(sync or self.closed + 1, last)
        self.arrays.unsent[:] = 0
        self.closed += 1
        self.traffic.syncs, self.next_sync = self.closed, self._next_sync()
        if own and apart:
            own.add(weighted(sums, kept) + own.draw_noise(), kept / WHOLE)
        elif own:
            own.add(vectors, weights / WHOLE)
        if own and self.setup.remote:  # as a process that opens the store now would
            self._refit(self.arrays.unsent)
        return vectors

    @property
    def _releases_to_itself(self) -> bool:
        """Whether a site's vector holds too little of the noise to serve as its own evidence."""
        return bool(self.own and self.stream and self.setup.sharing.shares > 1)

    def unlike(self, site: int) -> bool:
        """Whether a site's own evidence shows that the shared model chooses badly for it."""
        return self.own is not None and self.own.unlike(site)

    def releases(self, site: int) -> Any:
        """The releases that describe a site: its own, if it is unlike the rest."""
        if self.own and self.own.unlike(site):
            return self.own.releases(site)
        return self.shared_releases(self.setup.topology.circle_of[site])

    def start_policy(self, releases: Any, *key: int) -> Any:
        """The policy's state for some releases. Its draws follow the seed, the sync and `key`."""
        generator = np.random.default_rng([self.seed, self.received, *key])
        return self.setup.record.start(releases, generator, **self.setup.policy_options)

    def set_quorum(self, quorum: int) -> None:
        """Share the noise of later batches among another number of sites.

        Their noise starts afresh. Were it smaller, and still tied to that of earlier batches, it
        would tell more about those than their calibration allows.
        """
        shares = self.setup.sharing.shares
        self._take_quorum(quorum)
        if self.setup.sharing.shares != shares:
            self._restart_noise()

    def _take_quorum(self, quorum: int) -> None:
        if quorum != (sharing := self.setup.sharing).quorum:
            sharing = replace(sharing, quorum=quorum, sites=max(sharing.sites, quorum))
            self.setup = replace(self.setup, sharing=sharing)
            self.stream = self.setup.privacy and self._calibrated(self.setup.privacy)
            self.guarantee = self._guarantee()

    def state(self) -> dict[str, np.ndarray]:
        """What changes in every such protocol."""
        fixed = self._fixed() | (self.own.state() if self.own else {})
        for array in fixed.values():  # so that a store need not look at them again
            array.flags.writeable = False
        member = self.membership
        warm = {"warm": member.warm, "past_syncs": member.past_syncs} if member else {}
        quorum = np.array([self.setup.sharing.quorum])
        return {"unsent": self.arrays.unsent, "quorum": quorum} | fixed | warm

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave. Version 0.1 stored neither `quorum` nor `warm`."""
        before = self._grounds()
        self._take(state)
        self.next_sync, self.traffic.syncs = self._next_sync(), self.closed
        self.arrays = self.arrays._replace(unsent=state["unsent"])
        if self.own:
            self.own.restore(state)
        if self.membership:
            self.membership.warm = state.get("warm", self.membership.warm)
            self.membership.past_syncs = state.get("past_syncs", self.membership.past_syncs)
        if "quorum" in state:
            self._take_quorum(int(state["quorum"][0]))
        pairs = zip(before, self._grounds(), strict=True)
        if not all(old is new or np.array_equal(old, new) for old, new in pairs):
            self.guarantee = self._guarantee()
            self._refit(state["unsent"])

    def _grounds(self) -> list[Any]:
        """All that the policy and the guarantee follow from. Fitting again is slow."""
        own = self.own.state().values() if self.own else ()
        counters = self.seed, self.received, self.past, self.shape.models
        return [counters, *self._released(), *own, self.membership and self.membership.warm]

    def warmed(self, site: int) -> bool:
        """Whether a site has had its warm start."""
        return bool(self.membership.warm[site]) if self.membership else self.past != NO_PAST

    def check_warm_start(self, site: int, *, overlap: bool) -> None:
        """Refuse a second warm start, and one that would raise a federation's ε."""
        if overlap and self.membership:
            raise InvalidInput(
                "overlap=True would raise ε above what the federation agreed. Name the rows' "
                "people with people=, or leave out those who may come again."
            )
        if self.warmed(site):
            raise UnsafeUse("This bandit has had its warm start. Another would spend privacy.")

    def warm_start(self, site: int, records: PastRecords, *, overlap: bool) -> None:
        """Release past records with noise of their own, or in a federation, in the next sync."""
        self.check_warm_start(site, overlap=overlap)
        self.skip_pilot()
        if self.membership:
            self.membership.warm[site], self.membership.past_syncs[site] = True, self.closed + 1
            unsent = self.arrays.unsent[site : site + 1]
            learn_records(self.arrays._replace(unsent=unsent), *records)
        else:
            self.past = PAST_OVERLAPS if overlap else PAST_APART
            self._release_past(records)
        self.guarantee = self._guarantee()

    def skip_pilot(self) -> None:
        """End a first batch that only compares the arms, if the learner has one."""

    def check_more_arms(self, count: int) -> None:
        """Refuse in a federation, or if the sums would be too many."""
        if self.setup.sharing.sites > 1:
            super().check_more_arms(count)
        self.setup.check_size(self.shape.models + count)

    @abstractmethod
    def receive(self, sync: int, sums: np.ndarray, contributors: np.ndarray | int) -> None:
        """Add each circle's sum of vectors to its releases, and draw the policy again."""

    @abstractmethod
    def shared_releases(self, circle: int) -> Any:
        """What the sites of one circle have received."""

    @abstractmethod
    def _calibrated(self, privacy: Privacy, *, past: bool = False) -> Any:
        """The noise that gives the syncs this privacy, or else the `past` rows."""

    @abstractmethod
    def _refit(self, unsent: np.ndarray) -> None:
        """Make `arrays` afresh, from the releases and around these sums."""

    @abstractmethod
    def _released(self) -> list[np.ndarray]:
        """The arrays of the releases."""

    @abstractmethod
    def _fixed(self) -> dict[str, np.ndarray]:
        """The part of the state that is replaced at a sync, and never changed in place."""

    @abstractmethod
    def _take(self, state: dict[str, np.ndarray]) -> None:
        """Take on the algorithm's own part of a state."""

    @abstractmethod
    def _restart_noise(self) -> None:
        """Make later noise independent of all that was drawn so far."""

    @abstractmethod
    def _next_sync(self) -> int:
        """The number of closed decisions at which the next sync comes."""

    @abstractmethod
    def _batch_noise(self, sync: int, last: bool) -> Any:
        """The noise for every site's next vector, or 0."""

    @abstractmethod
    def _coming(self, records: int) -> tuple[float, int]:
        """The scale of the next Gaussian noise, or 0, and the syncs within so many records."""

    @abstractmethod
    def _release_past(self, records: PastRecords) -> None:
        """Add up a warm start's records, add noise, and receive them."""

    def _guarantee(self) -> Guarantee:
        """The syncs' own part. `compose` works out what a warm start adds to its ε."""
        if not (privacy := self.setup.privacy):
            return NO_PRIVACY
        alone = Guarantee(
            epsilon=privacy.epsilon,
            delta=self.stream.mechanism.delta,
            unit=privacy.unit,
            visits=privacy.visits,
            mechanisms=(self.stream.mechanism,),
            not_covered=("what a person's own action says about their own context",),
        )
        if self.membership:
            apart = self._releases_to_itself
            return self.membership.guarantee(alone, self.setup.sharing, own_release=apart)
        if self.past == NO_PAST:
            return alone
        noise, overlap = self._calibrated(privacy, past=True).mechanism, self.past == PAST_OVERLAPS
        past = (replace(noise, purpose="the warm start's past rows"),)
        listed = alone.mechanisms + past if overlap else alone.mechanisms
        return replace(alone, mechanisms=listed, past_mechanisms=past, overlap=overlap)
