"""What the private protocols share: a public schedule, and a policy frozen between syncs."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import ContextualLearner, PastRecords
from quietarm.algorithms.contextual.setup import Setup
from quietarm.errors import UnsafeUse
from quietarm.federation.sharing import Sharing
from quietarm.federation.traffic import KEY, WORD
from quietarm.privacy.guarantee import NO_PRIVACY, Guarantee, Mechanism
from quietarm.privacy.noise import SLOW_DRAW, Noise, SecureNoise

# Whether there was a warm start, and whether its people may come again.
NO_PAST, PAST_APART, PAST_OVERLAPS = range(3)


class SyncedLearner(ContextualLearner):
    """A sync is `close`, which gives each site's noisy vector, and then `receive` of their sums.

    A vector holds `size` integers, model after model. `arrays.unsent` has each site's exact sums.
    """

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        super().__init__(setup, noise, seed)
        topology = setup.topology
        self.closed = self.received = 0
        self.past = NO_PAST
        self._sends = topology.sends()
        if setup.sharing.aggregation == "secure":
            self.traffic.count(topology.sites, KEY)
            self.traffic.count(topology.sites, KEY * topology.sites)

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
        noise = self._batch_noise(sync or self.closed + 1, last)
        vectors = self.arrays.unsent + noise
        self.arrays.unsent[:] = 0
        self.closed += 1
        self.traffic.syncs, self.next_sync = self.closed, self._next_sync()
        return vectors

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
            self._calibrate()
            self.guarantee = self._guarantee()

    def state(self) -> dict[str, np.ndarray]:
        """What changes in every such protocol."""
        return {"unsent": self.arrays.unsent, "quorum": np.array([self.setup.sharing.quorum])}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.arrays = self.arrays._replace(unsent=state["unsent"])
        if "quorum" in state:
            self._take_quorum(int(state["quorum"][0]))

    def warmed(self, site: int) -> bool:
        """Whether a site has had its warm start."""
        return self.past != NO_PAST

    def check_warm_start(self, site: int, *, overlap: bool) -> None:
        """Refuse a second warm start."""
        if self.warmed(site):
            raise UnsafeUse("This bandit has had its warm start. Another would spend privacy.")

    def warm_start(self, site: int, records: PastRecords, *, overlap: bool) -> None:
        """Release the sums of past records once, with noise of their own."""
        self.check_warm_start(site, overlap=overlap)
        self.past = PAST_OVERLAPS if overlap else PAST_APART
        self.guarantee = self._guarantee()
        self._release_past(records)

    def check_more_arms(self, count: int) -> None:
        """Refuse in a federation, or if the sums would be too many."""
        if self.setup.sharing.sites > 1:
            super().check_more_arms(count)
        self.setup.check_size(self.shape.models + count)

    @abstractmethod
    def receive(self, sync: int, sums: np.ndarray, contributors: np.ndarray | int) -> None:
        """Add each circle's sum of vectors to its releases, and draw the policy again."""

    @abstractmethod
    def add_models(self, count: int) -> None:
        """Make room for more arms. Their sums begin at the next batch."""

    @abstractmethod
    def _calibrate(self) -> None:
        """Work out the noise that the setup needs."""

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

    @abstractmethod
    def _mechanisms(self) -> tuple[Mechanism, Mechanism]:
        """The noise of the syncs, and of a warm start."""

    def _policy_options(self) -> dict[str, Any]:
        defaults = self.setup.record.defaults
        return {name: self.setup.option(name, value) for name, value in defaults.items()}

    def _guarantee(self) -> Guarantee:
        """The syncs' own part. `compose` works out what a warm start adds to its ε."""
        if not (privacy := self.setup.privacy):
            return NO_PRIVACY
        mechanism, past = self._mechanisms()
        guarantee = Guarantee(
            epsilon=privacy.epsilon,
            delta=mechanism.delta,
            unit=privacy.unit,
            visits=privacy.visits,
            mechanisms=(mechanism,),
            trusted=_trusted(self.setup.sharing),
            not_covered=("what a person's own action says about their own context",),
            notes=_federation_notes(self.setup.sharing),
        )
        if self.past == NO_PAST:
            return guarantee
        past = replace(past, purpose="the warm start's past rows")
        if self.past == PAST_APART:
            return replace(guarantee, past_mechanisms=(past,))
        return replace(
            guarantee, mechanisms=(mechanism, past), past_mechanisms=(past,), overlap=True
        )


def _trusted(sharing: Sharing) -> str:
    if sharing.sites == 1:
        return Guarantee.trusted
    own = "a person's own site and its store"
    if sharing.aggregation == "plain":
        return f"{own}; not the other sites, and not a coordinator"
    return (
        f"{own}; and, as a sum is opened for at least {sharing.quorum} sites, "
        f"that at most {sharing.colluders} of them collude with the coordinator"
    )


def _federation_notes(sharing: Sharing) -> tuple[str, ...]:
    if sharing.sites == 1:
        return ()
    notes = ["Each site counts its own visits, so a person at several sites is covered less."]
    if sharing.aggregation == "secure":
        notes.append(f"Each site adds 1/{sharing.shares} of the noise's variance, under masks.")
    return tuple(notes)
