"""The real transport, on loopback."""

import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest

import quietarm as qa
from quietarm.network import https
from quietarm.network.messages import Refused, Unreachable
from quietarm.network.processes import Child, wait_for
from quietarm.network.trial import write_federation
from tests.network.world import MODEL, totals


def test_bad_messages_are_refused_and_logged(new_world, caplog):
    hub = new_world()["hub"]
    with (
        https.listener(hub.codec, hub.handle),
        closing(https.HttpsConnection(hub.codec.me, 999)) as send,
    ):
        for raw, status in ((b"hello", 400), (bytes(244), 413), (b"", 400)):
            with pytest.raises(Refused) as refusal:
                send(raw)
            assert refusal.value.status == status
    assert caplog.text.count("Refused a message from 127.0.0.1") == 3
    assert not hub.messages.in_order


def test_a_server_with_another_certificate_gets_nothing(new_world):
    world, received = new_world(), []
    hub = world.manifest.coordinator
    with (
        https.listener(world.codec("a"), received.append, hub.address),
        closing(https.HttpsConnection(hub, 999)) as send,
        pytest.raises(Unreachable, match="lacks the manifest's certificate"),
    ):
        send(b"secret")
    assert not received


def test_an_oversized_reply_is_cut_off(new_world):
    codec = new_world().codec("hub")
    with (
        https.listener(codec, lambda raw: bytes(1000)),
        closing(https.HttpsConnection(codec.me, 999)) as send,
        pytest.raises(Unreachable, match="too large"),
    ):
        send(b"")


def one_sync(moment):
    start, end = (datetime.fromtimestamp(moment - before, UTC) for before in (100, 0))
    return {"start": start, "end": end, "syncs": 1, "poll": 0.05, "patience": 60}


def test_peers_sync_by_themselves(tmp_path):
    links, schedule = [["a", "b"], ["b", "c"]], one_sync(time.time())
    path = write_federation(tmp_path, ["a", "b", "c"], MODEL, links=links, schedule=schedule)
    with ExitStack() as running:
        sites = [running.enter_context(qa.Site(path, name)) for name in "abc"]
        wait_for(lambda: all(site.sync_status().finished for site in sites), "the sync")
        assert totals(sites[0]) == totals(sites[1]) == totals(sites[2]) != [0] * 9
        assert sites[0].progress().sync_learnt == 1


@pytest.mark.slow
def test_a_coordinator_process_that_is_killed_takes_up_its_sync(tmp_path):
    path = write_federation(tmp_path, ["a", "b", "c"], MODEL, schedule=one_sync(time.time()))
    with ExitStack() as running:
        command = ["federation", "coordinator", path.name]
        first, second = (running.enter_context(Child(command, tmp_path / log)) for log in "12")
        sites = [running.enter_context(qa.Site(path, name, background=False)) for name in "abc"]
        first.begin()
        first.url()
        for site in [*sites, sites[0]]:
            site.sync()
        first.process.kill()
        first.process.wait()
        assert "cannot be reached" in sites[1].sync().trouble["hub"]
        second.begin()
        second.url()
        for site in sites * 3:
            site.sync()
        released = sum(site.close_sync(1) for site in sites).tolist()
        assert [totals(site) for site in sites] == [released] * 3
        assert "on the roster" not in second.log.read_text()
