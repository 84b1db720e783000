"""Records what every later release must keep: python -m tests.released.record FOLDER [PART ...]

Run it once for each release, on that release's code, into a new folder. It never overwrites a part.
"""

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.servers import Postgres, postgres_binaries
from quietarm import sensing
from quietarm.network.drafting import amend
from quietarm.network.keys import make_keys
from quietarm.network.manifest import read_manifest
from tests.released import campaigns, commands, interface, offers, processes

PARTS = "interface specs stores offers models summary federation ledger json"
STUDY = """
job = "contextual"
runs = 2
arms = ["call", "letter"]
features = { age = [20, 80] }
privacy = { epsilon = 1.0 }
sweep = { sites = [], syncs = [] }
[problem]
kind = "declared"
[problem.sites]
oslo = { summary = "oslo.summary.json" }
bonn = { summary = "bonn.summary.json", people = 500 }
"""
TASK = {"name": "rest", "sensors": {"pulse": {"range": (40, 200), "epsilon": 2.0, "reports": 3}}}


def pack(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(gzip.compress(source.read_bytes(), mtime=0))


def dump(url, target):
    command = [postgres_binaries() / "pg_dump", "--inserts", "--no-owner", "--dbname", url]
    lines = subprocess.check_output(command, text=True).splitlines()
    # Without psql's own commands and the server's settings, any version can read it.
    kept = [line for line in lines if not line.startswith(("\\", "--", "SET ", "SELECT "))]
    target.write_text("\n".join(kept))


def printed(folder, line):
    command = [sys.executable, "-m", "quietarm", *line.split()]
    return subprocess.check_output(command, cwd=folder)


def record_interface(out, scratch):
    names = {
        name: interface.parameters(interface.look_up(name)) for name in interface.public_names()
    }
    return {"names": names, "flags": interface.flags(), "routes": interface.routes()}


def record_json(out, scratch):
    commands.write_inputs(scratch)
    keys = {}
    for name, lines in (commands.QUICK | commands.SLOW).items():
        outputs = [printed(scratch, line) for line in [*lines[:-1], f"{lines[-1]} --json"]]
        keys[name] = sorted(interface.keys_of(json.loads(outputs[-1])))
    return keys


def record_stores(out, scratch):
    facts = {}
    for name in campaigns.CAMPAIGNS:
        facts[f"{name}.db"] = campaigns.run_campaign(name, scratch / f"{name}.db")
    with Postgres(fsync=False) as server:
        for name in campaigns.ON_POSTGRES:
            facts[f"{name}.sql"] = campaigns.run_campaign(name, url := server.new_database())
            dump(url, scratch / f"{name}.sql")
    for file in facts:
        pack(scratch / file, out / "stores" / f"{file}.gz")
    return facts


def record_offers(out, scratch):
    """Each store is packed in mid-campaign, and then this release closes its open decisions."""
    facts = {}
    with Postgres(fsync=False) as server:
        stores = {f"{name}.db": scratch / f"{name}.db" for name in offers.CAMPAIGNS}
        stores |= {f"{name}.sql": server.new_database() for name in offers.ON_POSTGRES}
        for file, store in stores.items():
            left = offers.run_campaign(name := file.partition(".")[0], store)
            if file.endswith(".sql"):
                dump(store, scratch / file)
            pack(scratch / file, out / "offers" / f"{file}.gz")
            facts[file] = left | {"closed": offers.close_campaign(name, store, left["decisions"])}
    return facts


def record_models(out, scratch):
    facts = {}
    for name in ("contextual-priced", "contextual-predictions", "contextual-free-sets"):
        campaign = offers.Campaign(name, None, offers.START)
        campaign.play(10)
        model, people = campaign.bandit.model(), campaign.people(3)
        facts[name] = {
            "text": model.to_json(),
            "people": people,
            "rewards": model.predict(**people).tolist(),
        }
    return facts


def record_summary(out, scratch):
    """A site's summary, with the study that names it."""
    (scratch / "study.toml").write_text(STUDY)
    rows = [f"{20 + i % 60},{('call', 'letter')[i % 2]},{int(i % 10 < 3)}" for i in range(2000)]
    (scratch / "oslo.csv").write_text("\n".join(["age,given,came", *rows]))
    printed(scratch, "federation summary oslo.csv --spec study.toml --arm given --reward came")
    shutil.copy(scratch / "oslo.summary.json", scratch / "bonn.summary.json")
    files = {file.name: file.read_text() for file in scratch.glob("*.[tj]*")}
    return {
        "files": files,
        "study": json.loads(printed(scratch, "simulate study.toml --workers 1 --json"))["sites"],
    }


def record_specs(out, scratch):
    shutil.copytree(
        Path(__file__).parents[2] / "examples", out / "specs", ignore=shutil.ignore_patterns("*.md")
    )


def amend_trial(folder):
    """From the second sync on there is a third arm, a quorum of all, and new keys for c."""
    old = read_manifest(path := folder / "manifest.json")
    for file in folder.glob("c.[kp]*"):
        file.unlink()
    make_keys("c", folder)
    plan = json.loads(old.to_json()) | {"quorum": 3}
    plan["model"]["arms"].append("z")
    plan["members"][2]["keys"] = "c.pub"
    new = amend(
        old, plan, source="The amendment", folder=folder, now=processes.START + processes.GAP + 10
    )
    path.write_text(new.to_json())


def record_federation(out, scratch):
    """Two syncs with an amendment between, and a third to which only a has sent its share."""
    processes.write_trial(scratch)
    with processes.Processes(scratch) as parties:
        parties.start("hub", *processes.SITES)
        parties.run(1)
        parties.stop(*processes.SITES, "hub")
        amend_trial(scratch)
        parties.start("hub", *processes.SITES)
        statuses = parties.run(2)
        parties.run(3, polls=1)
        parties.tell("a", "sync")
        parties.stop(*processes.SITES, "hub")
    for pattern in ("*.db", "*.key", "*.pub", "manifest.json"):
        for file in scratch.glob(pattern):
            pack(file, out / "federation" / f"{file.name}.gz")
    shown = printed(scratch, "federation show manifest.json --json")
    record = printed(scratch, "federation record a.db --json")
    return {"sites": statuses, "shown": json.loads(shown), "record": json.loads(record)}


def record_ledger(out, scratch):
    ledger = sensing.Ledger({"pulse": 5.0}, path=scratch / "ledger.db", person="ann")
    report = ledger.join(sensing.Task(**TASK)).report({"pulse": 71})
    ledger.close()
    pack(scratch / "ledger.db", out / "stores" / "ledger.db.gz")
    return {"task": TASK, "report": report}


def main(folder, *parts):
    Path(folder).mkdir(exist_ok=True)
    for part in parts or PARTS.split():
        if not ((path := Path(folder, f"{part}.json")).exists() or Path(folder, part).exists()):
            with tempfile.TemporaryDirectory() as scratch:
                facts = globals()[f"record_{part}"](Path(folder), Path(scratch))
            if facts:  # a line for each entry
                lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in facts.items()]
                path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
