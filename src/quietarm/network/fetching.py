"""Fetching messages. A party keeps a log of them, which another reads on from where it left off."""

import os
import secrets
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator

from quietarm.network.messages import PAGE, REQUEST, Codec, Kind, Message, Refused
from quietarm.network.parties import Member, Party

# Delivers a message and gives the reply, or raises Refused or Unreachable.
Send = Callable[[bytes], bytes]

CLOCK_SKEW = 300.0
_PAGE_BYTES = 2**20
_LENGTH = struct.Struct("<I")
_REQUESTS_REMEMBERED = 64


def largest_page(codec: Codec) -> int:
    """A bound on the bytes of any reply."""
    roster = codec.size(Kind.OFFER) * len(codec.manifest.members)
    return codec.size(Kind.PAGE) + _PAGE_BYTES + _LENGTH.size + max(codec.size(Kind.SUM), roster)


class LogServer:
    """Answers requests with those of a growing list of messages that `shown` lets a reader see."""

    def __init__(
        self,
        codec: Codec,
        messages: list[Message],
        shown: Callable[[Member, Message], bool] = lambda reader, message: True,
    ) -> None:
        self._codec, self._messages, self._shown = codec, messages, shown
        # A restart renames the log, which tells readers to start again and to resend.
        self._log = os.urandom(16)
        self._stamps: dict[str, list[int]] = defaultdict(list)

    def check(self, request: Message, now: float) -> Member:
        """Who asks, if the request is a member's, fresh, and meant for this party."""
        asked, stamp, _, _ = REQUEST.unpack(request.body)
        me, reader = self._codec.me, request.sender
        if not isinstance(reader, Member) or asked != me.keys.signs_as:
            raise Refused(403, f"{request} is meant for another party")
        if abs(ahead := stamp / 1e9 - now) > CLOCK_SKEW:
            raise Refused(
                409,
                f"{request} is a replay, or a clock is wrong: {reader.name}'s is over "
                f"{CLOCK_SKEW:g} s {'ahead of' if ahead > 0 else 'behind'} {me.name}'s",
            )
        # Stamps from a time when both clocks were fast must not make later requests look old.
        recent = [each for each in self._stamps[reader.name] if each / 1e9 <= now + CLOCK_SKEW]
        if stamp in recent or (len(recent) == _REQUESTS_REMEMBERED and stamp < recent[0]):
            raise Refused(409, f"{request} is a replay")
        self._stamps[reader.name] = sorted([*recent, stamp])[-_REQUESTS_REMEMBERED:]
        return reader

    def answer(self, request: Message, reader: Member) -> bytes:
        """The next page of the log."""
        _, stamp, log, place = REQUEST.unpack(request.body)
        messages, page = self._messages, bytearray()
        place = min(place, len(messages)) if log == self._log else 0
        while place < len(messages) and len(page) < _PAGE_BYTES:
            message, place = messages[place], place + 1
            if self._shown(reader, message) and reader.may_read(message.sync):
                page += _LENGTH.pack(len(message.raw)) + message.raw
        head = PAGE.pack(stamp, self._log, place, place < len(messages))
        return self._codec.sign(Kind.PAGE, 0, head + page).raw


class LogReader:
    """A party that a site reads from, and how far it has read."""

    def __init__(self, codec: Codec, party: Party, send: Send) -> None:
        self.party, self.send, self._codec = party, send, codec
        self.log, self._place = bytes(16), 0
        # The random start keeps apart the requests of processes that share one site's keys.
        self._requests = secrets.randbelow(500_000)
        self.trouble: str | None = None

    def read(self, now: float, take: Callable[[list[bytes]], None]) -> bool:
        """Hand the next page to `take`, and only then move on. Gives whether more is waiting."""
        self._requests += 1
        sent = min(int(now * 1000) * 10**6 + self._requests % 10**6, 2**63 - 1)
        body = REQUEST.pack(self.party.keys.signs_as, sent, self.log, self._place)
        page = self._codec.open(self.send(self._codec.sign(Kind.REQUEST, 0, body).raw))
        if page.kind != Kind.PAGE or page.sender.name != self.party.name:
            raise Refused(400, f"the reply is {page}")
        stamp, log, place, more = PAGE.unpack_from(page.body)
        if stamp != sent:
            raise Refused(409, f"{page} is a replay")
        take(list(_split(page.body[PAGE.size :])))
        self.log, self._place = log, place
        return more


def _split(page: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(page):
        start = at + _LENGTH.size
        at = start + int.from_bytes(page[at:start], "little")
        if not start < at <= len(page):
            raise Refused(400, "a message in the page is cut short")
        yield page[start:at]
