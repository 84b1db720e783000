"""Contextual problems: the sphere, and a user's table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from quietarm._checks import whole
from quietarm.algorithms.contextual.registry import LINEAR
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.linear.sums import Scaling, scaling_for
from quietarm.algorithms.logistic.releases import RowLayout
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import MOST_SITES
from quietarm.releases.linear import ModelShape
from quietarm.simulate.contextual.loop import ContextualWorld

MOST_DECISIONS = 500_000_000
# The sphere's actions come from this many uniform points, which is far faster than fresh draws.
_POOL = 16_384


def apportioned(traffic: tuple[float, ...] | None, sites: int, each: int) -> np.ndarray:
    """Sites' people, `each` on average. With more sites than shares of traffic, those repeat."""
    shares = np.resize(np.array(traffic or [1.0], float), sites)
    # Cut down to its first sites, a problem may be left with idle ones only.
    shares = shares / shares.max() if shares.any() else np.ones(sites)
    edges = np.rint(shares.cumsum() / shares.sum() * sites * each)
    return np.diff(edges, prepend=0).astype(np.int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class ContextualProblem(ABC):
    """`sites` that make `horizon` decisions each, on average. `traffic` gives their shares."""

    name: str
    sites: int = 10
    horizon: int = 10_000
    traffic: tuple[float, ...] | None = None
    scaling: Scaling = field(default_factory=lambda: scaling_for(1, (-1.0, 1.0), 1.0, False))
    site_names: tuple[str, ...] = ()
    labelled: bool = False  # whether the reward is 1 for the right label, and so an accuracy
    notes: tuple[str, ...] = ()
    layout: RowLayout | None = None  # of the declared features, if there are any

    def __post_init__(self) -> None:
        decisions = whole(self.sites, "sites") * whole(self.horizon, "horizon")
        if decisions > MOST_DECISIONS:
            raise InvalidInput(
                f"sites × horizon is {decisions:,}, and the most is {MOST_DECISIONS:,}. Lower one."
            )
        if self.sites > MOST_SITES:
            raise InvalidInput(f"sites is {self.sites:,}. The most is {MOST_SITES:,}.")
        shares = np.array(self.traffic or [1.0], float)
        if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
            raise InvalidInput("traffic must hold shares of at least 0, and not all 0.")

    def policy_for(self, name: str) -> str:
        """The policy that a name means here. Where one arm is right, "auto" is the linear one."""
        plain = Setup(shape=self.shape, layout=self.layout, privacy=None, decisions=None)
        return name if name != "auto" else LINEAR if self.labelled else plain.policy

    def horizons(self) -> np.ndarray:
        """Each site's decisions."""
        return apportioned(self.traffic, self.sites, self.horizon)

    def arrivals(self) -> np.ndarray:
        """The site of each decision. Every site's decisions are spread evenly over the run."""
        horizons, sites = self.horizons(), np.arange(self.sites, dtype=np.int32)
        if (horizons == self.horizon).all():
            return np.tile(sites, self.horizon)
        times = np.concatenate([(np.arange(count) + 0.5) / max(count, 1) for count in horizons])
        return np.repeat(sites, horizons)[np.argsort(times, kind="stable")]

    def drawn(self, seed: int) -> "ContextualProblem":
        """The problem of one run, where each has a truth of its own."""
        return self

    @property
    @abstractmethod
    def shape(self) -> ModelShape:
        """The linear models to learn."""

    @abstractmethod
    def world(self, seed: int) -> ContextualWorld:
        """The people of one run."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sphere(ContextualProblem):
    """True weights and each action's features are uniform on the unit sphere. Rewards are ±1."""

    name: str = "The sphere problem"
    dim: int = 10
    actions: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if whole(self.dim, "dim") > 1000 or whole(self.actions, "actions") > _POOL:
            raise InvalidInput(f"The sphere takes a dim of up to 1,000 and {_POOL:,} actions.")

    @property
    def shape(self) -> ModelShape:
        """One model for all actions."""
        return ModelShape(1, self.dim)

    def world(self, seed: int) -> ContextualWorld:
        """New weights and a new pool of actions for each seed."""
        points = np.random.default_rng([seed, 1]).standard_normal((_POOL + 1, self.dim))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        spans = np.tile([0, _POOL], (self.sites, 1))
        means = points[1:] @ points[0][:, None]
        return ContextualWorld(points[1:], means, spans, self.actions, False, True, seed)


@dataclass(frozen=True, kw_only=True, eq=False)
class Tabular(ContextualProblem):
    """People are drawn, with replacement, from their site's rows of a table.

    `rows` and `rewards` are already scaled by `scaling`. `origin` gives each row's site, as a
    position in `site_names`; without it, each seed deals the rows out at random. With more sites
    than names, the further sites are like the first ones.
    """

    rows: np.ndarray
    rewards: np.ndarray
    arms: tuple[str, ...]
    origin: np.ndarray | None = None
    coin: bool = False  # whether `rewards` are the means of rewards that are ±1

    @property
    def shape(self) -> ModelShape:
        """One model an arm."""
        return ModelShape(len(self.arms), self.rows.shape[1])

    def means(self) -> np.ndarray:
        """Each arm's mean scaled reward, over the people who come."""
        if self.origin is None:
            return self.rewards.mean(axis=0)
        rows = np.bincount(self.origin)
        people = np.bincount(np.arange(self.sites) % len(rows), self.horizons(), len(rows))
        return np.average(self.rewards, axis=0, weights=(people / rows)[self.origin])

    def deviations(self) -> np.ndarray:
        """The standard deviation of each arm's scaled reward."""
        return np.sqrt(1 - self.means() ** 2) if self.coin else self.rewards.std(axis=0)

    def world(self, seed: int) -> ContextualWorld:
        """The table, sorted by site."""
        if self.origin is None:
            order = np.random.default_rng([seed, 1]).permutation(len(self.rows))
            edges = np.append(0, self.horizons().cumsum()) * len(order) // self.horizons().sum()
            starts = np.minimum(edges[:-1], len(order) - 1)
            spans = np.column_stack([starts, np.maximum(edges[1:], starts + 1)])
        else:
            luck = np.random.default_rng([seed, 1]).random(len(self.rows))
            order = np.lexsort((luck, self.origin))
            edges = np.append(0, np.bincount(self.origin).cumsum())
            spans = np.resize(np.column_stack([edges[:-1], edges[1:]]), (self.sites, 2))
        rows, rewards = self.rows[order], self.rewards[order]
        return ContextualWorld(rows, rewards, spans, len(self.arms), True, self.coin, seed)
