"""`Federation`: several sites in one process, which learn together and sync themselves."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quietarm._checks import positive, whole
from quietarm._values import Arm, listed
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import Sharing
from quietarm.federation.topology import Topology
from quietarm.federation.traffic import Traffic
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.contextual.chooser import start_shared
from quietarm.live.pooling import PooledReadout, pool
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy
from quietarm.settings.contextual import ContextualSettings


class Federation:
    """Sites that share noisy sums, through a coordinator or along a NetworkX `graph`.

    Each of `sites` is a `ContextualBandit`. Syncs follow the count of closed decisions at all sites
    together, so a quiet site holds no one up.

    Args:
        sites: How many there are.
        dim: The length of a feature vector. Give this or `features`.
        privacy: The guarantee to meet, or None.
        arms: The arms' names.
        features: Named features.
        horizon: The decisions expected at each site, or a list of them.
        budget: The money of each site, or a list of amounts.
        reward_range: The least and the most that a decision earns.
        max_norm: The length to which a longer feature vector is scaled down.
        intercept: Whether the model has one.
        graph: An undirected NetworkX graph of the sites. Without one there is a coordinator.
        hops: The most links that a site's vector crosses.
        aggregation: "plain", or "secure" for masked vectors that share one noise.
        colluders: How many sites may collude with the coordinator.
        quorum: The fewest sites in a secure sum. By default, all.
        policy: A policy's name.
        options: The policy's own options.
        allow_leaks: Whether a published policy that breaks the guarantee may run.
        seed: Fixes the exploration, and never the noise.
        default_reward: The reward of a decision that is cancelled.
        max_open: The most decisions that may be open at each site.
        log: Whether each site keeps raw feedback.
        clock: Gives the time, in seconds since 1970.
        **more: Other settings of `ContextualBandit`, which each site then has, such as `control`.

    >>> import quietarm as qa
    >>> federation = qa.Federation(sites=3, dim=2, horizon=100, privacy=qa.Privacy(1.0))
    >>> site = federation.sites[0]
    >>> decision = site.decide(actions=[[1, 0], [0, 1]])
    >>> site.feedback(decision.id, reward=1.0)
    >>> federation.traffic
    Traffic(syncs=1, messages=6, bytes=240)
    """

    def __init__(
        self,
        sites: int,
        dim: int | None = None,
        *,
        privacy: Privacy | None,
        arms: Iterable[Arm] | None = None,
        features: Mapping[str, Any] | None = None,
        horizon: int | Sequence[int] | None = None,
        budget: float | Sequence[float] | None = None,
        reward_range: tuple[float, float] = (0, 1),
        max_norm: float = 1.0,
        intercept: bool | None = None,
        graph: Any = None,
        hops: int | None = None,
        aggregation: str = "plain",
        colluders: int = 1,
        quorum: int | None = None,
        policy: str = "auto",
        options: Mapping[str, float] | None = None,
        allow_leaks: bool = False,
        seed: int | None = None,
        default_reward: float | None = None,
        max_open: int | None = None,
        log: bool = False,
        clock: Callable[[], float] = time.time,
        _noise: Noise | None = None,
        **more: Any,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "horizon"}
        for name in more.keys() - ContextualSettings.declared():
            raise TypeError(f"Federation() got an unexpected keyword argument {name!r}")
        sharing = Sharing(sites=sites, aggregation=aggregation, colluders=colluders, quorum=quorum)
        budgets = _budgets(budget, sharing.sites)
        # All sites keep as much of ε for their money as the one with the least must.
        settings = ContextualSettings.among(given | more | {"budget": budgets[0] and min(budgets)})
        horizons, topology = _horizons(horizon, sharing.sites), Topology(sharing.sites, graph, hops)
        decisions = None if horizons is None else sum(horizons)
        shared = start_shared(settings, decisions, _noise, topology=topology, sharing=sharing)
        self._learner = shared.learner
        if aggregation == "secure":
            shared.learner.add_up = _MaskedSum(sharing.sites)
        own = [
            replace(settings, horizon=people or None, budget=money).arguments()
            for people, money in zip(horizons or [0] * sharing.sites, budgets, strict=True)
        ]
        as_given: dict[str, Any] = {"default_reward": default_reward}  # which a site may warn of
        self.sites = tuple(
            ContextualBandit(**each | as_given, clock=clock, _member=(shared, site))
            for site, each in enumerate(own)
        )

    @property
    def guarantee(self) -> Guarantee:
        """What is promised to a person at any one site."""
        return self.sites[0].guarantee

    @property
    def traffic(self) -> Traffic:
        """The `syncs`, `messages` and `bytes` so far."""
        return self._learner.traffic

    def finish(self) -> None:
        """Finish every site's campaign."""
        for site in self.sites:
            site.finish()

    def readout(self) -> PooledReadout:
        """All sites' readouts as one result, as `pool` gives it. It needs a holdout."""
        return pool([site.readout() for site in self.sites])

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.sites[0].tracker.check_copy()
        return super().__reduce_ex__(protocol)


class _MaskedSum:
    """Adds vectors up as a coordinator would: it sees each only under pairwise masks."""

    def __init__(self, sites: int) -> None:
        from quietarm.federation.masks import Masker

        self._maskers = [Masker() for _ in range(sites)]

    def __call__(self, vectors: np.ndarray, sync: int) -> np.ndarray:
        from quietarm.federation.masks import add_up

        roster = [masker.public_key for masker in self._maskers]
        return add_up(
            [
                masker.mask(vector, sync=sync, roster=roster, quorum=len(roster))
                for masker, vector in zip(self._maskers, vectors, strict=True)
            ]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _MaskedSum, (len(self._maskers),)


def _horizons(horizon: Any, sites: int) -> list[int] | None:
    if horizon is None:
        return None
    if not np.iterable(horizon) or isinstance(horizon, str):
        return [whole(horizon, "horizon")] * sites
    horizons = [whole(each, "Each horizon", least=0) for each in listed(horizon, "horizon")]
    if len(horizons) != sites or not any(horizons):
        raise InvalidInput(f"horizon must be one number, or {sites} that are not all zero.")
    return horizons


def _budgets(budget: Any, sites: int) -> list[Any]:
    if not np.iterable(budget) or isinstance(budget, str):
        return [None if budget is None else positive(budget, "budget")] * sites
    budgets = [positive(each, "Each budget") for each in listed(budget, "budget")]
    if len(budgets) != sites:
        raise InvalidInput(f"budget has {len(budgets)} amounts, for {sites} sites. Give one each.")
    return budgets
