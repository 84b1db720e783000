"""Records what every later release must keep: python -m tests.released.record FOLDER [PART ...]

Run it once for each release, on that release's code, into a new folder. It never overwrites a part.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.servers import Postgres, postgres_binaries
from quietarm import sensing
from tests.released import campaigns, commands, interface, processes

TASK = {"name": "rest", "sensors": {"pulse": {"range": (40, 200), "epsilon": 2.0, "reports": 3}}}


def pack(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(gzip.compress(source.read_bytes(), mtime=0))


def record_interface(out, scratch):
    names = {
        name: interface.parameters(interface.look_up(name)) for name in interface.public_names()
    }
    return {"names": names, "flags": interface.flags(), "routes": interface.routes()}


def record_json(out, scratch):
    commands.write_inputs(scratch)
    keys = {}
    for name, lines in (commands.QUICK | commands.SLOW).items():
        for line in [*lines[:-1], f"{lines[-1]} --json"]:
            command = [sys.executable, "-m", "quietarm", *line.split()]
            printed = subprocess.run(
                command, cwd=scratch, check=True, stdout=subprocess.PIPE
            ).stdout
        keys[name] = sorted(interface.keys_of(json.loads(printed)))
    return keys


def record_stores(out, scratch):
    facts = {}
    for name in campaigns.CAMPAIGNS:
        facts[f"{name}.db"] = campaigns.run_campaign(name, scratch / f"{name}.db")
    with Postgres(fsync=False) as server:
        for name in campaigns.ON_POSTGRES:
            facts[f"{name}.sql"] = campaigns.run_campaign(name, url := server.new_database())
            dump = [postgres_binaries() / "pg_dump", "--inserts", "--no-owner", "--dbname", url]
            lines = subprocess.check_output(dump, text=True).splitlines()
            # Without psql's own commands and the server's settings, any version can read it.
            kept = [line for line in lines if not line.startswith(("\\", "--", "SET ", "SELECT "))]
            (scratch / f"{name}.sql").write_text("\n".join(kept))
    for file in facts:
        pack(scratch / file, out / "stores" / f"{file}.gz")
    return facts


def record_federation(out, scratch):
    """Two syncs done, and the third left with a's share sent and the others' still to come."""
    processes.write_trial(scratch)
    with processes.Processes(scratch) as parties:
        parties.start("hub", *processes.SITES)
        parties.run(1)
        statuses = parties.run(2)
        parties.run(3, polls=1)
        parties.tell("a", "sync")
        parties.stop(*processes.SITES, "hub")
    for pattern in ("*.db", "*.key", "*.pub", "manifest.json"):
        for file in scratch.glob(pattern):
            pack(file, out / "federation" / f"{file.name}.gz")
    show = [sys.executable, "-m", "quietarm", "federation", "show", "manifest.json", "--json"]
    return {"sites": statuses, "shown": json.loads(subprocess.check_output(show, cwd=scratch))}


def record_ledger(out, scratch):
    ledger = sensing.Ledger({"pulse": 5.0}, path=scratch / "ledger.db", person="ann")
    report = ledger.join(sensing.Task(**TASK)).report({"pulse": 71})
    ledger.close()
    pack(scratch / "ledger.db", out / "stores" / "ledger.db.gz")
    return {"task": TASK, "report": report}


def main(folder, *parts):
    for part in parts or ("interface", "stores", "federation", "ledger", "json"):
        if not (path := Path(folder, f"{part}.json")).exists():
            with tempfile.TemporaryDirectory() as scratch:
                facts = globals()[f"record_{part}"](Path(folder), Path(scratch))
            path.write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
