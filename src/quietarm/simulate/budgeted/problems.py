"""Campaigns to simulate: a constraint, a world with known means, and the money to spend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quietarm._checks import number, positive, shown, suggestion, whole
from quietarm.constraints import Constraint, Graphic, Partition
from quietarm.errors import InvalidInput
from quietarm.settings.ranges import Range, ranges_of
from quietarm.simulate.budgeted import distributions
from quietarm.simulate.budgeted.optimum import Sets, heaviest_set
from quietarm.simulate.budgeted.worlds import World, make_world, world_means


@dataclass(frozen=True, eq=False)
class Problem:
    """A campaign. `low`, `high` and `means` are shaped (2, arms): rewards, then costs.

    `dataclasses.replace(problem, budget=...)` gives the same world with other limits.

    >>> problem = posted_price_problem({"label": [1, 2, 2, 4]}, prices=[1, 2, 4], revenue=5,
    ...                                budget=600, horizon=400)
    >>> problem.constraint.arms
    ('label at 1', 'label at 2', 'label at 4')
    >>> round(problem.optimum())  # 300 of the 400 workers accept a price of 2
    1500
    """

    name: str
    constraint: Constraint
    world: World
    low: np.ndarray
    high: np.ndarray
    means: np.ndarray
    budget: float
    horizon: int | None = None
    control: np.ndarray | None = None  # 1 at the arms that people get without the campaign
    sampled: bool = False  # whether the world's rows are only a sample of the people to come
    ladders: Sequence[Sequence[Any]] = ()  # as the bandit takes them

    def __post_init__(self) -> None:
        object.__setattr__(self, "budget", positive(self.budget, "budget"))
        if self.horizon is not None:
            object.__setattr__(self, "horizon", whole(self.horizon, "horizon"))
            return
        cheapest = heaviest_set(self.constraint, -self.means[1])
        if self.means[1, cheapest].sum() <= 0:
            arms = [self.constraint.arms[arm] for arm in cheapest]
            raise InvalidInput(
                f"The costs of {shown(arms)} are all zero, so the budget never runs out and the "
                "simulation would never end. Set a horizon, or give these arms a cost."
            )

    def ranges(self) -> dict[str, dict[Any, list[float]]]:
        """Each arm's `reward_range` and `cost_range`."""
        pairs = np.stack([self.low, self.high], axis=2).tolist()
        return {
            key: dict(zip(self.constraint.arms, own, strict=True))
            for key, own in zip(("reward_range", "cost_range"), pairs, strict=True)
        }

    def best_pulls(self) -> np.ndarray:
        """How often a player who knows the means would play each arm."""
        return Sets(self.constraint, self.means).best_pulls(self.budget, self.horizon)

    def optimum(self) -> float:
        """What that player expects to earn: Bρ*, or with a horizon the best mixture of sets."""
        return float(self.best_pulls() @ self.means[0])

    def still_to_earn(self, money: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """The optimum with this much money and, under a horizon, this many rounds left."""
        if self.horizon is None:
            return money * self.optimum() / self.budget
        costs, rewards = Sets(self.constraint, self.means).frontier()
        return rounds * np.interp(money / np.maximum(rounds, 1e-9), costs, rewards)


def _problem(
    name: str, constraint: Constraint, world: World, low: Any, high: Any, *limits: Any
) -> Problem:
    means = world_means(world)
    low, high = (
        np.array(np.broadcast_to(end, means.shape), float, order="C") for end in (low, high)
    )
    return Problem(name, constraint, world, low, high, means, *limits)


def _independent_world(tables: np.ndarray) -> World:
    """A world from values shaped (2, arms, rows), with no link between any two of them."""
    _, arms, rows = tables.shape
    return make_world(tables.reshape(2, -1).T, [rows] * arms, np.arange(2 * arms).reshape(-1, 2))


def _yes_or_no(chances: np.ndarray, yes: Any, no: Any, keys: np.ndarray) -> World:
    """A world in which each arm has one of two outcomes, both shaped (2, arms)."""
    outcomes = np.stack([np.where(chances > 0, yes, no), no]).transpose(2, 0, 1).reshape(-1, 2)
    stretch = 1 / np.where(chances > 0, chances, 1)
    return make_world(outcomes, [2] * len(chances), keys[:, None], stretch)


def rates_problem(
    constraint: Constraint,
    rates: np.ndarray,
    costs: tuple[np.ndarray, np.ndarray],
    low: np.ndarray,
    high: np.ndarray,
    *,
    budget: float,
    horizon: int | None,
) -> Problem:
    """Arms that earn 1 at these `rates`. `costs` are for when they earn nothing, and 1."""
    no, yes = (np.array([np.full(len(rates), earned), costs[earned]]) for earned in (0, 1))
    world = _yes_or_no(rates, yes, no, np.arange(len(rates)))
    return _problem("Guessed rates", constraint, world, low, high, budget, horizon)


def chapter_problem(
    constraint: Constraint, *, seed: int, budget: float = 1e5, horizon: int | None = None
) -> Problem:
    """Liu and Li's test problem (13.7): each reward and cost has its own random distribution.

    It is a Gaussian, a beta or an exponential, with equal chance and with parameters uniform on
    (0, 1), conditioned on lying in [0, 1].
    """
    rng = np.random.default_rng(whole(seed, "seed", least=0))
    shape = (2, len(constraint.arms))
    kind = rng.integers(3, size=shape)
    first, second = 1 - rng.random((2, *shape))
    tables = np.empty((*shape, distributions.SLICES))
    tables[kind == 0] = distributions.truncated_gaussian(first[kind == 0], second[kind == 0])
    tables[kind == 1] = distributions.beta(first[kind == 1], second[kind == 1])
    tables[kind == 2] = distributions.truncated_exponential(first[kind == 2])
    world = _independent_world(tables)
    return _problem("The chapter's problem", constraint, world, 0, 1, budget, horizon)


def table_problem(
    constraint: Constraint,
    *,
    arms: Sequence[Any],
    rewards: Any,
    costs: Any,
    reward_range: Range,
    cost_range: Range,
    budget: float,
    horizon: int | None = None,
) -> Problem:
    """Past records, one a row. Playing an arm draws one of its rows, with replacement.

    A range is one pair, or {arm: pair}. As in a live bandit, a reward outside its range is
    clipped and such a cost is refused.
    """
    low, high = ranges_of(constraint.arms, reward_range, cost_range)
    rewards, costs = _numbers(rewards, "rewards"), _numbers(costs, "costs")
    if not len(arms) == len(rewards) == len(costs):
        raise InvalidInput(
            f"There are {len(arms)} arms, {len(rewards)} rewards and {len(costs)} costs. "
            "Give one of each for every row."
        )
    places = {arm: place for place, arm in enumerate(constraint.arms)}
    try:
        owner = np.array([places[arm] for arm in arms], np.int64)
    except KeyError as error:
        arm = error.args[0]
        raise InvalidInput(
            f"A row has the arm {shown(arm)}, which the constraint lacks. {suggestion(arm, places)}"
        ) from None
    rows = np.bincount(owner, minlength=len(places))
    if not rows.all():
        raise InvalidInput(
            f"No row has the arm {shown(constraint.arms[int(rows.argmin())])}, so it cannot be "
            "simulated. Add rows for it, or take it out of the constraint."
        )
    if len(outside := np.flatnonzero((costs < low[1, owner]) | (costs > high[1, owner]))):
        arm = owner[outside[0]]
        raise InvalidInput(
            f"The cost {costs[outside[0]]:g} is outside cost_range ({low[1, arm]:g}, "
            f"{high[1, arm]:g}); {len(outside):,} in all are. Widen the range, or cap the costs."
        )
    outcomes = np.column_stack([np.clip(rewards, low[0, owner], high[0, owner]), costs])
    world = make_world(outcomes[owner.argsort(kind="stable")], rows, np.arange(len(rows))[:, None])
    return _problem("Past records", constraint, world, low, high, budget, horizon, None, True)


def posted_price_problem(
    wages: Mapping[str, Any],
    *,
    prices: Sequence[float],
    revenue: float | Mapping[str, float],
    budget: float,
    horizon: int | None = None,
    bases: bool = True,
) -> Problem:
    """Prices for crowd workers (13.3.3). Each round posts one price for each task to one worker.

    `wages` gives, for each task, a sample of the least that workers accept. The worker draws one
    for each task, and takes the task if its price is at least that. The task then brings its
    `revenue` and costs its price. With `bases=False` a task may be left out of a round.
    Each task's prices are a ladder.
    """
    levels = _numbers(prices, "prices")
    if levels.min() < 0:
        raise InvalidInput(f"prices holds {levels.min():g}. A price cannot be negative.")
    groups = {task: [f"{task} at {price:.12g}" for price in levels] for task in wages}
    constraint = Partition(groups, per_group=1, bases=bases)
    revenues = revenue if isinstance(revenue, Mapping) else dict.fromkeys(wages, revenue)
    if odd := [task for task in (*revenues, *wages) if task not in wages or task not in revenues]:
        raise InvalidInput(
            f"revenue must name each task once, and differs at {shown(odd[0])}. "
            f"The tasks are {', '.join(map(shown, wages))}."
        )
    gains = [positive(revenues[task], f"The revenue of {shown(task)}") for task in wages]
    samples = [np.sort(_numbers(wages[task], f"The wages of {shown(task)}")) for task in wages]
    accepted = np.concatenate([s.searchsorted(levels, side="right") / len(s) for s in samples])
    high = np.array([np.repeat(gains, len(levels)), np.tile(levels, len(gains))])
    tasks = np.repeat(np.arange(len(gains)), len(levels))
    world = _yes_or_no(accepted, high, 0 * high, tasks)
    problem = _problem("Posted prices", constraint, world, 0, high, budget, horizon)
    ladders = [[arms[place] for place in levels.argsort()] for arms in groups.values()]
    return replace(problem, ladders=ladders if len(levels) > 1 else ())


def spanning_tree_problem(
    links: Mapping[str, tuple[Any, Any]],
    *,
    lengths: Mapping[str, float],
    seed: int,
    budget: float,
    horizon: int | None = None,
) -> Problem:
    """Broadcasts over a network. Each round uses one spanning tree.

    A link earns 1 when it delivers, with a chance of its own between 0.5 and 1. It costs its length
    times its load, a beta draw whose mean is the link's own, between 0.1 and 0.9. The seed fixes
    these chances and means.
    """
    constraint = Graphic(links)
    length = np.array([number(lengths.get(arm), f"The length of {shown(arm)}") for arm in links])
    if length.min() < 0:
        raise InvalidInput(
            f"The length of {shown(constraint.arms[int(length.argmin())])} is {length.min():g}. "
            "A length cannot be negative."
        )
    rng = np.random.default_rng(whole(seed, "seed", least=0))
    delivery, load = rng.uniform(0.5, 1, len(length)), rng.uniform(0.1, 0.9, len(length))
    delivered = np.linspace(0, 1, distributions.SLICES, endpoint=False) < delivery[:, None]
    charged = length[:, None] * distributions.beta(4 * load, 4 * (1 - load))
    world = _independent_world(np.array([delivered, charged]))
    high = [np.ones(len(length)), length]
    return _problem("Spanning trees", constraint, world, 0, high, budget, horizon)


def _numbers(values: Any, place: str) -> np.ndarray:
    try:
        result = np.asarray(values, float)
    except (TypeError, ValueError):
        result = np.empty(0)
    if result.ndim != 1 or not len(result) or not np.isfinite(result).all():
        raise InvalidInput(f"{place} must be one or more finite numbers, not {shown(values)}.")
    return result
