"""The messages that a party holds: at most one of each kind from each sender for each sync."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from quietarm.network.messages import ABSENT, NO_ROSTER, Codec, Kind, Message, Refused
from quietarm.network.parties import Member
from quietarm.store.tracker import DecisionTracker

Result = TypeVar("Result")
log = logging.getLogger("quietarm.network")
# The prefixes of the blobs that hold each message, and the time at which it was stored.
MESSAGES, TIMES = "board/", "stored at/"


def log_refusal(origin: str, reason: object) -> None:
    """Record that a message was refused, and where it came from."""
    log.warning("Refused a message from %s: %s.", origin, reason)


class MessageStore:
    """Messages in memory, and as blobs in a tracker's store. The first for each place stays.

    Read it under `lock`, and add to it through `atomically`. Nobody then sees a message before
    it is committed. `in_order` lists the messages so that each follows those it rests on.
    """

    def __init__(self, codec: Codec, tracker: DecisionTracker, clock: Callable[[], float]) -> None:
        self.codec, self.manifest, self.tracker = codec, codec.manifest, tracker
        self.clock, self.lock = clock, threading.RLock()
        self.in_order: list[Message] = []
        self._places: dict[tuple[Kind, int], dict[str, Message]] = defaultdict(dict)
        self._named: dict[int, dict[str, bytes]] = {}
        self._since: dict[tuple[Kind, int], float] = {}
        self._raw: set[bytes] = set()
        with tracker.untimed:
            stored = [tracker.blob(name) or b"" for name in tracker.blob_names(MESSAGES)]
        for raw in stored:
            # An amended manifest makes the messages of the syncs that it changes void.
            with suppress(Refused):
                self._check(message := codec.open(raw, vouched=True))
                self._remember(message)

    def holds(self, raw: bytes) -> bool:
        """Whether these very bytes are held."""
        return raw in self._raw

    def all(self, kind: Kind, sync: int) -> dict[str, Message]:
        """The messages of one kind and sync, by their sender's name."""
        return self._places[kind, sync]

    def one(self, kind: Kind, sync: int) -> Message | None:
        """A sync's roster or sum."""
        return next(iter(self.all(kind, sync).values()), None)

    def named(self, sync: int) -> dict[str, bytes]:
        """The nonce of each site that a sync's roster names. Empty if there is no roster."""
        return self._named.get(sync, {})

    def awaited(self, sync: int) -> list[str]:
        """The sites on a sync's roster whose shares are not here."""
        return [name for name in self.named(sync) if name not in self.all(Kind.SHARE, sync)]

    def complete(self, sync: int) -> bool:
        """Whether a sync's roster and all its shares are here."""
        return 0 < len(self.named(sync)) == len(self.all(Kind.SHARE, sync))

    def atomically(self, action: Callable[[], Result]) -> Result:
        """Do something in one transaction. If that fails, the messages it added are forgotten."""
        with self.lock:
            before = len(self.in_order)
            try:
                with self.tracker.untimed:
                    return action()
            except BaseException:
                while len(self.in_order) > before:
                    self._forget(self.in_order.pop())
                raise

    def add(self, message: Message) -> None:
        """Keep a message, or raise `Refused`."""
        self._check(message)
        place = _place(message.kind, message.sync, message.sender.name)
        if self.tracker.blob(MESSAGES + place) != message.raw:
            self.tracker.put_blob(MESSAGES + place, message.raw)
            self.tracker.put_blob(TIMES + place, str(self.clock()).encode())
        self._remember(message)

    def note(self, offer: Message) -> None:
        """Keep an offer in memory alone, or raise `Refused`. After a restart it is sent again."""
        self._check(offer)
        if self.named(offer.sync):
            raise Refused(409, f"{offer} comes after the roster, too late or as a replay")
        self._remember(offer)

    def stored(self, kind: Kind, sync: int, sender: str) -> bytes | None:
        """A message as the store has it, where another process may have put it."""
        return self.tracker.blob(MESSAGES + _place(kind, sync, sender))

    def out_of_patience(self, kind: Kind, sync: int, now: float) -> bool:
        """Whether a sync's missing offers or shares have been waited for long enough."""
        since = self._since[kind, sync] = min(now, self._since.get((kind, sync), now))
        return now - since >= self.manifest.schedule.patience_seconds

    def write_roster(self, sync: int, now: float) -> None:
        """If it is this party's turn, write a roster once all have offered or patience ends."""
        manifest, me = self.manifest, self.codec.me.name
        if not sync or manifest.roster_writer(sync).name != me or self.named(sync):
            return
        offers, members = self.all(Kind.OFFER, sync), manifest.members_at(sync)
        if len(offers) < manifest.in_force(sync).quorum or not self.codec.can_sign(sync):
            return
        if len(offers) == len(members) or self.out_of_patience(Kind.OFFER, sync, now):
            nonces = [offers[m.name].body if m.name in offers else ABSENT for m in members]
            roster = self.codec.sign(Kind.ROSTER, sync, b"".join(nonces))
            self.atomically(lambda: self.add(roster))
            log.info("Sync %d: %d of %d sites are on the roster.", sync, len(offers), len(members))
            if late := self.awaited(sync - 1):
                log.warning("Sync %d still waits for the shares of %s.", sync - 1, ", ".join(late))

    def _check(self, message: Message) -> None:
        kind, sync, sender = message.kind, message.sync, message.sender
        if kind in (Kind.OFFER, Kind.SHARE):
            entitled = isinstance(sender, Member) and sender.takes_part(sync)
        elif kind == Kind.ROSTER:
            entitled = sender.name == self.manifest.roster_writer(sync).name
        else:
            entitled = kind == Kind.SUM and not isinstance(sender, Member)
        if not entitled or not (self.manifest.has_rosters or kind == Kind.SHARE):
            raise Refused(403, f"the manifest has no place for {message}")
        if held := self.all(kind, sync).get(sender.name):
            fault = "is a replay" if held.raw == message.raw else "differs from its first one"
            raise Refused(409, f"{message} {fault}")
        if kind == Kind.OFFER and message.body == ABSENT:
            raise Refused(400, f"{message} has no nonce")
        quorum = self.manifest.in_force(sync).quorum
        if kind == Kind.ROSTER and len(self.codec.nonces(message)) < quorum:
            raise Refused(400, f"{message} names fewer sites than the quorum")
        if kind in (Kind.SHARE, Kind.SUM):
            self._check_answer(message)

    def _check_answer(self, message: Message) -> None:
        roster = self.one(Kind.ROSTER, message.sync)
        expected = (roster and roster.hash) if self.manifest.has_rosters else NO_ROSTER
        if message.answers != expected:
            raise Refused(409, f"{message} answers a roster that is not the one held here")
        named = self.named(message.sync)
        if roster and message.kind == Kind.SHARE and message.sender.name not in named:
            raise Refused(403, f"{message} comes from a site that is not on the roster")

    def _remember(self, message: Message) -> None:
        self.all(message.kind, message.sync)[message.sender.name] = message
        self.in_order.append(message)
        self._raw.add(message.raw)
        if message.kind == Kind.ROSTER:
            self._named[message.sync] = self.codec.nonces(message)

    def _forget(self, message: Message) -> None:
        del self.all(message.kind, message.sync)[message.sender.name]
        self._raw.remove(message.raw)
        if message.kind == Kind.ROSTER:
            del self._named[message.sync]


def _place(kind: Kind, sync: int, sender: str) -> str:
    return f"{sync:04}/{kind:d}/{sender}"
