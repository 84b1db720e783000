"""A networked site's metrics and guardrails, which are its own."""

import numpy as np
import pytest

from quietarm._random import new_stream
from quietarm.privacy.seeded import SeededNoise
from tests.network.world import NAMES, totals

MODEL = {"features": {"x": [0, 1]}, "arms": ["usual", "new"]}
TRIAL = {
    "control": "usual",
    "holdout": 0.5,
    "metrics": {"bleed": (0, 1), "revenue": (0, 100)},
    "guardrails": {"bleed": 0.01},
    "seed": 1,
}


@pytest.fixture
def trial(new_world):
    def make():
        return new_world(
            format=2,
            model=MODEL,
            privacy={"epsilon": 5},
            stored="a",
            own={"a": TRIAL, "b": TRIAL},
            noise=lambda name: SeededNoise(new_stream(NAMES.index(name))),
        )

    return make


def treat(site, count, bleeds=0.0, revenue=0.0):
    """These are the metrics outside the holdout. Gives the arms."""
    made = site.decide_many(contexts={"x": np.linspace(0, 1, count)})
    metrics = {"bleed": bleeds * ~made.holdout, "revenue": revenue * ~made.holdout}
    site.feedback_many(made.ids, np.arange(count) % 2, metrics=metrics)
    return set(made.arms)


def sync(world, number):
    world.reach(number)
    world.poll(4)


def test_metrics_are_measured_within_the_agreed_guarantee(trial):
    world = trial()
    treat(world["a"], 3000, revenue=40)
    treat(world["b"], 3000)
    sync(world, 1)
    for name, truth in ("a", 40), ("b", 0):
        world[name].finish()
        _, low, high = world[name].readout().metrics["revenue"]
        assert truth - 5 < low < truth < high < truth + 5
    guarantee = world["a"].guarantee
    assert guarantee.epsilon == pytest.approx(5)
    assert sum("metric" in part.purpose for part in guarantee.mechanisms) == 3
    assert sum(part.epsilon for part in guarantee.holdout_mechanisms) == pytest.approx(5)
    assert not world["c"].readout().metrics


def test_no_metric_reaches_the_shared_sums(trial):
    learnt = []
    for revenue in 0, 90:
        world = trial()
        for name in "ab":
            treat(world[name], 600, revenue=revenue)
        sync(world, 1)
        assert world["c"].sync_status().learnt == {1: 4}
        learnt.append(totals(world["c"]))
    assert learnt[0] == learnt[1]


def test_a_halted_site_goes_on_syncing_and_halts_no_other(trial):
    world = trial()
    treat(world["a"], 600, bleeds=0.5)
    treat(world["b"], 600)
    world.restart("a")
    assert treat(world["a"], 100) == {"usual"}
    sync(world, 1)
    assert [world[name].progress().halted for name in NAMES] == [True, False, False, False]
    assert all(site.sync_status().learnt == {1: 4} for site in world.sites)
    world["a"].resume()
    assert treat(world["a"], 600) == {"usual", "new"}
    assert not world["a"].progress().halted
