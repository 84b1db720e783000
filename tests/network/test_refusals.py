"""Bad messages are refused and change nothing, at the coordinator and at a site."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quietarm.federation.masks import add_up
from quietarm.network.keys import make_keys
from quietarm.network.messages import ABSENT, HEADER, MAGIC, PAGE, REQUEST, Kind, Refused
from tests.network.world import LINE, NAMES, World, kind_of, totals

NONCE = b"n" * 16


def forged(world, name, kind, body, *, sync=1, version=1, digest=None, keys=None):
    """A message that is signed, whatever else is wrong with it."""
    keys = keys or world.codec(name).keys
    digest = digest or world.manifest.digest(min(sync, 4))
    signed = HEADER.pack(MAGIC, version, kind, sync, digest, keys.public.signs_as) + body
    return signed + keys.signing.sign(signed)


def request(world, asked="hub", age=0):
    stamp = int((world.now - age) * 1e9) + 5000
    return REQUEST.pack(world.codec(asked).keys.public.signs_as, stamp, bytes(16), 0)


def sent(world, sender, kind):
    return next(
        raw for _, name, _, raw in world.sent if name == sender and raw[6:7] == bytes([kind])
    )


def share(world, numbers=9):
    return world["hub"].messages.one(Kind.ROSTER, 1).hash + bytes(8 * numbers)


@pytest.fixture(scope="module")
def midway(tmp_path_factory):
    """Sync 1 has a roster of a, b and c, and only a's share is in."""
    world = World(
        tmp_path_factory.mktemp("midway"), [*NAMES, {"name": "e", "joins": 3}], stored="hub"
    )
    world.stop("d", "e")
    world.reach(1)
    world.poll(2)
    world.now += 10
    world["a"].sync()
    assert world["hub"].messages.awaited(1) == ["b", "c"]
    yield world
    world.stop()


BAD = {
    "is not a quietarm message": lambda w: b"GET / HTTP/1.1" * 20,
    "is not in the manifest": lambda w: forged(
        w, None, Kind.OFFER, NONCE, keys=make_keys("stranger", w.folder)
    ),
    "signature is not b's": lambda w: forged(w, "b", Kind.SHARE, share(w))[:-64] + bytes(64),
    "version 2": lambda w: forged(w, "b", Kind.SHARE, share(w), version=2),
    "another manifest": lambda w: forged(w, "b", Kind.SHARE, share(w), digest=b"x" * 32),
    "sync 5 is for another manifest": lambda w: forged(w, "b", Kind.OFFER, NONCE, sync=5),
    "wrong sync number": lambda w: forged(w, "b", Kind.OFFER, NONCE, sync=0),
    "unknown kind 9": lambda w: forged(w, "b", 9, NONCE),
    "wrong shape: 235": lambda w: forged(w, "b", Kind.SHARE, share(w, 8)),
    "wrong shape: 251": lambda w: forged(w, "b", Kind.SHARE, share(w, 10)),
    "share for sync 1 is a replay": lambda w: sent(w, "a", Kind.SHARE),
    "offer for sync 1 is a replay": lambda w: sent(w, "a", Kind.OFFER),
    "request is a replay$": lambda w: sent(w, "a", Kind.REQUEST),
    "or a clock is": lambda w: forged(w, "a", Kind.REQUEST, request(w, age=400), sync=0),
    "meant for another party": lambda w: forged(w, "a", Kind.REQUEST, request(w, "b"), sync=0),
    "differs from its first": lambda w: forged(w, "a", Kind.SHARE, share(w)),
    "not the one held here": lambda w: forged(w, "b", Kind.SHARE, bytes(104)),
    "not on the roster": lambda w: forged(w, "d", Kind.SHARE, share(w)),
    "too late": lambda w: forged(w, "d", Kind.OFFER, NONCE),
    "has no nonce": lambda w: forged(w, "d", Kind.OFFER, ABSENT, sync=2),
    "no place for e's offer": lambda w: forged(w, "e", Kind.OFFER, NONCE, sync=2),
    "does not take b's sum": lambda w: forged(w, "b", Kind.SUM, share(w)),
    "does not take b's roster": lambda w: forged(w, "b", Kind.ROSTER, NONCE * 4, sync=2),
}


def held(party):
    with party.messages.tracker as tracker:
        return list(party.messages.in_order), [tracker.blob(name) for name in tracker.blob_names()]


@pytest.mark.parametrize("reason", BAD)
def test_the_coordinator_refuses(midway, reason):
    before = held(midway["hub"])
    with pytest.raises(Refused, match=reason):
        midway["hub"].handle(BAD[reason](midway))
    assert held(midway["hub"]) == before


@settings(max_examples=200)
@given(st.integers(0, 242), st.integers(1, 255))
def test_no_byte_of_a_message_can_be_changed(midway, place, flip):
    raw = bytearray(forged(midway, "b", Kind.SHARE, share(midway)))
    raw[place] ^= flip
    with pytest.raises(Refused):
        midway["hub"].handle(bytes(raw))


class Liar:
    """A coordinator that shows each site whichever messages a test chooses."""

    def __init__(self, world):
        self.world, self.codec, self.pages = world, world.codec("hub"), {}
        world.wire = self.wire
        world.feed()
        world.reach(1)
        world.poll()

    def wire(self, sender, receiver, raw, deliver):
        if kind_of(raw) != Kind.REQUEST:
            return b""
        page = b"".join(len(m).to_bytes(4, "little") + m for m in self.pages.pop(sender, []))
        stamp = REQUEST.unpack(self.codec.open(raw).body)[1]
        return self.codec.sign(Kind.PAGE, 0, PAGE.pack(stamp, NONCE, 0, False) + page).raw

    def roster(self, names, **nonces):
        offers = {name: self.codec.open(sent(self.world, name, Kind.OFFER)).body for name in names}
        listed = [(offers | nonces).get(name, ABSENT) for name in NAMES]
        return self.codec.sign(Kind.ROSTER, 1, b"".join(listed)).raw

    def show(self, **pages):
        self.pages = pages
        self.world.poll()

    def vectors(self):
        return [
            self.codec.open(raw).vector for each in self.world.shares().values() for raw in each
        ]


def test_different_rosters_for_different_sites_unmask_nothing(new_world):
    liar = Liar(new_world())
    whole, short = liar.roster("abcd"), liar.roster("abc")
    liar.show(a=[whole], b=[short], c=[short], d=[whole])
    vectors = liar.vectors()
    assert len(vectors) == 4
    for signs in itertools.product((-1, 0, 1), repeat=4):
        mixed = add_up([sign * vector for sign, vector in zip(signs, vectors, strict=True)])
        assert not any(signs) or np.abs(mixed.astype(float)).max() > 2**56


def test_a_site_answers_no_second_roster_even_after_a_restart(new_world, caplog):
    world = new_world(stored="a")
    liar = Liar(world)
    liar.show(**{name: [liar.roster("abcd")] for name in NAMES})
    assert add_up(liar.vectors()).tolist() == world.exact()
    # Without the first roster among its messages, the site has only its own record to go by.
    with world["a"].tracker as tracker:
        for name in tracker.blob_names("board/"):
            tracker.put_blob(name, None)
    world.stop("a")
    world.start("a")
    liar.show(**{name: [liar.roster("abc")] for name in NAMES})
    assert len(liar.vectors()) == 4
    assert "roster for sync 1 differs from its first one" in caplog.text


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (lambda liar: liar.roster("ab"), "fewer sites than the quorum"),
        (lambda liar: liar.roster("abc", a=NONCE), "is for another store"),
        (lambda liar: forged(liar.world, "b", Kind.ROSTER, NONCE * 4), "beyond this site's reach"),
        (lambda liar: forged(liar.world, "hub", Kind.SUM, bytes(104)), "not the one held here"),
        (lambda liar: forged(liar.world, "hub", Kind.REQUEST, bytes(60), sync=0), "no place for"),
        (lambda liar: b"QARM", "not a quietarm message"),
    ],
)
def test_a_site_refuses(new_world, caplog, page, reason):
    liar = Liar(new_world())
    liar.show(a=[page(liar)])
    assert reason in caplog.text
    assert not liar.vectors()
    assert not any(totals(liar.world["a"]))


def test_a_false_sum_spoils_the_model_but_stops_no_decision(new_world):
    liar = Liar(new_world())
    roster = liar.codec.open(liar.roster("abcd"))
    garbage = np.random.default_rng(0).integers(-(2**63), 2**63, 9)
    liar.show(a=[roster.raw, liar.codec.sign_vector(Kind.SUM, 1, roster, garbage).raw])
    assert totals(liar.world["a"]) == garbage.tolist()
    assert 0 < liar.world["a"].decide(actions=np.eye(3)).probability <= 1


def test_a_peer_answers_only_its_neighbours_requests(new_world):
    world = new_world(links=LINE)
    handle = world["a"]._participant.handle
    assert (
        kind_of(handle(forged(world, "b", Kind.REQUEST, request(world, "a"), sync=0))) == Kind.PAGE
    )
    for raw in (
        forged(world, "c", Kind.REQUEST, request(world, "a"), sync=0),
        forged(world, "b", Kind.OFFER, NONCE),
    ):
        with pytest.raises(Refused, match="only its neighbours' requests"):
            handle(raw)
