"""A site runs as a process over HTTPS, and gets SIGKILL in each phase of a sync."""

import multiprocessing
import os
import signal

import pytest

import quietarm as qa
from quietarm.network import https
from quietarm.store.sql import SqlRecords
from tests.network.world import NoNoise, kind_of, totals

# Each is what has just happened, or is about to.
PHASES = [
    "committing the offer",
    "sending the offer",
    "sent the offer",
    "committing the share",
    "sending the share",
    "sent the share",
    "committing the sum",
]


def take_part_until(phase, manifest, store, now):
    def reach(point):
        if point == phase:
            os.kill(os.getpid(), signal.SIGKILL)

    def send(connection, raw):
        reach(f"sending the {kind_of(raw)}")
        reply = plain_send(connection, raw)
        reach(f"sent the {kind_of(raw)}")
        return reply

    def commit(records, *more):
        newest = site._participant.messages.in_order[held:][-1:]
        for message in newest:
            reach(f"committing the {message.kind}")
        plain_commit(records, *more)

    site = qa.Site(
        manifest, "a", store=store, background=False, clock=lambda: now, _noise=NoNoise()
    )
    held = len(site._participant.messages.in_order)
    plain_send, https.HttpsConnection.__call__ = https.HttpsConnection.__call__, send
    plain_commit, SqlRecords.commit = SqlRecords.commit, commit
    while True:
        site.sync()


@pytest.mark.slow
def test_a_killed_site_loses_nothing_and_sends_nothing_twice(stored_world):
    world = stored_world(["a", "b", "c"], syncs=len(PHASES), quorum=3)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "quietarm.network.site"])

    def handle(raw):
        world.sent.append((world.now, world.codec("hub").open(raw).sender.name, "hub", raw))
        return world["hub"].handle(raw)

    with https.listener(world["hub"].codec, handle):
        for sync, phase in enumerate(PHASES, 1):
            world.feed()
            world.stop("a")
            world.reach(sync)
            place = world.path, world.store_of("a"), world.now
            victim = processes.Process(target=take_part_until, args=(phase, *place), daemon=True)
            victim.start()
            while victim.is_alive():
                for site in world.sites:
                    site.sync()
                victim.join(0.05)
            assert victim.exitcode == -signal.SIGKILL, phase
            world.start("a")
            world.poll(4)
            assert [totals(site) for site in world.sites] == [world.exact()] * 3, phase
    assert world["a"].progress().releases == len(PHASES)
    assert [len(versions) for versions in world.shares().values()] == [1] * 3 * len(PHASES)
