import gc
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quietarm import AnyOf, Graphic, InvalidInput, Matroid, Partition, Transversal, Uniform
from quietarm.constraints import constraint_from
from quietarm.constraints.search import greedy

PAIR = Uniform(["a", "b"], 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Uniform(["a", "b", "a"], 1), "'a' is repeated"),
        (lambda: Uniform([1, "1"], 1), "repeated"),
        (lambda: Uniform("abc", 1), "must be a list"),
        (lambda: Uniform(5, 1), "must be a list"),
        (lambda: Uniform([], 1), "empty"),
        (lambda: Uniform([1.5], 1), "string or integer"),
        (lambda: Uniform([True], 1), "string or integer"),
        (lambda: Uniform(["a"], 0), "at least 1"),
        (lambda: Uniform(["a"], 2), "No set of arms is feasible: size is 2"),
        (lambda: Uniform(["a"], 1, bases="no"), "True or False"),
        (lambda: Partition([["a"]]), "must be a dict"),
        (lambda: Partition({"x": ["a"], "y": ["a"]}), "'a' is repeated"),
        (lambda: Partition({"x": "ab"}), "must be a list"),
        (lambda: Partition({"x": ["a"], "y": []}), "per_group for 'y' is 1, with only 0"),
        (lambda: Partition({"label": ["a"]}, {"lable": 1}), "Did you mean 'label'"),
        (lambda: Partition({"x": ["a"], "y": ["b"]}, {"x": 1}), "leaves out 'y'"),
        (lambda: Partition({"x": ["a"]}, {"x": 0}), "No set of arms is feasible"),
        (lambda: Graphic({"a": (1, 1)}), "No set of arms is feasible"),
        (lambda: Graphic({"a": (1, 2, 3)}), "two nodes"),
        (lambda: Graphic({"a": (1, float("nan"))}), "cannot name a node"),
        (lambda: Graphic({"a": (1, [2])}), "cannot name a node"),
        (lambda: Transversal({"a": []}), "No set of arms is feasible"),
        (lambda: Transversal({"a": "top"}), "must be a list"),
        (lambda: Matroid(["a"], None), "must be a function"),
        (lambda: Matroid(["a"], lambda arms: None), "must return True or False"),
        (lambda: Matroid(["a"], lambda arms: False), "No set of arms is feasible"),
        (lambda: Matroid([1, 2, 3], lambda arms: sum(arms) <= 3), "not a matroid"),
        (lambda: Matroid(range(4), lambda arms: arms <= {0, 1} or arms <= {2, 3}), "with AnyOf"),
        (lambda: AnyOf(), "one or more"),
        (lambda: AnyOf([PAIR, PAIR]), "one or more"),
        (lambda: PAIR.best_ratio([1], [1, 1]), "must be 2 numbers"),
        (lambda: PAIR.best_ratio(["1", "2"], [1, 1]), "must be 2 numbers"),
        (lambda: PAIR.best_ratio({"a": 1, "b": 2}, [1, 1]), "must be 2 numbers"),
        (lambda: PAIR.best_ratio([1, np.nan], [1, 1]), "values holds nan for arm 'b'"),
        (lambda: PAIR.best_ratio([1, 1], [np.inf, 1]), "costs holds inf for arm 'a'"),
        (lambda: PAIR.best_ratio([1, 1], [1, -1]), "costs holds -1 for arm 'b'"),
        (lambda: PAIR.largest_total([1, -1]), "weights holds -1"),
        (lambda: PAIR.is_feasible(["c"]), "no arm 'c'"),
        (lambda: constraint_from(Matroid([1], lambda arms: True).describe()), "not stored"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InvalidInput, match=message):
        build()


def test_any_iterable_gives_plain_names_in_a_fixed_order():
    assert Uniform({"b", "c", "a"}, 1).arms == ("a", "b", "c")
    assert Uniform(np.arange(2), 1).describe()["arms"] == [0, 1]
    assert [type(arm) for arm in Uniform(iter(np.array(["a"])), 1).arms] == [str]
    assert Uniform(["a"], 5, bases=False).max_size == 1
    assert not Uniform(["a", "b"], 2).is_feasible(["a", "a"])


def test_descriptions_and_pickles_rebuild_the_constraint():
    either = AnyOf(
        Uniform([1, "a"], 1, bases=False),
        AnyOf(Partition({7: ["a", 2], ("x",): [3]}, {7: 2, ("x",): 0})),
        Graphic({1: ((0, 0), (0, 1)), 2: ((0, 1), (1, 1))}),
        Transversal({4: ["top", 5], 2: ["top"]}),
    )
    described = json.loads(json.dumps(either.describe()))
    for copy in (constraint_from(described), pickle.loads(pickle.dumps(either))):
        assert copy.describe() == described
        assert all(map(np.array_equal, copy.structure(), either.structure()))


def test_an_oracle_outlives_its_constraint_and_its_errors_pass_through():
    broken = []

    def rule(arms):
        if broken:
            raise KeyError("from the oracle")
        return len(arms) <= 2

    structure = Matroid(range(3), rule).structure()
    gc.collect()
    arguments = structure, np.arange(3.0), np.ones(3, bool), np.empty(2, np.int64)
    assert greedy(*arguments) == 2
    broken.append(True)
    with pytest.raises(KeyError, match="from the oracle"):
        greedy(*arguments)


def test_threads_can_share_a_constraint():
    constraint = Uniform(range(3000), 1000)
    numbers = np.random.default_rng(0).random((2, 60, 3000))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(constraint.best_ratio, *numbers))
    assert together == list(map(constraint.best_ratio, *numbers))


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6)), min_size=4, max_size=12))
def test_no_swap_improves_the_best_ratio(pairs):
    values, costs = np.array(pairs).T
    best = list(Uniform(range(len(pairs)), 3).best_ratio(values, costs))
    reached = values[best].sum() / costs[best].sum()
    for arm in set(range(len(pairs))) - set(best):
        for place in range(3):
            other = [*best[:place], arm, *best[place + 1 :]]
            assert values[other].sum() / costs[other].sum() <= reached + 1e-6 * (1 + abs(reached))
