"""Whom the readout of a networked site covers."""

import pytest


def test_a_sites_arms_cover_its_own_people(new_world):
    world = new_world(format=2, model={"features": {"x": [0, 1]}, "arms": ["none", "five"]})
    for sync in (1, 2):
        for name, earns in (("a", 0.2), ("b", 0.6)):
            made = world[name].decide_many(contexts={"x": world.random.random(400)})
            world[name].feedback_many(made.ids, [earns] * 400)
        world.reach(sync)
        world.poll(12)
    readout = world["a"].readout()
    assert sum(arm.people for arm in readout.arms) == pytest.approx(800, abs=10)
    assert all(arm.reward.low < 0.2 < arm.reward.high for arm in readout.arms)
    assert "The arms' figures cover this site's people only." in readout.arm_notes
