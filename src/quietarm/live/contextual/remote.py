"""A contextual bandit that syncs with sites in other processes, when it is told to."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from quietarm._checks import shown, whole
from quietarm._values import Arm
from quietarm.algorithms.contextual.synced import SyncedLearner
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.contextual.chooser import ContextualChooser
from quietarm.live.engine import Engine
from quietarm.store.tracker import DecisionTracker


class SiteSums:
    """What a transport does with a site's sums. Call all but `prepare_noise` in a transaction."""

    def __init__(
        self, engine: Engine, chooser: ContextualChooser, tracker: DecisionTracker
    ) -> None:
        self._engine, self._chooser, self._tracker = engine, chooser, tracker
        self.learner = cast(SyncedLearner, engine.learner)

    def prepare_noise(self) -> None:
        """Draw a large model's noise now, so that `close` does not hold the store for long."""
        self.learner.prepare(0, wait=True)

    def extend_arms(self, arms: Sequence[Arm]) -> None:
        """Take on any of the federation's arms that come after those of this site."""
        engine, known = self._engine, self._chooser.arms
        if known[: len(arms)] != list(arms[: len(known)]):
            raise InvalidInput(
                f"The store has the arms {shown(known)}, and the manifest {shown(arms)}. "
                "Use the manifest that the store last ran, or an amendment of it."
            )
        if (added := len(arms) - len(known)) <= 0:
            return
        if engine.budget:
            raise InvalidInput(
                f"The manifest adds the arm {shown(arms[len(known)])}, and a store with a budget "
                "cannot take on arms. Start a new store, with the money that is left."
            )
        self.learner.add_models(added)
        self._chooser.set_arms(list(arms))
        engine.change(engine.take_arms)

    def close(self, sync: int) -> np.ndarray:
        """The noisy vector for a sync: committed the first time, and the same ever after."""
        if (vector := self._tracker.blob(name := f"vector/{sync}")) is None:
            vector = self.learner.close(sync)[0].astype("<i8").tobytes()
            self._tracker.put_blob(name, vector)
        return np.frombuffer(vector, "<i8").astype(np.int64)

    def take_back(self, sync: int) -> np.ndarray:
        """A sync's vector that was never sent, to go with another. The sync can then close anew."""
        vector = self.close(sync)
        self._tracker.put_blob(f"vector/{sync}", None)
        return vector

    def fold(self, sync: int, total: np.ndarray, sites: int) -> bool:
        """Learn from the sum of `sites` vectors, unless one over as many sites came before."""
        known = np.frombuffer(self._tracker.blob(f"sum/{sync}") or bytes(8), "<i8")
        if known[0] >= sites:
            return False
        self.learner.receive(sync, self.padded(total) - self.padded(known[1:]), sites)
        self._tracker.put_blob(f"sum/{sync}", np.append(sites, total).astype("<i8").tobytes())
        return True

    def padded(self, vector: np.ndarray) -> np.ndarray:
        """A vector from before some arms were added, with zeros for them."""
        return np.pad(vector, (0, self.learner.size - len(vector)))


class RemoteSite(ContextualBandit):
    """One site of a federation, without the transport. Other arguments are the bandit's.

    The noise is set for `options={"syncs": n}`. Syncs beyond n are as private, with more noise.

    >>> site = RemoteSite(dim=2, sites=3, privacy=None)
    >>> vector = site.close_sync(1)
    >>> site.fold_sync(1, 3 * vector, sites=3), site.fold_sync(1, 3 * vector, sites=3)
    (True, False)
    """

    def __init__(
        self,
        *,
        sites: int = 2,
        aggregation: str = "plain",
        colluders: int = 1,
        quorum: int | None = None,
        **settings: Any,
    ) -> None:
        self.sharing = settings.pop("_sharing", None) or Sharing(
            sites=sites, aggregation=aggregation, colluders=colluders, quorum=quorum
        )
        super().__init__(**settings, _sharing=self.sharing)
        self._sums = SiteSums(self._engine, self._chooser, self.tracker)

    @property
    def vector_size(self) -> int:
        """The numbers in a vector. Those for fewer arms come first."""
        return self._sums.learner.size

    def close_sync(self, sync: int) -> np.ndarray:
        """The site's noisy vector for a sync: committed the first time, and the same ever after.

        It covers the decisions closed since the previous call. With secure aggregation it holds
        only a share of the noise, and must be masked before it leaves. A `Site` does all this
        itself.

        Args:
            sync: The sync's number. Numbers may be skipped.
        """
        sync = whole(sync, "sync")
        with self.tracker:
            return self._sums.close(sync)

    def fold_sync(self, sync: int, total: np.ndarray, sites: int) -> bool:
        """Learn from a sync's sum, and say whether it was new. Syncs may come in any order.

        A repeat changes nothing, unless it is over more sites: then it replaces the earlier sum.

        Args:
            sync: The sync's number.
            total: The sum of the sites' vectors.
            sites: How many sites are in it.
        """
        sync, sites, total = whole(sync, "sync"), whole(sites, "sites"), np.asarray(total)
        if total.shape != (self.vector_size,) or total.dtype != np.int64:
            raise InvalidInput(f"The sum of sync {sync} must be {self.vector_size} int64 values.")
        if sites > self.sharing.sites:
            raise InvalidInput(f"Sync {sync} claims {sites} sites, of only {self.sharing.sites}.")
        with self.tracker.untimed:
            return self._sums.fold(sync, total, sites)
