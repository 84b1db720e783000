import math

import pytest

from quietarm.simulate.intervals import MeanEstimate
from quietarm.simulate.planning import Point, search


def searched(curve, start=1.0, **options):
    def measure(x):
        if (kept := curve(x)) is None:
            return Point(x, MeanEstimate(0, 0, 0), math.nan, False, math.nan, "refused")
        return Point(x, MeanEstimate(kept, kept - 0.005, kept + 0.005), 0.5, True, 10 * x)

    return search(measure, start, (0.001, 1000), 0.95, **options)


@pytest.mark.parametrize("answer", [0.013, 0.7, 1.0, 37.0])
def test_the_crossing_and_its_interval_are_found_from_either_side(answer):
    found = searched(lambda x: 1 - 0.05 * answer / x)
    assert found.needed == pytest.approx([answer, answer / 1.1, answer / 0.9], rel=0.06)
    assert found.people_at(found.needed.mean) == pytest.approx(10 * answer, rel=0.01)
    assert len(found.points) < 16


def test_an_answer_outside_the_limits_is_not_made_up():
    assert searched(lambda x: 0.99).needed == (0, 0, 0)
    assert searched(lambda x: 0.9).needed == (math.inf,) * 3


def test_the_answer_is_never_a_place_that_cannot_start():
    assert 3 <= searched(lambda x: 0.99 if x >= 3 else None).needed.mean < 3.6


def test_a_lucky_point_below_a_failure_is_not_the_answer():
    assert searched(lambda x: 0.96 if x == 0.25 else 1 - 0.04 / x).needed.mean > 0.5


def test_sites_are_tried_in_whole_numbers():
    found = search(
        lambda x: Point(x, MeanEstimate(*[1 - 0.32 / x] * 3), 0, True, x), 10, (1, 99), 0.95, round
    )
    assert all(isinstance(point.x, int) for point in found.points)
    assert math.ceil(found.needed.mean) == 7
