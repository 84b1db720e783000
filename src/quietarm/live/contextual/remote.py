"""A contextual bandit that syncs with sites in other processes, when it is told to."""

from typing import Any, cast

import numpy as np

from quietarm._checks import whole
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.learners.contextual.toeplitz import ToeplitzLearner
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
        self._learner = cast(ToeplitzLearner, self._engine.learner)
        self.vector_size = self._learner.shape.size

    def close_sync(self, sync: int) -> np.ndarray:
        """The site's noisy vector for a sync: committed the first time, and the same ever after.

        It covers the decisions closed since the previous call, so numbers may be skipped. With
        secure aggregation it holds only a share of the noise, and must be masked before it leaves.
        """
        name = f"vector/{whole(sync, 'sync')}"
        self._learner.prepare(0, wait=True)
        with self.tracker:
            if (vector := self.tracker.blob(name)) is None:
                vector = self._learner.close()[0].astype("<i8").tobytes()
                self.tracker.put_blob(name, vector)
        return np.frombuffer(vector, "<i8").astype(np.int64)

    def fold_sync(self, sync: int, total: np.ndarray, sites: int) -> bool:
        """Take the sum of `sites` vectors for a sync, in any order, and say whether it was news.

        A repeat changes nothing, unless it is over more sites: then it replaces the earlier sum.
        """
        sync, sites = whole(sync, "sync"), whole(sites, "sites")
        total = np.asarray(total)
        if total.shape != (self.vector_size,) or total.dtype != np.int64:
            raise InvalidInput(f"The sum of sync {sync} must be {self.vector_size} int64 values.")
        if sites > self.sharing.sites:
            raise InvalidInput(f"Sync {sync} claims {sites} sites, of only {self.sharing.sites}.")
        with self.tracker:
            known = self.tracker.blob(f"sum/{sync}") or bytes(8 * (1 + self.vector_size))
            earlier = np.frombuffer(known, "<i8")
            if earlier[0] >= sites:
                return False
            self._learner.hear(sync, total - earlier[1:], sites)
            self.tracker.put_blob(f"sum/{sync}", np.append(sites, total).astype("<i8").tobytes())
        return True
