"""A federation that a release began goes on, also while its sites run different releases."""

import json
import subprocess
import tarfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import quietarm as qa
from quietarm.network.coordinator import Coordinator
from quietarm.network.keys import Keys
from quietarm.network.manifest import read_manifest
from tests.released.interface import RECORDED, RELEASES, recorded
from tests.released.processes import GAP, SITES, START, Processes, move_to_a_free_port
from tests.released.test_stores import as_then, promise

THEN = recorded("federation")


@pytest.fixture
def folder(release, unpack, tmp_path):
    """Keys, a manifest, and the stores of all parties, with their messages, in mid-sync."""
    for file in (RECORDED / release / "federation").iterdir():
        unpack(f"{release}/federation/{file.stem}")
    return tmp_path


@pytest.fixture
def released_source(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = ["git", "archive", "--output", folder / "source.tar", RELEASES[release], "src"]
    try:
        subprocess.run(archive, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this copy has no git history")
    with tarfile.open(folder / "source.tar") as source:
        source.extractall(folder, filter="data")
    return folder / "src"


def check_agreement(statuses, syncs):
    for status in statuses.values():
        assert status["learnt"] == {str(sync): 3 for sync in range(1, syncs + 1)}
        assert status["weights"] == pytest.approx(statuses["a"]["weights"])
        assert not status["trouble"]


def test_a_manifest_means_the_same(release, folder, command):
    now = json.loads(command("federation", "show", folder / "manifest.json", "--json")[1])
    now, then = (
        each | {"guarantee": promise(each["guarantee"])} for each in (now, THEN[release]["shown"])
    )
    assert as_then(now, then) == then


def test_a_federation_carries_on_in_the_middle_of_a_sync(release, folder):
    manifest, now = read_manifest(path := folder / "manifest.json"), [START + 3 * GAP]
    keys, timed = Keys(folder / "hub.key"), {"clock": lambda: now[0]}
    with ExitStack() as opened:
        hub = opened.enter_context(Coordinator(manifest, keys, store=folder / "hub.db", **timed))
        own = {"background": False, "_connect": lambda party: hub.handle, **timed}
        sites = [
            opened.enter_context(qa.Site(path, name, store=folder / f"{name}.db", **own))
            for name in SITES
        ]
        for site in sites:
            weights = [each.weight for each in site.estimates()]
            assert weights == pytest.approx(THEN[release]["sites"][site.name]["weights"])
        for now[0] in (START + sync * GAP + poll for sync in (3, 4) for poll in range(5)):
            statuses = [site.sync() for site in sites]
        assert [status.learnt for status in statuses] == [dict.fromkeys((1, 2, 3, 4), 3)] * 3
        assert sites[0].estimates() == sites[1].estimates() == sites[2].estimates()


@pytest.mark.slow
def test_a_federation_is_upgraded_one_party_at_a_time(folder, released_source):
    move_to_a_free_port(folder / "manifest.json")
    with Processes(folder) as parties:
        parties.set_clock(START + 3 * GAP)
        parties.start("hub", "b", "c", source=released_source)
        parties.start("a")
        check_agreement(parties.run(3), 3)
        for sync, name in enumerate(["hub", "b", "c"], 4):
            parties.stop(name)
            parties.start(name)
            check_agreement(statuses := parties.run(sync), sync)
        assert all(status["finished"] for status in statuses.values())


@pytest.mark.parametrize("release", ["v0.2.0"])
def test_an_amended_federation_keeps_its_record(release, folder, command):
    assert read_manifest(folder / "manifest.json").format == 2
    now = json.loads(command("federation", "record", folder / "a.db", "--json")[1])
    now, then = (
        each | {"guarantee": promise(each["guarantee"])} for each in (now, THEN[release]["record"])
    )
    assert as_then(now, then) == then


@pytest.mark.parametrize("release", ["v0.1.0"])
@pytest.mark.parametrize(("name", "sent"), [("a", 6), ("hub", 5)])
def test_a_record_is_read_from_a_store_without_a_manifest(folder, command, name, sent):
    asked = ["federation", "record", folder / f"{name}.db", "--json"]
    assert "--manifest" in command(*asked)[2]
    record = json.loads(command(*asked, "--manifest", folder / "manifest.json")[1])
    assert sum(message["from"] == name for message in record["messages"]) == sent
