"""From keys to a manifest and a site, as two organisations would."""

import json
import stat

import numpy as np
import pytest

import quietarm as qa
from benchmarks import unlike_sites
from quietarm.errors import InvalidInput, StoreError, UnsafeUse
from quietarm.network import demo
from quietarm.network.manifest import read_manifest
from quietarm.report.network import demo_report
from tests.released.interface import lost_keys

PLAN = """
name = "Clinics"
[privacy]
epsilon = 1.0
[model]
arms = ["call", "letter"]
features = { age = [18, 90], sex = ["f", "m"] }
[schedule]
syncs = 20
start = 2020-01-01T00:00:00+01:00
end = 2120-01-01T00:00:00Z
[coordinator]
keys = "hub.pub"
address = "127.0.0.1:8443"
[[members]]
keys = "oslo.pub"
[[members]]
keys = "bonn.pub"
"""
HUB = '[coordinator]\nkeys = "hub.pub"\naddress = "127.0.0.1:8443"\n'
LYON = '[[members]]\nkeys = "lyon.pub"\n'


@pytest.fixture
def draft(command, tmp_path):
    for name in ("hub", "oslo", "bonn", "lyon"):
        assert command("federation", "keys", name, "--out", tmp_path)[0] == 0

    def run(plan=PLAN, *more):
        (tmp_path / "plan.toml").write_text(plan)
        return command("federation", "manifest", tmp_path / "plan.toml", *more)

    return run


def test_keys_are_private_and_never_overwritten(command, draft, tmp_path):
    before = (key := tmp_path / "oslo.key").read_bytes()
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    for name in ("oslo", "../oslo"):
        assert command("federation", "keys", name, "--out", tmp_path)[0] == 2
    assert key.read_bytes() == before


def test_a_manifest_shows_the_guarantee_that_a_site_gives(command, draft, tmp_path):
    code, printed, _ = draft()
    path = tmp_path / "manifest.json"
    assert code == 0
    assert "at most 1 of them collude" in printed
    shown = json.loads(command("federation", "show", path, "--json")[1])
    assert shown["fingerprint"] in printed
    assert len(shown["sync_times"]) == 20
    with qa.Site(path, "oslo", background=False) as site:
        assert site.guarantee.as_dict() == shown["guarantee"]
        assert site.decide(context={"age": 63, "sex": None}).arm in ("call", "letter")
    with pytest.raises(StoreError, match="closed"):
        site.sync()
    assert "Pass --amend" in draft()[2]


def test_the_order_of_features_is_part_of_the_agreement(draft, tmp_path):
    draft()
    swapped = PLAN.replace('age = [18, 90], sex = ["f", "m"]', 'sex = ["f", "m"], age = [18, 90]')
    draft(swapped, tmp_path / "other.json")
    one, other = (read_manifest(tmp_path / name) for name in ("manifest.json", "other.json"))
    assert one.digest(1) != other.digest(1)
    assert one.fingerprint != other.fingerprint


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("colluders = 2" + PLAN, "fewer than the quorum"),
        ("quorum = 1" + PLAN, "no honest site's noise"),
        ("colluders = 0" + PLAN, "at least 1"),
        ("hops = 1" + PLAN, "are for peers"),
        ("agregation = 'plain'" + PLAN, "Did you mean 'aggregation'"),
        (PLAN.replace("bonn.pub", "oslo.pub"), "used twice"),
        (PLAN.replace("bonn.pub", "bonn.key"), "holds private keys"),
        (PLAN.replace("bonn.pub", "plan.toml"), "is not a NAME.pub"),
        (PLAN.replace("bonn.pub", "bern.pub"), "cannot be read"),
        (PLAN.replace(":8443", ""), "is not an address"),
        (PLAN.replace("2120", "2019"), "end must come after start"),
        (PLAN.replace("+01:00", ""), "timezone"),
        (PLAN.replace("[schedule]", "[schedule]\npatience = 1e9"), "closest syncs"),
        (PLAN.replace("[18, 90]", "[90, 18]"), "low end first"),
        (PLAN.replace("epsilon = 1.0", "delta = 0.0"), "delta is 0"),
        (PLAN.replace(HUB, ""), "Add a [coordinator]"),
        ('links = [["oslo", "bon"]]' + PLAN.replace(HUB, ""), "Did you mean 'bonn'"),
        ('links = [["oslo", "bonn"]]' + PLAN.replace(HUB, ""), "Give it address"),
        (PLAN + "leaves = 21", "within 1 to 20"),
        (PLAN + "joins = 'soon'", "whole number"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_bad_plan_gets_one_message_and_no_manifest(draft, tmp_path, plan, message):
    code, _, error = draft(plan)
    assert (code, error.count("\n")) == (2, 1)
    assert message in error
    assert not (tmp_path / "manifest.json").exists()


def test_an_amendment_changes_only_the_future(draft, tmp_path):
    draft()
    before = read_manifest(tmp_path / "manifest.json")
    assert "changes privacy" in draft(PLAN.replace("= 1.0", "= 2.0"), "--amend")[2]
    assert "which has begun" in draft(PLAN + LYON, "--amend")[2]
    assert "lyon (from sync 20)" in draft(PLAN + LYON + "joins = 20", "--amend")[1]
    after = read_manifest(tmp_path / "manifest.json")
    assert [sync for sync in range(21) if after.digest(sync) != before.digest(sync)] == [20]


@pytest.mark.parametrize(
    "own", [qa.Privacy(0.5), qa.Privacy(1.0, delta=1e-9), qa.Privacy(1.0, visits=2)]
)
def test_a_site_refuses_a_manifest_weaker_than_its_own_settings(draft, tmp_path, own):
    draft()
    with pytest.raises(UnsafeUse, match="weaker than this site's own"):
        qa.Site(tmp_path / "manifest.json", "oslo", privacy=own, store=tmp_path / "oslo.db")
    assert not (tmp_path / "oslo.db").exists()


def test_a_site_refuses_wrong_keys_settings_and_stores(draft, tmp_path):
    draft()
    draft(PLAN.replace("2020", "2021"), later := tmp_path / "later.json")
    path, store = tmp_path / "manifest.json", tmp_path / "oslo.db"
    qa.Site(path, "oslo", store=store, privacy=qa.Privacy(2.0), background=False).close()
    for arguments, own, message in [
        ((path, "olso"), {}, "Did you mean 'oslo'"),
        ((path, "oslo"), {"key": tmp_path / "bonn.key"}, "does not hold the keys"),
        ((path, "oslo"), {"key": tmp_path / "oslo.pub"}, "not a NAME.key"),
        ((path, "oslo"), {"dim": 5}, "no setting 'dim'"),
        ((path, "oslo"), {"listen": "127.0.0.1:1"}, "listen is for peers"),
        ((path, "bonn"), {"store": store}, "another site"),
        ((later, "oslo"), {"store": store}, "changes schedule"),
        ((tmp_path / "plan.toml", "oslo"), {}, "is not a manifest"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            qa.Site(*arguments, **own, background=False)


def test_the_demonstration_needs_a_label_with_a_table(command):
    code, _, error = command("federation", "demo", "people.csv")
    assert code == 2
    assert "--label" in error


def test_the_digest_of_the_terms_is_stable_across_releases(draft, tmp_path):
    """Members on different releases must agree on it, or else the messages' version must rise."""
    draft("format = 1" + PLAN)
    assert read_manifest(tmp_path / "manifest.json").digest(0).hex()[:16] == "aba2c2c7a5e20a8a"


def test_the_demonstrations_report_keeps_its_keys(new_world):
    """`make federation-demo` runs the processes. Here a federation in one process stands in."""
    world, problem = new_world(stored="hub"), unlike_sites.problem(0)
    world.run(1, 2, 3, 4, polls=3)
    world.stop("hub")
    counts, syncs = np.ones((4, 4)), demo._coordinators_record(world.path, world.manifest)
    trial = {"arms": [0, 1], "control": 0, "holdout": 0.1, "privacy": None}
    pooled = qa.Federation(4, 1, **trial).readout()
    facts = problem, world.manifest, world["a"].guarantee, counts, counts, syncs, True, pooled
    summary = json.loads(demo_report(demo.Demonstration(*facts), census=False).to_json())
    assert [sync["sites in the sum"] for sync in summary["syncs"]] == [4] * 4
    assert not lost_keys("federation demo", summary) and len(summary["pooled"]["sites"]) == 4


def test_drafting_says_when_masks_save_no_noise(draft, tmp_path):
    assert "Set quorum = 3 or more" in draft(PLAN + LYON)[2]
    assert "saves no noise" not in draft("quorum = 3" + PLAN + LYON, tmp_path / "three.json")[2]


def test_amending_from_the_command_line(draft, command, tmp_path):
    draft()
    command("federation", "keys", "bonn", "--out", tmp_path / "new")
    plan = PLAN.replace('"letter"]', '"letter", "text"]').replace("2120", "2130")
    code, printed, _ = draft(plan.replace("bonn.pub", "new/bonn.pub"), "--amend", "--from-sync", 20)
    assert code == 0
    assert "from sync 20, adds the arm 'text'; changes the end from 2120" in printed
    assert "replaces the keys of bonn" in printed
    before = read_manifest(path := tmp_path / "manifest.json").fingerprint
    draft(plan.replace("bonn.pub", "new/bonn.pub"), "--amend")
    assert read_manifest(path).fingerprint == before
    assert "Pass --amend too" in draft(PLAN, tmp_path / "other.json", "--from-sync", 9)[2]
