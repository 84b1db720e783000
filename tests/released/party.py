"""One party of a federation as a process, which any release can run. It talks HTTPS on loopback.

    python party.py FOLDER NAME STORE

Its clock is the number in FOLDER/now. Each line of input is "feed" or "sync", and is answered by a
line of JSON.
"""

import json
import sys
from pathlib import Path

import numpy as np

import quietarm as qa
from quietarm.network import https
from quietarm.network.coordinator import Coordinator
from quietarm.network.manifest import read_manifest

PEOPLE = 50


def say(value):
    print(json.dumps(value), flush=True)


def coordinate(path, store, clock):
    manifest = read_manifest(path)
    keys = manifest.keys_of(manifest.coordinator, path.with_name("hub.key"))
    with (
        Coordinator(manifest, keys, store=store, clock=clock) as hub,
        https.listener(hub.codec, hub.handle),
    ):
        say("ready")
        sys.stdin.read()


def take_part(path, name, store, clock):
    random = np.random.default_rng(list(name.encode()))
    with qa.Site(path, name, store=store, background=False, clock=clock) as site:
        say("ready")
        for line in sys.stdin:
            if line.strip() == "feed":
                ids = site.decide_many(contexts=random.uniform(-1, 1, (PEOPLE, 1))).ids
                site.feedback_many(ids, random.integers(0, 2, PEOPLE))
            status = site.sync() if line.strip() == "sync" else site.sync_status()
            say(vars(status) | {"weights": [each.weight for each in site.estimates()]})


if __name__ == "__main__":
    folder, name, store = Path(sys.argv[1]), sys.argv[2], sys.argv[3]

    def now():
        return float((folder / "now").read_text())

    if name == "hub":
        coordinate(folder / "manifest.json", store, now)
    else:
        take_part(folder / "manifest.json", name, store, now)
