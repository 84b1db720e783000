"""Small random constraints, with plain twins that list their feasible sets."""

import math
from itertools import combinations, product

import networkx as nx

from quietarm import AnyOf, Graphic, Matroid, Partition, Transversal, Uniform

KINDS = ("uniform", "partition", "graphic", "transversal", "oracle", "any_of")


def _matroid(kind, arms, bases, rng):
    """A constraint and its test of independence. The first arm can always be played."""
    if kind in ("uniform", "oracle"):
        size = int(rng.integers(1, len(arms) + 1))
        if kind == "uniform":
            return Uniform(arms, size, bases=bases), lambda chosen: len(chosen) <= size

        def laminar(chosen):
            return len(chosen) <= size and len(set(chosen) & set(arms[:3])) <= 1

        return Matroid(arms, laminar, bases=bases), laminar
    if kind == "partition":
        cut = int(rng.integers(1, len(arms)))
        groups = {"x": arms[:cut], "y": arms[cut:]}
        quota = {"x": int(rng.integers(cut)) + 1, "y": int(rng.integers(len(arms) - cut + 1))}
        return Partition(groups, quota, bases=bases), lambda chosen: all(
            len(set(chosen) & set(groups[group])) <= quota[group] for group in groups
        )
    if kind == "graphic":
        edges = {arm: tuple(rng.integers(5, size=2).tolist()) for arm in arms} | {arms[0]: (0, 1)}
        return Graphic(edges, bases=bases), lambda chosen: nx.is_forest(
            nx.MultiGraph([edges[arm] for arm in chosen])
        )
    slots = {arm: rng.integers(4, size=rng.integers(3)).tolist() for arm in arms} | {arms[0]: [0]}
    return Transversal(slots, bases=bases), lambda chosen: any(
        len(set(seats)) == len(chosen) for seats in product(*(slots[arm] for arm in chosen))
    )


def random_constraint(kind, bases, rng, arms=7):
    """A constraint on range(arms), and a function from active arms to all feasible sets."""
    names = list(range(arms))
    if kind == "any_of":
        specs = [(rng.choice(KINDS[:5]), own, bases) for own in (names[:-2], names[2:])]
        specs.append((rng.choice(KINDS[:5]), names[1:4], True))
    else:
        specs = [(kind, names, bases)]
    made = [_matroid(*spec, rng) for spec in specs]
    families = [
        [set(s) for n in range(len(own)) for s in combinations(own, n + 1) if independent(s)]
        for (_, own, _), (_, independent) in zip(specs, made, strict=True)
    ]

    def feasible(active=None):
        sets = []
        for (_, _, full), family in zip(specs, families, strict=True):
            allowed = [s for s in family if active is None or all(active[arm] for arm in s)]
            rank = max(map(len, allowed), default=0)
            sets += [sorted(s) for s in allowed if len(s) == rank or not full]
        return sets

    matroids = [matroid for matroid, _ in made]
    return AnyOf(*matroids) if kind == "any_of" else matroids[0], feasible


def ratio(values, costs, chosen):
    value, cost = sum(values[chosen]), sum(costs[chosen])
    return value / cost if cost else (math.copysign(math.inf, value) if value else 0.0)
