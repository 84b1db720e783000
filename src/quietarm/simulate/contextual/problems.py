"""Contextual problems: the sphere, and a user's table."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from quietarm._checks import whole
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


def dealt(
    rows: np.ndarray, origin: np.ndarray | None, horizons: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows shuffled and then sorted by site, and where each site's start and end.

    `origin` has the site of every row of the table. Sites beyond those are like the first ones.
    Without it, the rows are dealt out in proportion to the sites' people.
    """
    luck = np.random.default_rng([seed, 1])
    if origin is None:
        edges = np.append(0, horizons.cumsum()) * len(rows) // horizons.sum()
        starts = np.minimum(edges[:-1], len(rows) - 1)
        spans = np.column_stack([starts, np.maximum(edges[1:], starts + 1)])
        return rows[luck.permutation(len(rows))], spans
    edges = np.append(0, np.bincount(origin[rows]).cumsum())
    spans = np.resize(np.column_stack([edges[:-1], edges[1:]]), (len(horizons), 2))
    return rows[np.lexsort((luck.random(len(rows)), origin[rows]))], spans


@dataclass(frozen=True, kw_only=True, eq=False)
class ContextualProblem(ABC):
    """`sites` that make `horizon` decisions each, on average. `traffic` gives their shares."""

    name: str
    sites: int = 10
    horizon: int = 10_000
    traffic: tuple[float, ...] | None = None
    scaling: Scaling = field(default_factory=lambda: scaling_for(1, (-1.0, 1.0), 1.0, False))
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

    `rows` and `rewards` are already scaled by `scaling`. `origin` gives each row's site.
    """

    rows: np.ndarray
    rewards: np.ndarray
    arms: tuple[str, ...]
    origin: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    coin: bool = False  # whether `rewards` are the means of rewards that are ±1

    @property
    def shape(self) -> ModelShape:
        """One model an arm."""
        return ModelShape(len(self.arms), self.rows.shape[1])

    def world(self, seed: int) -> ContextualWorld:
        """The table, sorted by site."""
        return self.world_of(np.arange(len(self.rows)), seed)[0]

    def world_of(self, rows: np.ndarray, seed: int) -> tuple[ContextualWorld, np.ndarray]:
        """The world of some of the rows, and the order in which it has them."""
        rows, spans = dealt(rows, self.origin, self.horizons(), seed)
        people = self.rows[rows], self.rewards[rows], spans
        return ContextualWorld(*people, len(self.arms), True, self.coin, seed), rows
