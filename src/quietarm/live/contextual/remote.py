"""A contextual bandit that syncs with sites in other processes, when it is told to."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from quietarm._checks import shown, whole
from quietarm._values import Arm
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.learners.contextual.synced import SyncedLearner
from quietarm.live.contextual.bandit import ContextualBandit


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
        self._learner = cast(SyncedLearner, self._engine.learner)

    @property
    def vector_size(self) -> int:
        """The numbers in a vector. Those for fewer arms come first."""
        return self._learner.size

    def prepare_noise(self) -> None:
        """Draw a large model's noise now, so that `close_sync` does not hold the store for long."""
        self._learner.prepare(0, wait=True)

    def set_quorum(self, quorum: int) -> None:
        """Make the noise of the next batches enough for sums over this many sites."""
        with self.tracker.untimed:
            self._learner.set_quorum(quorum)

    def extend_arms(self, arms: Sequence[Arm]) -> None:
        """Take on any of the federation's arms that come after those of this site."""
        with self.tracker.untimed:
            known = self._engine.arms
            if known[: len(arms)] != list(arms[: len(known)]):
                raise InvalidInput(
                    f"The store has the arms {shown(known)}, and the manifest {shown(arms)}. "
                    "Use the manifest that the store last ran, or an amendment of it."
                )
            if len(arms) > len(known):
                added, engine = len(arms) - len(known), self._engine
                self._learner.add_models(added)
                engine.set_arms(list(arms), np.append(engine.active, [True] * added))

    def close_sync(self, sync: int) -> np.ndarray:
        """The site's noisy vector for a sync: committed the first time, and the same ever after.

        It covers the decisions closed since the previous call, so numbers may be skipped. With
        secure aggregation it holds only a share of the noise, and must be masked before it leaves.
        """
        name = f"vector/{whole(sync, 'sync')}"
        with self.tracker.untimed:
            if (vector := self.tracker.blob(name)) is None:
                vector = self._learner.close(sync)[0].astype("<i8").tobytes()
                self.tracker.put_blob(name, vector)
        return np.frombuffer(vector, "<i8").astype(np.int64)

    def take_back(self, sync: int) -> np.ndarray:
        """A sync's vector that was never sent, to go with another. The sync can then close anew."""
        with self.tracker.untimed:
            vector = self.close_sync(sync)
            self.tracker.put_blob(f"vector/{sync}", None)
        return vector

    def fold_sync(self, sync: int, total: np.ndarray, sites: int) -> bool:
        """Take the sum of `sites` vectors for a sync, in any order, and say whether it was new.

        A repeat changes nothing, unless it is over more sites: then it replaces the earlier sum.
        """
        sync, sites = whole(sync, "sync"), whole(sites, "sites")
        total = np.asarray(total)
        if total.ndim != 1 or len(total) > self.vector_size or total.dtype != np.int64:
            raise InvalidInput(f"The sum of sync {sync} must be {self.vector_size} int64 values.")
        if sites > self.sharing.sites:
            raise InvalidInput(f"Sync {sync} claims {sites} sites, of only {self.sharing.sites}.")
        with self.tracker.untimed:
            known = np.frombuffer(self.tracker.blob(f"sum/{sync}") or b"", "<i8")
            earlier, total = padded(known, 1 + self.vector_size), padded(total, self.vector_size)
            if earlier[0] >= sites:
                return False
            self._learner.hear(sync, total - earlier[1:], sites)
            self.tracker.put_blob(f"sum/{sync}", np.append(sites, total).astype("<i8").tobytes())
        return True


def padded(vector: np.ndarray, size: int) -> np.ndarray:
    """A vector from before some arms were added, with zeros for them."""
    return np.pad(vector, (0, size - len(vector)))
