"""A clock that is wrong for a while shows in `trouble`, and does no lasting harm."""

import pytest

from tests.network.world import GAP, NAMES, each_layout, totals

YEAR = 365 * 86_400


def check_unharmed(world, *later_syncs):
    world.clock_error.clear()
    world.run(*later_syncs)
    for site in world.sites:
        status = site.sync_status()
        assert (status.learnt, status.trouble) == (dict.fromkeys((1, 2, 3, 4), 4), {})
        assert (totals(site), site.progress().releases) == (world.exact(), 4)


@each_layout
@pytest.mark.parametrize("error", [YEAR, -YEAR])
@pytest.mark.parametrize(("done", "polls"), [(1, 1), (1, 70), (3, 1)])
def test_a_wrong_clock_at_a_site(new_world, layout, error, done, polls):
    world = new_world(**layout)
    world.run(*range(1, done + 1))
    world.clock_error["b"] = error
    world.poll(polls)
    assert "clock" in str(world["b"].sync_status().trouble)
    check_unharmed(world, *range(done + 1, 5))


@pytest.mark.parametrize("error", [YEAR, -YEAR])
def test_a_wrong_clock_at_the_coordinator(new_world, error):
    world = new_world()
    world.run(1)
    world.clock_error["hub"] = error
    world.poll(3)
    assert all("a clock is wrong" in site.sync_status().trouble["hub"] for site in world.sites)
    check_unharmed(world, 2, 3, 4)


@each_layout
def test_one_poll_past_the_end_by_every_clock(new_world, layout):
    world = new_world(**layout)
    world.run(1)
    world.clock_error.update(dict.fromkeys([*NAMES, "hub"], YEAR))
    world.poll()
    assert "jumped from sync 1 to sync 4" in world["a"].sync_status().trouble["this site"]
    check_unharmed(world, 2, 3, 4)


def test_a_clock_that_is_past_the_end_but_too_near_to_be_refused(stored_world):
    world = stored_world()
    world.run(1)
    world.clock_error["b"] = 2.9 * GAP
    world.poll(3)
    world.restart("b")
    world.poll(3)
    check_unharmed(world, 2, 3, 4)


def test_a_wrong_clock_closes_no_decision(new_world):
    world = new_world()
    world.stop("b")
    world.start("b", deadline=3600)
    waiting = world["b"].decide(actions=[[1, 0, 0]])
    world.clock_error["b"] = 7200
    world.poll(3)
    world.clock_error.clear()
    world["b"].feedback(waiting.id, reward=1.0)
    world.now += 3600
    world.poll(16)
    assert any(totals(world["a"]))
