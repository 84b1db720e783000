"""A small seeded part of `python -m benchmarks.figures`. Its margins allow for the few runs."""

import pytest

from benchmarks.figures.studies import tally_of_studies
from benchmarks.figures.tally import tally_of
from benchmarks.figures.worlds import WORLDS


def check(tally, *, least_shown):
    from scipy.stats import binom

    assert not tally.broken
    for (name, stage), score in tally.scores.items():
        shown = len(score.widths)
        assert len(score.missed) <= binom.isf(1e-3, shown, 0.07), (name, stage, score.missed)
    shown = sum(len(score.widths) for score in tally.scores.values())
    assert shown >= least_shown * (shown + sum(score.withheld for score in tally.scores.values()))
    for winner in ("arm", "campaign"):
        assert tally.named[True, winner] <= binom.isf(1e-3, tally.named[True, "runs"], 0.07)


@pytest.mark.parametrize("world", WORLDS)
def test_a_few_campaigns_in_each_world(world):
    check(tally_of(world, range(3)), least_shown=0.4)


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_more_campaigns_in_each_world(world):
    check(tally_of(world, range(3, 33)), least_shown=0.6)


@pytest.mark.slow
def test_studies_of_made_up_trials():
    check(tally_of_studies(range(10)), least_shown=1)
