"""Changing a federation while it runs."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from quietarm.errors import InvalidInput, UnsafeUse
from quietarm.live.status import open_for_reading
from quietarm.network.keys import Keys
from quietarm.network.messages import Kind, Refused
from tests.network.test_refusals import NONCE, forged
from tests.network.world import GAP, MODEL, START, each_layout, schedule, totals

ARMS = MODEL | {"arms": ["x", "y"]}
MORE_ARMS = MODEL | {"arms": ["x", "y", "z"]}


def check_whole(world, syncs):
    for site in world.sites:
        assert list(site.sync_status().learnt) == list(range(1, syncs + 1))
        assert totals(site) == world.exact()


@each_layout
@pytest.mark.parametrize("first_sync", [2, 3])
def test_an_arm_is_added(new_world, layout, first_sync):
    world = new_world(stored=True, model=ARMS, **layout)
    world.run(1)
    world.amend(first_sync, model=MORE_ARMS)
    assert world["a"].arms == ("x", "y", "z")
    world.run(2, 3)
    world.stop("b")
    world.start("b", store=world.folder / "empty.db")
    world.run(4)
    check_whole(world, 4)


def test_a_sum_that_was_open_at_an_amendment_still_arrives(stored_world):
    world = stored_world(model=ARMS)
    world.feed()
    world.reach(1)
    world["a"].sync()
    world.stop("a")
    world.poll(16)
    world.amend(model=MORE_ARMS, quorum=2)
    world.run(2)
    world.start("a")
    world.run(3)
    check_whole(world, 3)


def test_the_end_moves_and_past_syncs_keep_their_times(stored_world):
    world = stored_world()
    world.run(1, 2, polls=10)
    world.amend(schedule=schedule(4) | {"end": datetime.fromtimestamp(START + 1010, UTC)})
    assert np.subtract(world.manifest.schedule.times, START).tolist() == [100, 200, 610, 1010]
    world.run(4)
    assert world["a"].sync_status().due == 2
    world.run(7, 11)
    check_whole(world, 4)


def test_a_federation_that_has_ended_goes_on_with_more_syncs(new_world):
    world = new_world(stored=True, syncs=2)
    world.run(1, 2)
    before = world["a"].guarantee
    with pytest.raises(InvalidInput, match="Raise syncs"):
        world.amend(schedule=schedule(4) | {"syncs": 2})
    world.amend(schedule=schedule(4))
    assert not world["a"].sync_status().finished
    world.run(3.5, 4)
    check_whole(world, 4)
    assert world["a"].guarantee == before


class Noted:
    """Noise of one whole scale in every sum, with the scales written down."""

    def __init__(self):
        self.scales = []

    def gaussian(self, scale, size):
        self.scales.append(scale)
        return np.full(size, int(scale))


@pytest.mark.parametrize("quorum", [2, 4])
def test_each_site_adds_the_noise_that_the_quorum_of_a_sync_needs(new_world, quorum):
    noise = {name: Noted() for name in "abcd"}
    world = new_world(stored=True, noise=noise.get)
    fresh = new_world(quorum=quorum, noise=lambda name: Noted())
    world.reach(1)
    world.poll(3)
    world.amend(3, quorum=quorum)
    for sync in (2, 3):
        world.reach(sync)
        world.poll(3)
    whole = np.square(noise["a"].scales) * [2, 2, quorum - 1]
    assert whole == pytest.approx([whole[0]] * 3)
    # The new noise is not tied to the old, so it is that of a first batch.
    assert world["a"].close_sync(3).tolist() == fresh["a"].close_sync(1).tolist()
    with open_for_reading(world.store_of("a")) as stored:
        assert f"at least {quorum} sites" in stored.guarantee.trusted
    world.stop("d")
    world.run(4)
    assert (4 in world["a"].sync_status().learnt) == (quorum == 2)


@each_layout
def test_a_site_gets_new_keys_and_keeps_its_store_and_visits(new_world, layout):
    world = new_world(stored=True, **layout)
    world["b"].decide(actions=np.eye(3), person="ann")
    world.run(1)
    world.replace_keys("b")
    world.amend()
    world.run(2)
    world.stop("c")
    world.start("c", store=world.folder / "empty.db")
    world.run(3)
    check_whole(world, 3)
    with world["b"].tracker as tracker:
        assert tracker.covered(tracker.hashed_people(["ann", "bob"])) == [False, True]
    stolen = Keys(world.folder / "former b.key")
    for kind, sync in ((Kind.OFFER, 2), (Kind.REQUEST, 0)):
        with pytest.raises(Refused, match="not in the manifest"):
            world.codec("a").open(forged(world, None, kind, NONCE, sync=sync, keys=stolen))


def test_sums_outlast_the_coordinators_keys(stored_world):
    world = stored_world()
    world.run(1, 2)
    world.replace_keys("hub")
    world.amend()
    world.stop("b")
    world.start("b", store=world.folder / "empty.db")
    world.run(3)
    check_whole(world, 3)


def test_sums_that_the_coordinator_lost_are_listed_as_missing(new_world):
    world = new_world()
    world.run(1, 2)
    world.restart("hub", "b")
    world.run(3)
    assert [world[name].sync_status().missing for name in "ab"] == [[], [1, 2]]


@pytest.mark.parametrize(
    ("first", "change", "reason"),
    [
        ({}, {"privacy": {"epsilon": 2.0}}, "raises epsilon from 1 to 2"),
        ({}, {"privacy": {"delta": 1e-3}}, "raises delta"),
        ({"privacy": {"visits": 2}}, {"privacy": {}}, "lowers visits from 2 to 1"),
        ({"colluders": 2}, {"colluders": 1}, "lowers colluders from 2 to 1"),
        ({"aggregation": "plain", "quorum": 3}, {"aggregation": "secure"}, "plain to secure"),
        ({}, {"quorum": 2}, "lowers the quorum from 3 to 2"),
    ],
)
def test_a_site_refuses_a_weaker_manifest(new_world, first, change, reason):
    world = new_world(stored="a", **first)
    if "quorum" not in change:
        with pytest.raises(UnsafeUse, match=reason):
            world.amend(**change)
    world.stop("a")
    agreed = world.path.read_text()
    world.path.write_text(json.dumps(json.loads(agreed) | change))
    with pytest.raises(UnsafeUse, match=f"a refuses the manifest: it .*{reason}"):
        world.start("a")
    world.path.write_text(agreed)
    world.start("a")


def test_a_site_refuses_a_manifest_that_rewrites_its_past(new_world):
    world = new_world(stored="a")
    world.run(1, polls=3)
    first = json.loads(world.path.read_text())
    world.amend(quorum=4)
    amended = json.loads(world.path.read_text())
    world.stop("a")
    world.replace_keys("b")
    swapped = {"keys": json.loads((world.folder / "b.pub").read_text())}
    for manifest, message in [
        (first, "lacks an amendment"),
        (amended | {"quorum": 2}, "rewrites an amendment"),
        (amended | {"members": [amended["members"][0], swapped, *amended["members"][2:]]}, "of b"),
    ]:
        world.path.write_text(json.dumps(manifest))
        with pytest.raises(InvalidInput, match=message):
            world.start("a")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": MODEL | {"arms": ["y", "x", "z"]}}, "can only add arms"),
        ({"model": MODEL | {"arms": ["x"]}}, "can only add arms"),
        ({"model": MODEL}, "can only add arms"),
        ({"model": ARMS | {"dim": 4}}, "changes model"),
        ({"quorum": 1}, "no honest site's noise"),
        ({"quorum": 5}, "fewer than the quorum"),
        ({"quorum": 2, "first_sync": 1}, "Sync 1 has begun"),
        ({"quorum": 2, "first_sync": 5}, "must begin at a sync"),
        ({"schedule": schedule(1) | {"syncs": 4}}, "Choose a later end"),
        ({"schedule": schedule(4) | {"spacing": "growing", "poll": 0.1}}, "schedule.spacing"),
    ],
)
def test_a_bad_amendment_gets_one_message(new_world, change, message):
    world = new_world(model=ARMS)
    world.now = START + GAP
    with pytest.raises(InvalidInput, match=message):
        world.amend(**change)
