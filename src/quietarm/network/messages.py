"""Signed messages. The manifest alone sets the size of each kind.

A message is a header (QARM, version, kind, sync, the manifest's digest for that sync, the sender's
key), a body, and an Ed25519 signature of both. Integers are little-endian.
"""

import hashlib
import struct
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from cryptography.exceptions import InvalidSignature

from quietarm.errors import QuietarmError
from quietarm.network.keys import Keys
from quietarm.network.manifest import Manifest
from quietarm.network.parties import Party

VERSION = 1
MAGIC = b"QARM"
NONCE_SIZE = 16
ABSENT = bytes(NONCE_SIZE)
NO_ROSTER = bytes(32)
HEADER = struct.Struct("<4sHBI32s32s")
SIGNATURE_SIZE = 64
# Who is asked, the sender's time in nanoseconds, and the log and place that it has read up to.
REQUEST = struct.Struct("<32sq16sI")
# The request's time, the log, the next place, and whether more is waiting. Messages follow.
PAGE = struct.Struct("<q16sI?")


class Kind(IntEnum):
    """The first four make a sync, in this order. The last two fetch them, and have sync 0."""

    OFFER = 1  # a nonce
    ROSTER = 2  # for each member of the sync, its nonce or zeros
    SHARE = 3  # the roster's hash, then one site's vector
    SUM = 4  # the roster's hash, then the sum of its shares
    REQUEST = 5
    PAGE = 6

    def __str__(self) -> str:
        return self.name.lower()


class Refused(QuietarmError):
    """A message that changes nothing. `status` is its HTTP status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Unreachable(QuietarmError):
    """A message may or may not have arrived. It is safe to send again."""


@dataclass(frozen=True, eq=False)
class Message:
    """A message whose signature and shape have been checked."""

    kind: Kind
    sync: int
    sender: Party
    raw: bytes

    @property
    def body(self) -> bytes:
        """What lies between the header and the signature."""
        return self.raw[HEADER.size : -SIGNATURE_SIZE]

    @cached_property
    def hash(self) -> bytes:
        """What shares and sums call a roster by."""
        return hashlib.sha256(self.raw).digest()

    @property
    def answers(self) -> bytes:
        """The hash of the roster that a share or a sum belongs to."""
        return self.body[: len(NO_ROSTER)]

    @property
    def vector(self) -> np.ndarray:
        """The numbers of a share or a sum."""
        return np.frombuffer(self.body, "<i8", offset=len(NO_ROSTER))

    def __str__(self) -> str:
        return f"{self.sender.name}'s {self.kind}" + (f" for sync {self.sync}" if self.sync else "")


class Codec:
    """Writes one party's messages and checks everyone's, under one manifest."""

    def __init__(self, manifest: Manifest, keys: Keys) -> None:
        self.manifest, self.keys = manifest, keys
        self.me = manifest.signers[keys.public.signs_as]

    def can_sign(self, sync: int) -> bool:
        """False for a sync from before this party's keys were replaced."""
        return self.keys.public.signs_as in self.manifest.in_force(sync).signers

    def size(self, kind: Kind, sync: int = 0) -> int:
        """The bytes in a message of this kind; for a page, before the messages that it carries."""
        if kind == Kind.ROSTER:
            body = NONCE_SIZE * len(self.manifest.members_at(sync))
        else:
            fixed = {Kind.OFFER: NONCE_SIZE, Kind.REQUEST: REQUEST.size, Kind.PAGE: PAGE.size}
            body = fixed.get(kind, len(NO_ROSTER) + 8 * self.manifest.in_force(sync).vector_size)
        return HEADER.size + body + SIGNATURE_SIZE

    def sign(self, kind: Kind, sync: int, body: bytes) -> Message:
        """This party's message. The same arguments always give the same bytes."""
        digest, sender = self.manifest.digest(sync), self.keys.public.signs_as
        signed = HEADER.pack(MAGIC, VERSION, kind, sync, digest, sender) + body
        return Message(kind, sync, self.me, signed + self.keys.signing.sign(signed))

    def sign_vector(
        self, kind: Kind, sync: int, roster: Message | None, vector: np.ndarray
    ) -> Message:
        """This party's share or sum."""
        numbers = vector.astype("<i8", casting="safe").tobytes()
        return self.sign(kind, sync, (roster.hash if roster else NO_ROSTER) + numbers)

    def open(self, raw: bytes, *, vouched: bool = False) -> Message:
        """The message in `raw`, which nobody need be trusted for.

        It is `vouched` for if it comes from the own store, or in a page that the coordinator
        signed. A roster or a sum may then bear a key that the coordinator has since replaced.
        """
        if len(raw) < HEADER.size + SIGNATURE_SIZE or not raw.startswith(MAGIC):
            raise Refused(400, "it is not a quietarm message")
        _, version, code, sync, digest, key = HEADER.unpack_from(raw)
        if version != VERSION:
            raise Refused(400, f"it has version {version}, not {VERSION}; upgrade the older side")
        if sender := self.manifest.in_force(sync).signers.get(key):
            try:
                sender.keys.verifier.verify(raw[-SIGNATURE_SIZE:], raw[:-SIGNATURE_SIZE])
            except InvalidSignature:
                raise Refused(403, f"its signature is not {sender.name}'s") from None
        elif vouched and code in (Kind.ROSTER, Kind.SUM):
            sender = self.manifest.coordinator
        if sender is None:
            raise Refused(403, f"its sender, with key {key[:8].hex()}, is not in the manifest")
        if not min(Kind) <= code <= max(Kind):
            raise Refused(400, f"{sender.name} sent a message of unknown kind {code}")
        message = Message(Kind(code), sync, sender, raw)
        if sync > self.manifest.schedule.syncs or digest != self.manifest.digest(sync):
            raise Refused(400, f"{message} is for another manifest; compare fingerprints")
        if (sync == 0) != (code >= Kind.REQUEST):
            raise Refused(400, f"{message} has the wrong sync number")
        size = self.size(message.kind, sync)
        if len(raw) < size or (len(raw) > size and code != Kind.PAGE):
            raise Refused(400, f"{message} has the wrong shape: {len(raw)} bytes, not {size}")
        return message

    def nonces(self, roster: Message) -> dict[str, bytes]:
        """The nonce of each member that a roster names."""
        body, members = roster.body, self.manifest.members_at(roster.sync)
        listed = (body[at : at + NONCE_SIZE] for at in range(0, len(body), NONCE_SIZE))
        pairs = zip(members, listed, strict=True)
        return {member.name: nonce for member, nonce in pairs if nonce != ABSENT}
