"""A federation in one process, with a clock and wires that a test controls."""

import json
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest

from quietarm.live.contextual.remote import RemoteSite
from quietarm.network.coordinator import Coordinator
from quietarm.network.drafting import amend
from quietarm.network.keys import Keys, make_keys
from quietarm.network.manifest import read_manifest
from quietarm.network.messages import HEADER, Codec, Kind, Unreachable
from quietarm.network.site import Site, bandit_settings
from quietarm.network.trial import write_federation

START = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
GAP = 100
NAMES = ["a", "b", "c", "d"]
RING = [["a", "b"], ["b", "c"], ["c", "d"], ["d", "a"]]
LINE = RING[:3]
MODEL = {"dim": 3, "reward_range": [-1, 1]}


class NoNoise:
    def gaussian(self, scale, size):
        return np.zeros(size, np.int64)

    laplace = gaussian


def schedule(syncs):
    start, end = (datetime.fromtimestamp(START + GAP * j, UTC) for j in (0, syncs))
    return {"start": start, "end": end, "syncs": syncs, "spacing": "even", "poll": 1}


def kind_of(raw):
    return Kind(HEADER.unpack_from(raw)[2])


def totals(site):
    """All the sums that a site has learnt from, added up."""
    with site.tracker:
        learner = site._sums.learner
        sums = learner.totals if hasattr(learner, "totals") else learner.batches[0].sums
        return sums.sum(axis=0).tolist()


class World:
    """`wire(sender, receiver, raw, deliver)` carries each message; tests replace it.

    `stored` is True, False or the name of the one party that has a store, and `new_store(name)`
    gives that store. A party's clock is ahead by its entry in `clock_error`, and a site's
    settings are its entry in `own`.
    """

    def __init__(
        self,
        folder,
        names=NAMES,
        *,
        syncs=4,
        stored=False,
        noise=None,
        new_store=None,
        own=None,
        **plan,
    ):
        self.folder, self.stored, self.now = folder, stored, START
        self.store_of = cache(new_store or (lambda name: folder / f"{name}.db"))
        self.own = own or {}
        self.clock_error = defaultdict(float)
        self.noise = noise or (lambda name: NoNoise())
        # In format 1 a site sends its sums as they are, so they can be checked exactly.
        self.plan = {"format": 1, "schedule": schedule(syncs), "model": MODEL} | plan
        self.write(names)
        self.wire = lambda sender, receiver, raw, deliver: deliver(raw)
        self.parties, self.sent, self.random = {}, [], np.random.default_rng(0)
        self.records = defaultdict(list)
        for party in self.manifest.parties:
            self.start(party.name)

    def write(self, names):
        self.path = write_federation(self.folder, names, **self.plan)
        self.manifest = read_manifest(self.path)

    def amend(self, first_sync=None, restart=True, **changes):
        """Amend the manifest, with the public keys now in the folder, and restart everyone."""
        plan = json.loads(self.path.read_text())
        for key in ("format", "amendments"):
            plan.pop(key, None)
        plan["schedule"].pop("moments", None)
        for party in [*plan["members"], *filter(None, [plan.get("coordinator")])]:
            party["keys"] = party["keys"]["name"] + ".pub"
        when = {"now": self.now, "first_sync": first_sync}
        self.manifest = amend(
            self.manifest, plan | changes, source="It", folder=self.folder, **when
        )
        self.path.write_text(self.manifest.to_json())
        if restart:
            self.restart(*self.parties)

    def replace_keys(self, name):
        for suffix in ("key", "pub"):
            (self.folder / f"{name}.{suffix}").rename(self.folder / f"former {name}.{suffix}")
        make_keys(name, self.folder)

    def restart(self, *names):
        self.stop(*names)
        for name in names:
            self.start(name)

    def __getitem__(self, name):
        return self.parties[name]

    @property
    def sites(self):
        return [party for party in self.parties.values() if isinstance(party, Site)]

    def codec(self, name):
        return Codec(self.manifest, Keys(self.folder / f"{name}.key"))

    def start(self, name, **own):
        common = {"store": self.store_of(name) if self.stored in (True, name) else None}
        common["clock"] = lambda: self.now + self.clock_error[name]
        if name == "hub":
            self.parties[name] = Coordinator(self.manifest, self.codec(name).keys, **common)
            return
        self.parties[name] = Site(
            self.path,
            name,
            background=False,
            _connect=lambda party: lambda raw: self._send(name, party.name, raw),
            _noise=self.noise(name),
            **common | self.own.get(name, {}) | own,
        )

    def stop(self, *names):
        for name in names or list(self.parties):
            self.parties.pop(name).close()

    def _send(self, sender, receiver, raw):
        def deliver(raw):
            if (party := self.parties.get(receiver)) is None:
                raise Unreachable("it is down")
            reply = (party._participant if isinstance(party, Site) else party).handle(raw)
            self.sent.append((self.now, receiver, sender, reply))
            return reply

        self.sent.append((self.now, sender, receiver, raw))
        return self.wire(sender, receiver, raw, deliver)

    def feed(self, count=5):
        """Have some people visit each site that is up."""
        for site in self.sites:
            features, rewards = self.random.normal(size=(count, 1, 3)), self.random.random(count)
            asked = {"actions": features}
            if arms := site.arms:
                given = self.random.integers(len(arms), size=count)
                asked = {"contexts": features[:, 0], "allowed": [[arms[each]] for each in given]}
            site.feedback_many(site.decide_many(**asked).ids, rewards)
            self.records[site.name].append((asked, rewards))

    def poll(self, times=1):
        for _ in range(times):
            for site in self.sites:
                site.sync()
            self.now += 1

    def reach(self, sync):
        self.now = START + GAP * sync

    def run(self, *syncs, polls=16):
        """Feed the sites before each sync, and poll for longer than a roster's patience."""
        for sync in syncs:
            self.feed()
            self.reach(sync)
            self.poll(polls)

    def exact(self, names=None, batches=slice(None)):
        """The sums of the records fed, each counted once, with no network in between."""
        pooled = RemoteSite(**bandit_settings(self.manifest), _noise=NoNoise())
        for name in names or list(self.records):
            for asked, rewards in self.records[name][batches]:
                pooled.feedback_many(pooled.decide_many(**asked).ids, rewards)
        return pooled.close_sync(1).tolist()

    def shares(self):
        """The different shares that each site has posted for each sync."""
        found = defaultdict(set)
        for _, sender, _, raw in self.sent:
            if raw and kind_of(raw) == Kind.SHARE:
                found[sender, HEADER.unpack_from(raw)[3]].add(raw)
        return found


LAYOUTS = {
    "secure": {},
    "plain": {"aggregation": "plain"},
    "secure peers": {"links": RING},
    "plain peers": {"links": RING, "aggregation": "plain"},
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
