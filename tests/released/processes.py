"""A federation whose parties are processes, each of which may run another release."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from quietarm.network.trial import free_ports, write_federation

START, GAP, SYNCS = datetime(2030, 1, 1, tzinfo=UTC).timestamp(), 100, 6
SITES = ["a", "b", "c"]
PARTY = Path(__file__).with_name("party.py")


def write_trial(folder, **plan):
    start, end = (datetime.fromtimestamp(START + GAP * j, UTC) for j in (0, SYNCS))
    schedule = {"start": start, "end": end, "syncs": SYNCS, "spacing": "even", "poll": 1}
    return write_federation(
        folder, SITES, {"dim": 1, "arms": ["x", "y"]}, schedule=schedule, **plan
    )


def move_to_a_free_port(manifest):
    """Addresses are no part of what messages and stores are bound to."""
    values = json.loads(manifest.read_text())
    values["coordinator"]["address"] = f"127.0.0.1:{free_ports(1)[0]}"
    manifest.write_text(json.dumps(values))


class Processes:
    """Use with `with`. `stores` maps a party's name to its store, by default a file in `folder`."""

    def __init__(self, folder, stores=None):
        self.folder, self.stores, self.running = folder, stores or {}, {}
        self.set_clock(START)

    def set_clock(self, now):
        self.now = now
        (self.folder / "soon").write_text(repr(now))
        (self.folder / "soon").replace(self.folder / "now")

    def start(self, *names, source=None, script=PARTY, more=()):
        """Start parties side by side, on the code in the folder `source` or else on this code."""
        for name in names:
            store = self.stores.get(name, self.folder / f"{name}.db")
            self.running[name] = subprocess.Popen(
                [sys.executable, script, self.folder, name, store, *more],
                env=os.environ | ({"PYTHONPATH": str(source)} if source else {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        for name in names:
            assert self.running[name].stdout.readline() == '"ready"\n'

    def stop(self, *names):
        for name in names:
            self.running.pop(name).communicate()

    def kill(self, *names):
        for name in names:
            self.running[name].kill()
        self.stop(*names)

    def tell(self, name, line):
        process = self.running[name]
        process.stdin.write(line + "\n")
        process.stdin.flush()
        return json.loads(process.stdout.readline())

    def tell_sites(self, line):
        return {name: self.tell(name, line) for name in sorted(self.running) if name != "hub"}

    def run(self, sync, polls=5):
        """Feed each site, and poll from the sync's time on. Gives each site's status."""
        self.tell_sites("feed")
        for poll in range(polls):
            self.set_clock(START + GAP * sync + poll)
            statuses = self.tell_sites("sync")
        return statuses

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill(*list(self.running))
