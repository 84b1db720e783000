"""Keys and people's ids, which a tracker knows by keyed hashes only."""

import hashlib
from collections.abc import Sequence
from typing import Any

from quietarm._values import identifier
from quietarm.errors import Conflict, InvalidInput
from quietarm.store.records import EVENT_SIZE, DecisionRecords, Owner

LONGEST_NAME = 256
_LARGEST_NUMBER = 2**256

Name = str | int


class NameHasher:
    """Checks names, and hashes them under a store's secret."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        # Copying a hash that has taken in its key is twice as quick as starting one.
        self._started = {
            place: hashlib.blake2b(f"{place}:".encode(), key=secret, digest_size=16)
            for place in ("key", "person", "event", "name", "campaign")
        }

    def __reduce__(self) -> Any:
        return NameHasher, (self._secret,)

    def hashed(self, name: Any, place: str) -> bytes:
        """What the records keep in place of a "key", a "person", an "event" or a list's "name"."""
        if type(name) is not str:
            name = name if type(name) is int else identifier(name)
            if type(name) is int and abs(name) < _LARGEST_NUMBER:
                name = str(name)
        if type(name) is not str or not 0 < len(name) <= LONGEST_NAME:
            raise InvalidInput(
                f"{place} must be an integer, or text of 1 to {LONGEST_NAME} characters."
            )
        hash = self._started[place].copy()
        hash.update(name.encode("utf-8", "surrogatepass"))
        return hash.digest()

    def people(self, people: Sequence[Name | None]) -> list[Owner]:
        """The hash of each person. None, a stranger, stays None."""
        hashed = self.hashed
        return [None if person is None else hashed(person, "person") for person in people]

    def events(self, events: Sequence[Name]) -> list[bytes]:
        """The hash of each event's id. It is short, as it only tells one person's events apart."""
        hashed = self.hashed
        return [hashed(event, "event")[:EVENT_SIZE] for event in events]

    def campaign_id(self) -> str:
        """A name for the records themselves, which tells nothing of the secret."""
        return self.hashed("id", "campaign").hex()

    def list_name(self, name: Name) -> bytes:
        """The hash of a list's name."""
        return self.hashed(name, "name")


class Retries:
    """Recognises a repeated call by its key."""

    def __init__(self, records: DecisionRecords, hasher: NameHasher) -> None:
        self._records, self._hasher = records, hasher

    def replay(self, key: Name, request: bytes = b"") -> tuple[int, bytes] | None:
        """The id and reply remembered under a key. It is refused with a different `request`."""
        known = self._records.reply(self._hasher.hashed(key, "key"))
        if known and known[0] != self._records.fingerprint(request, known[1]):
            raise Conflict("This key was used for a different request. Use a new key for each.")
        return known[1:] if known else None

    def remember(self, key: Name, request: bytes, id: int, reply: bytes) -> None:
        """Keep a reply for `replay`. A batch keeps its first id and its whole reply."""
        records, hashed = self._records, self._hasher.hashed(key, "key")
        records.keep_reply(hashed, records.fingerprint(request, id), id, reply)
