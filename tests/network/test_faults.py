"""Kills at every step of a sync, and wires that drop, repeat, delay and reorder."""

import shutil
from contextlib import suppress

import numpy as np
import pytest

from quietarm.network.messages import Refused, Unreachable
from quietarm.store.database import Database
from tests.network.world import RING, each_layout, totals

THREE = ["a", "b", "c"]
TRIANGLE = [["a", "b"], ["b", "c"], ["c", "a"]]


class Killed(BaseException):
    pass


class Fuse:
    """Kills the victim just before or just after its n-th commit or message."""

    def __init__(self, world, victim, monkeypatch):
        self.left, self.passed = None, 0
        commit = Database.commit

        def committing(database):
            mine = database.name.endswith(f"{victim}.db")
            self.burn(mine)
            commit(database)
            self.burn(mine)

        def wire(sender, receiver, raw, deliver):
            self.burn(victim in (sender, receiver))
            reply = deliver(raw)
            self.burn(victim in (sender, receiver))
            return reply

        monkeypatch.setattr(Database, "commit", committing)
        world.wire = wire

    def burn(self, mine):
        if mine and self.left is not None:
            self.left -= 1
            if self.left < 0:
                self.left = None
                raise Killed


class Counted:
    """Noise that is different at every draw."""

    random = np.random.default_rng(5)

    def gaussian(self, scale, size):
        return self.random.normal(0, scale, size).astype(np.int64)


@pytest.mark.parametrize(
    ("victim", "layout"),
    [
        ("a", {}),
        ("hub", {}),
        ("a", {"links": TRIANGLE}),
        ("a", {"links": TRIANGLE, "aggregation": "plain"}),
    ],
)
def test_a_kill_at_any_step_counts_and_releases_nothing_twice(
    new_world, monkeypatch, victim, layout
):
    # Sync j is killed at its j-th step, until a sync has no more steps to be killed at.
    world = new_world(THREE, syncs=60, stored=victim, noise=lambda name: Counted(), **layout)
    fuse = Fuse(world, victim, monkeypatch)
    for sync in range(1, 61):
        world.feed(1)
        world.reach(sync)
        fuse.left = sync - 1
        for _ in range(10):
            try:
                world.poll()
            except Killed:
                world.stop(victim)
                world.start(victim)
            if all(site.sync_status().learnt.get(sync) == 3 for site in world.sites):
                break
        if fuse.left is not None:
            break
    fuse.left = None
    assert 6 < sync < 60
    released = [site.close_sync(j) for site in world.sites for j in range(1, sync + 1)]
    assert [totals(site) for site in world.sites] == [np.sum(released, axis=0).tolist()] * 3
    assert [site.progress().releases for site in world.sites] == [sync] * 3
    assert all(len(versions) == 1 for versions in world.shares().values())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", [{}, {"links": RING}, {"links": RING, "aggregation": "plain"}])
def test_an_unreliable_wire_loses_and_doubles_nothing(new_world, layout, seed):
    world, random = new_world(syncs=5, **layout), np.random.default_rng(seed)
    reliable, delayed, replies = world.wire, [], []

    def unreliable(sender, receiver, raw, deliver):
        fate = random.choice(["drop", "delay", "repeat", "lose reply", "old reply", "ok", "ok"])
        while delayed and random.random() < 0.15:
            with suppress(Refused):
                late, its_raw = delayed.pop(random.integers(len(delayed)))
                late(its_raw)
        if fate in ("delay", "repeat"):
            delayed.append((deliver, raw))
        if fate not in ("drop", "delay"):
            replies.append(deliver(raw))
        if fate in ("drop", "delay", "lose reply"):
            raise Unreachable("timed out")
        return replies[random.integers(len(replies)) if fate == "old reply" else -1]

    world.wire = unreliable
    world.run(1, 2, 3, 4, polls=40)
    assert world["a"].sync_status().learnt
    world.wire = reliable
    world.run(5)
    assert [totals(site) for site in world.sites] == [world.exact()] * 4
    assert all(len(versions) == 1 for versions in world.shares().values())


def test_a_store_that_fails_at_the_coordinator_publishes_nothing(new_world, monkeypatch):
    world = new_world(THREE, stored=True)
    fuse = Fuse(world, "hub", monkeypatch)
    world.wire = lambda sender, receiver, raw, deliver: deliver(raw)
    world.feed()
    world.reach(1)
    fuse.left = 0  # offers are not committed, so the roster is the first thing that is
    with pytest.raises(Killed):
        world.poll(2)
    assert not world["hub"].messages.named(1)
    world.poll(3)
    assert totals(world["a"]) == world.exact()


@pytest.mark.parametrize("layout", [{}, {"links": TRIANGLE}])
def test_a_site_that_lost_its_store_never_reuses_a_mask(new_world, layout):
    world = new_world(THREE, stored=True, **layout)
    world.run(1)
    world.stop("b")
    world.start("b", store=world.folder / "empty.db")
    world.feed()
    world.poll(5)
    assert world["b"].tracker.blob("site/sent through") is None
    world.run(2)
    assert [totals(site) for site in world.sites] == [world.exact()] * 3


@each_layout
@pytest.mark.parametrize("backed_up_after", [0, 1])
def test_a_restored_site_sends_nothing_and_says_so(new_world, layout, backed_up_after):
    world = new_world(stored="b", **layout)
    world.run(*range(1, 1 + backed_up_after))
    world.feed()
    world.stop("b")
    shutil.copy(world.folder / "b.db", world.folder / "backup.db")
    world.start("b")
    world.run(*range(1 + backed_up_after, 3))
    world.stop("b")
    world.reach(3)
    world.start("b", store=world.folder / "backup.db")
    world.run(3, 4)
    status = world["b"].sync_status()
    assert status.learnt == {1: 4, 2: 4, 3: 3, 4: 3}
    assert "restored or copied" in status.trouble["this site"]
    assert "restored or copied" in world["b"].progress().warnings[-1]
    assert "stopped sending" in str(world["b"].guarantee)
    assert world["b"].progress().releases == backed_up_after


def test_a_backup_from_between_offer_and_share_does_not_reuse_the_masks(new_world):
    world = new_world(THREE, stored="b")
    world.feed()
    world.reach(1)
    world.poll()
    world.stop("b", "c")
    shutil.copy(world.folder / "b.db", world.folder / "backup.db")
    world.start("b")
    world.poll(2)
    world.stop("b")
    world.start("b", store=world.folder / "backup.db")
    world.feed()
    world.poll(3)
    assert len(world.shares()["b", 1]) == 1


def test_a_backup_from_within_the_stores_first_sync_is_noticed(new_world):
    world = new_world(THREE)
    world.reach(1)
    world.stored = "b"
    world.restart("b")
    world.feed()
    world.stop("b")
    shutil.copy(world.folder / "b.db", world.folder / "backup.db")
    world.start("b")
    world.poll(3)
    world.stop("b")
    world.start("b", store=world.folder / "backup.db")
    assert "restored or copied" in world["b"].sync().trouble["this site"]


def test_a_moved_store_takes_part_and_says_what_it_cannot_know(new_world):
    world = new_world(THREE, stored="b")
    world.run(1)
    world.stop("b")
    shutil.copy(world.folder / "b.db", world.folder / "moved.db")
    world.start("b", store=world.folder / "moved.db")
    world.run(2)
    assert totals(world["a"]) == world.exact()
    assert "was copied" in world["b"].guarantee.not_covered[-1]


@pytest.mark.parametrize("returns", [False, True])
def test_a_plain_sum_goes_ahead_without_a_site_that_dies_after_the_roster(stored_world, returns):
    world = stored_world(aggregation="plain")
    world.feed()
    world.reach(1)
    world["a"].sync()
    world.stop("a")
    world.poll(16)
    assert world["b"].sync_status().learnt == {1: 3}
    assert [totals(site) for site in world.sites] == [world.exact("bcd")] * 3
    world.restart("hub")
    if returns:
        world.start("a")
    world.run(2)
    names = "abcd" if returns else "bcd"
    assert [totals(site) for site in world.sites] == [world.exact(names)] * len(names)
