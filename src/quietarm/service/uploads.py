"""A body that is too large for one request, kept in parts until a call joins them.

The parts are among the campaign's blobs, so they may reach any replica. They hold people's ids and
features, so each is encrypted under the upload's token, which only the caller keeps. What an
abandoned upload leaves behind can therefore be read by nobody.
"""

import hashlib
import json
import secrets
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from quietarm.errors import InvalidInput, LimitReached
from quietarm.service.refusals import BatchTooLarge
from quietarm.store.tracker import DecisionTracker

KEPT_FOR = 3600.0  # seconds after an upload's latest part
MOST_UPLOADS = 16
_INDEX = "uploads"  # {upload: {"at": the time of its latest part, "sizes": {number: bytes}}}
_NONCE = 12  # bytes


class Uploads:
    """Every method belongs in one of the tracker's transactions."""

    def __init__(self, tracker: DecisionTracker, max_upload: int) -> None:
        self._tracker, self._most = tracker, max_upload

    def put(self, token: str, number: int, data: bytes) -> None:
        """Keep a part, in place of any with its number."""
        (name, cipher), index = _keys(token), self.expire()
        sizes = index.get(name, {}).get("sizes", {}) | {str(number): len(data)}
        if sum(sizes.values()) > self._most:
            raise BatchTooLarge(
                f"The parts are past max_upload, the limit of {self._most:,} bytes. Send fewer "
                "rows, or raise it under [service]."
            )
        index[name] = {"at": self._tracker.now(), "sizes": sizes}
        waiting = sum(sum(each["sizes"].values()) for each in index.values())
        if len(index) > MOST_UPLOADS or waiting > 4 * self._most:
            raise LimitReached(
                f"{len(index) - 1} other uploads are waiting. Try again when they are done; an "
                f"abandoned one goes after {KEPT_FOR / 60:.0f} minutes."
            )
        nonce = secrets.token_bytes(_NONCE)
        self._tracker.put_blob(f"part/{name}/{number}", nonce + cipher.encrypt(nonce, data, None))
        self._tracker.put_blob(_INDEX, json.dumps(index).encode())

    def joined(self, token: str, count: int) -> bytes:
        """The parts from 0 to `count` - 1, which must be all that there are."""
        name, cipher = _keys(token)
        sizes = self._index().get(name, {}).get("sizes", {})
        if not sizes or len(sizes) != count or max(map(int, sizes)) != count - 1:
            raise InvalidInput(
                f"The upload should have the {count:,} parts from 0 on, and has {len(sizes):,}. "
                f"Parts are kept for {KEPT_FOR / 60:.0f} minutes. Send them all again."
            )
        parts = (self._tracker.blob(f"part/{name}/{number}") or b"" for number in range(count))
        return b"".join(cipher.decrypt(part[:_NONCE], part[_NONCE:], None) for part in parts)

    def drop(self, token: str) -> None:
        """Delete an upload, if it is there."""
        self._delete(self._index(), [_keys(token)[0]])

    def expire(self) -> dict[str, Any]:
        """Delete the uploads that have been abandoned, and give the others."""
        index = self._index()
        old = [x for x, each in index.items() if abs(self._tracker.now() - each["at"]) > KEPT_FOR]
        self._delete(index, old)
        return index

    def _index(self) -> dict[str, Any]:
        return json.loads(self._tracker.blob(_INDEX) or b"{}")

    def _delete(self, index: dict[str, Any], names: list[str]) -> None:
        for name in index.keys() & names:
            for number in index.pop(name)["sizes"]:
                self._tracker.put_blob(f"part/{name}/{number}", None)
            self._tracker.put_blob(_INDEX, json.dumps(index).encode() if index else None)


def _keys(token: str) -> tuple[str, AESGCM]:
    """What the store calls an upload, and its cipher. Neither gives the other away."""
    digest = hashlib.sha512(token.encode()).digest()
    return digest[:16].hex(), AESGCM(digest[32:])
