"""What a driver needs from the sites that one process holds, whatever their policy."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from quietarm.algorithms.base import Learner
from quietarm.algorithms.contextual.schedule import NEVER
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.logistic.releases import EarlierEvidence
from quietarm.errors import InvalidInput
from quietarm.federation.traffic import Traffic
from quietarm.policies.contextual.ridge import fit
from quietarm.privacy.noise import Noise
from quietarm.releases.outcomes import ArmEffects

# A site's released spend, the decisions behind it, the plan for those from some count on, and the
# deviation of a release's noise.
SpendReport = tuple[float, int, Callable[[int], float], float]


class PastRecords(NamedTuple):
    """Scaled past rows. A model of -1 marks one that must not be learnt."""

    models: np.ndarray
    rows: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray


class ContextualLearner(Learner):
    """Sites and their syncs.

    A driver passes `arrays` to the kernels `chances` and `learn`. It calls `advance` after it has
    learnt `next_sync - seen` records, or sooner, and at once when `learn` asks for a sync. Every
    learner has every method, and refuses what it cannot do.
    """

    arrays: Any
    received = 0  # the latest sync whose sums are in the releases
    changes: Sequence[int] = ()
    paces = False  # whether `pace` can slow its spending
    pricer: Any = None  # which then holds its prices

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        self.setup, self.shape, self.noise, self.seed = setup, setup.shape, noise, seed
        self.traffic, self.among_sites = Traffic(), setup.sharing.sites > 1
        self.seen = 0
        self.next_sync = NEVER
        # How a circle's vectors are added up at a sync. A live federation puts masks on them first.
        self.add_up: Callable[[np.ndarray, int], np.ndarray] = _plain_sum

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

    def pace(
        self, site: int, target: float, spend: SpendReport, active: np.ndarray
    ) -> tuple[Any, float]:
        """Have a site spend `target` a person on its `active` arms.

        Gives the made-up people on whom it set its price of money, if any, and that price.
        """
        return None, 0.0

    def warmed(self, site: int) -> bool:
        """Whether a site has had its warm start."""
        return False

    def check_warm_start(self, site: int, *, overlap: bool) -> None:
        """Refuse a warm start that this site cannot have."""
        raise InvalidInput('A warm start needs policy="auto".')

    def warm_start(self, site: int, records: PastRecords, *, overlap: bool) -> None:
        """Learn from a site's past records, whose people may come again if they `overlap`."""
        self.check_warm_start(site, overlap=overlap)

    def check_more_arms(self, count: int) -> None:
        """Refuse a caller's wish for so many more arms. An amended federation does not ask."""
        raise InvalidInput(
            'Adding arms needs policy="auto", at a site that is in no federation. '
            "A networked federation adds them by an amendment."
        )

    def add_models(self, count: int) -> None:
        """Make room for more arms. Their sums begin at the next batch."""
        self.check_more_arms(count)

    @property
    def size(self) -> int:
        """The length of a site's vector of sums."""
        return int(self.arrays.unsent.shape[1])

    @abstractmethod
    def releases(self, site: int) -> Any:
        """The sums that the site has received."""

    def linear_weights(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        """Each model's linear weights of a scaled row, and their standard errors."""
        mean, root = self._linear_fit(site)
        return mean, np.linalg.norm(root, axis=2)

    def arm_effects(self, site: int, *, in_order: bool) -> ArmEffects | None:
        """What releases say of each arm. Sums that keep no batches tell only who got it.

        Answers are `in_order` if their times say nothing about them.
        """
        releases, constant = self.releases(site), self.setup.layout_or_plain.constant
        people = releases.gram[:, -1, -1] / (constant**2 or np.inf)
        others = self.warmed(site) or self.among_sites
        if others or people.sum() < 1 + 5 * releases.noise / (constant**2 or 1):
            return None
        return ArmEffects(people, *np.full((2, len(people)), np.nan))

    def scorer(self, site: int) -> tuple[str, np.ndarray]:
        """A link, and each model's weights of a scaled row and offset, for rewards from 0 to 1."""
        mean, (low, high) = self._linear_fit(site)[0], self.setup.layout_or_plain.rewards
        return "linear", np.column_stack([mean, np.full(len(mean), -low)]) / (high - low)

    def for_later(self, site: int) -> EarlierEvidence | None:
        """The evidence behind `scorer`, if it is of a kind that a campaign can start from."""
        return None

    def _linear_fit(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        fitted = fit(self.releases(site))
        prior = np.maximum((fitted.mean**2).sum(axis=1, keepdims=True), 1)
        return fitted.mean, fitted.root(prior)


def _plain_sum(vectors: np.ndarray, sync: int) -> np.ndarray:
    return vectors.sum(axis=0)
