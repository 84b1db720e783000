import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from quietarm import Graphic, Transversal, Uniform
from quietarm.constraints.search import best_ratio, greedy
from tests.constraints.brute_force import KINDS, random_constraint, ratio

every_kind = pytest.mark.parametrize(
    ("kind", "bases"), [(kind, bases) for kind in KINDS for bases in (True, False)]
)


def awkward_numbers(rng, arms):
    """Values and costs: smooth, or full of ties, zeros and negatives, or of very mixed sizes."""
    style = rng.integers(4)
    if style == 0:
        return rng.normal(size=arms), rng.random(arms)
    if style == 1:
        return rng.random(arms), 10.0 ** rng.integers(-9, 3, arms)
    return rng.integers(-3, 2 * style - 3, arms) * 1.0, rng.integers(0, style, arms) * 1.0


@every_kind
def test_searches_match_brute_force(kind, bases):
    rng = np.random.default_rng(1)
    for _ in range(12):
        constraint, feasible = random_constraint(kind, bases, rng)
        structure, chosen = constraint.structure(), np.empty(constraint.max_size, np.int64)
        for _ in range(40):
            values, costs = awkward_numbers(rng, 7)
            active = rng.random(7) < rng.choice([0.3, 0.8, 1])
            sets = feasible(active)
            guess = rng.choice([0, -50, 1, 1e12, np.inf, -np.inf, np.nan])
            count, best = best_ratio(structure, values, costs, active, guess, chosen)
            if not sets:
                assert count == greedy(structure, values, active, chosen) == 0
                continue
            assert sorted(chosen[:count]) in sets
            assert best == pytest.approx(ratio(values, costs, chosen[:count]))
            assert best == pytest.approx(max(ratio(values, costs, s) for s in sets), rel=1e-12)
            count = greedy(structure, values, active, chosen)
            assert sorted(chosen[:count]) in sets
            assert values[chosen[:count]].sum() == pytest.approx(max(values[s].sum() for s in sets))


@every_kind
def test_public_methods_match_brute_force(kind, bases):
    rng = np.random.default_rng(2)
    for _ in range(5):
        constraint, feasible = random_constraint(kind, bases, rng)
        sets = feasible()
        values, costs = awkward_numbers(rng, 7)
        found = list(constraint.best_ratio(values, costs))
        assert found in sets
        assert ratio(values, costs, found) == pytest.approx(
            max(ratio(values, costs, s) for s in sets)
        )
        assert constraint.max_size == max(map(len, sets))
        assert constraint.largest_total(costs) == pytest.approx(max(costs[s].sum() for s in sets))
        for mask in range(128):
            asked = [arm for arm in range(7) if mask >> arm & 1]
            assert constraint.is_feasible(asked) == (asked in sets)


@pytest.mark.parametrize("arms", [63, 64, 65, 129, 300, 2000])
def test_large_matroids_match_other_libraries(arms):
    rng = np.random.default_rng(arms)
    weights = rng.integers(1, arms, arms) * 1.0
    top = Uniform(range(arms), arms // 3).largest_total(weights)
    assert top == np.sort(weights)[-(arms // 3) :].sum()

    ends = rng.integers(arms // 2, size=(arms, 2)).tolist()
    graph = nx.MultiGraph([(*pair, {"weight": w}) for pair, w in zip(ends, weights, strict=True)])
    tree = nx.maximum_spanning_tree(graph).size("weight")
    assert Graphic(dict(enumerate(ends))).largest_total(weights) == tree

    slots = rng.integers(arms // 2, size=(arms, 2))
    gains = np.zeros((arms, arms // 2))
    np.put_along_axis(gains, slots, weights[:, None], axis=1)
    seated = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert Transversal(dict(enumerate(slots))).largest_total(weights) == seated


def test_the_most_valuable_free_set_wins():
    assert Uniform(list("abcd"), 2).best_ratio([1, 2, 3, 9], [0, 0, 0, 1]) == (
        "b",
        "c",
    )
