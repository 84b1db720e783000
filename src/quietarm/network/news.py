"""Fetching messages. A party's board is a log, which another reads on from where it left off."""

import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator

from quietarm.network.board import Board
from quietarm.network.messages import ASK, NEWS, Codec, Kind, Message, Refused
from quietarm.network.parties import Member, Party

# Delivers a message and gives the reply, or raises Refused or Unreachable.
Send = Callable[[bytes], bytes]

CLOCK_SKEW = 300.0
_PAGE = 2**20
_LENGTH = struct.Struct("<I")
_ASKS_REMEMBERED = 64


def largest_news(codec: Codec) -> int:
    """A bound on the bytes of any reply."""
    roster = codec.size(Kind.OFFER) * len(codec.manifest.members)
    return codec.size(Kind.NEWS) + _PAGE + _LENGTH.size + max(codec.size(Kind.SUM), roster)


class Feed:
    """Answers asks with the messages on a board that `shown(reader, message)` lets through."""

    def __init__(self, board: Board, shown: Callable[[Member, Message], bool]) -> None:
        self._board, self._shown = board, shown
        # A restart renames the log, which tells readers to start again and to resend.
        self._log = os.urandom(16)
        self._asks: dict[str, list[int]] = defaultdict(list)

    def check(self, ask: Message, now: float) -> Member:
        """Who asks, if the ask is a member's, fresh, and meant for this party."""
        asked, stamp, _, _ = ASK.unpack(ask.body)
        if not isinstance(ask.sender, Member) or asked != self._board.codec.me.keys.signs_as:
            raise Refused(403, f"{ask} is meant for another party")
        if abs(stamp / 1e9 - now) > CLOCK_SKEW:
            raise Refused(409, f"{ask} is a replay, or a clock is over {CLOCK_SKEW:g} s out")
        recent = self._asks[ask.sender.name]
        if stamp in recent or (len(recent) == _ASKS_REMEMBERED and stamp < recent[0]):
            raise Refused(409, f"{ask} is a replay")
        recent[:] = sorted([*recent, stamp])[-_ASKS_REMEMBERED:]
        return ask.sender

    def answer(self, ask: Message, reader: Member) -> bytes:
        """The next page of the log."""
        _, stamp, log, place = ASK.unpack(ask.body)
        messages, page = self._board.in_order, bytearray()
        place = min(place, len(messages)) if log == self._log else 0
        while place < len(messages) and len(page) < _PAGE:
            message, place = messages[place], place + 1
            if self._shown(reader, message) and reader.may_read(message.sync):
                page += _LENGTH.pack(len(message.raw)) + message.raw
        head = NEWS.pack(stamp, self._log, place, place < len(messages))
        return self._board.codec.sign(Kind.NEWS, 0, head + page).raw


class Source:
    """A party that a site reads from, and how far it has read."""

    def __init__(self, codec: Codec, party: Party, send: Send) -> None:
        self.party, self.send, self._codec = party, send, codec
        self.log, self._place, self._stamp = bytes(16), 0, 0
        self.trouble: str | None = None

    def read(self, now: float, take: Callable[[list[bytes]], None]) -> bool:
        """Hand the next page to `take`, and only then move on. Gives whether more is waiting."""
        # The random part keeps apart the asks of processes that share one site's keys.
        self._stamp = max(self._stamp + 1, int(now * 1e6) * 1000 + os.urandom(1)[0])
        body = ASK.pack(self.party.keys.signs_as, self._stamp, self.log, self._place)
        news = self._codec.open(self.send(self._codec.sign(Kind.ASK, 0, body).raw))
        if news.kind != Kind.NEWS or news.sender is not self.party:
            raise Refused(400, f"the reply is {news}")
        stamp, log, place, more = NEWS.unpack_from(news.body)
        if stamp != self._stamp:
            raise Refused(409, f"{news} is a replay")
        take(list(_split(news.body[NEWS.size :])))
        self.log, self._place = log, place
        return more


def _split(page: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(page):
        start = at + _LENGTH.size
        at = start + int.from_bytes(page[at:start], "little")
        if not start < at <= len(page):
            raise Refused(400, "a message in the news is cut short")
        yield page[start:at]
