"""The stop whose threshold is cut off at the margin, by summing the real meter over its noise."""

import math

import numpy as np
import pytest

import quietarm as qa
from quietarm.money import meter
from quietarm.money.stop import private_stop

SCALE, DELTA, DRAWS = 2, 0.01, 60


def law_of_the_stop(costs, budget=22):
    """The chance of stopping at each round, for a stop with ε = 1/2 and costs of 0 or 1."""
    stop = private_stop(qa.Privacy(1.0), 1.0, 1 / SCALE, DELTA)
    chance = (1 - math.exp(-1 / SCALE)) * np.exp(-np.arange(DRAWS) / SCALE)
    law = np.zeros(len(costs) + 1)
    for threshold, alive in enumerate(chance):
        state = meter.new_meter(budget, 1, SCALE, stop.tail, stop.cut_off)
        state[meter.GRANT] = 0
        for step, cost in enumerate(costs):
            passes = [meter.admit(state.copy(), np.array([v, threshold])) for v in range(DRAWS)]
            law[step] += alive * (1 - chance @ passes)
            alive *= chance @ passes
            if not meter.admit(state, np.array([0, threshold])):
                break
            assert state[meter.SPENT] + state[meter.GRANT] <= budget  # so the cap never fires
            meter.reserve(state, 1)
            meter.settle(state, 1, cost)
        law[-1] += alive
    return law


@pytest.mark.parametrize("costs", [[0] * 30, [1] * 30, [1, 0] * 25])
@pytest.mark.parametrize("person", [0, 7])
def test_one_cost_moves_the_law_of_the_stop_within_epsilon_and_delta(costs, person):
    other = [1 - cost if step == person else cost for step, cost in enumerate(costs)]
    laws = law_of_the_stop(costs), law_of_the_stop(other)
    for first, second in (laws, laws[::-1]):
        assert np.maximum(first - math.exp(1 / SCALE) * second, 0).sum() <= DELTA


@pytest.mark.parametrize("epsilon", [1e-3, 0.3, 4.0, 2000.0])
def test_the_chance_of_a_threshold_that_cannot_be_raised_is_delta(epsilon):
    stop = private_stop(qa.Privacy(2 * epsilon), 1.0, 0.5, 1e-6)
    near_the_margin = math.exp(epsilon - stop.tail) - math.exp(-stop.tail)
    assert near_the_margin / -math.expm1(-stop.tail) == pytest.approx(1e-6)


def test_cutting_the_threshold_off_leaves_less_money():
    cut, whole = (private_stop(qa.Privacy(1.0), 1.0, 0.2, 1e-6, cut_off=c) for c in (True, False))
    assert cut.stranded() == cut.stranded(thresholds_drawn=3) < 0.83 * whole.stranded()
