"""Pairwise masks, which hide each site's vector and cancel in the sum of a whole roster.

Two sites agree on a secret by X25519. For one sync and one roster they stretch it with HKDF and
ChaCha20 into a mask, which one adds and the other subtracts, modulo 2⁶⁴. A mask is bound to the
federation, the sync and the roster, so sites that were shown different rosters hold unrelated
masks, and no sum of their vectors means anything.

The caller must mask at most one vector for each sync, for one roster. Two sums over different
rosters could be subtracted. docs/explanation/secure-aggregation.md has the whole argument.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from quietarm.errors import InvalidInput, UnsafeUse

_PURPOSE = b"quietarm pairwise mask 1"


class Masker:
    """One site's end of every pair. A site is known by its 32-byte X25519 public key.

    >>> maskers = [Masker() for _ in range(3)]
    >>> roster = [masker.public_key for masker in maskers]
    >>> masked = [m.mask(np.array([5, -7]), sync=1, roster=roster, quorum=3) for m in maskers]
    >>> add_up(masked).tolist()
    [15, -21]
    """

    def __init__(self, private_key: X25519PrivateKey | None = None) -> None:
        self._private_key = private_key or X25519PrivateKey.generate()
        self.public_key = self._private_key.public_key().public_bytes_raw()
        self._secrets: dict[bytes, bytes] = {}

    def mask(
        self,
        vector: np.ndarray,
        *,
        sync: int,
        roster: Iterable[bytes],
        quorum: int,
        context: bytes = b"",
    ) -> np.ndarray:
        """`vector` plus this site's masks with every other site of the roster, as int64.

        A roster of fewer than `quorum` sites is refused, as its sum would hold too little noise.
        `context` is whatever else the sites must agree on, such as the digest of their manifest.
        """
        keys = sorted(set(roster))
        if self.public_key not in keys:
            raise UnsafeUse(f"The roster of sync {sync} leaves out the site that is to mask.")
        if len(keys) < quorum:
            raise UnsafeUse(
                f"The roster of sync {sync} has {len(keys)} sites, but the noise is shared "
                f"among at least {quorum}. Wait for more sites."
            )
        binding = json.dumps([context.hex(), int(sync), [key.hex() for key in keys]])
        label = _PURPOSE + hashlib.sha256(binding.encode()).digest()
        masked = vector.astype(np.int64, casting="safe")
        zeros = bytes(masked.nbytes)
        for other in keys:
            if other != self.public_key:
                key = HKDF(SHA256(), 32, None, label).derive(self._secret_with(other))
                stream = Cipher(ChaCha20(key, bytes(16)), None).encryptor().update(zeros)
                combine = np.add if self.public_key < other else np.subtract
                combine(masked, np.frombuffer(stream, "<i8").reshape(masked.shape), out=masked)
        return masked

    def _secret_with(self, other: bytes) -> bytes:
        if other not in self._secrets:
            try:
                shared = self._private_key.exchange(X25519PublicKey.from_public_bytes(other))
            except ValueError:
                raise InvalidInput(
                    f"{other.hex()} is not a usable masking key. Have its site make new keys."
                ) from None
            self._secrets[other] = shared + b"".join(sorted((self.public_key, other)))
        return self._secrets[other]


def add_up(vectors: Sequence[np.ndarray]) -> np.ndarray:
    """The sum modulo 2⁶⁴. Over a whole roster it is the sum of the vectors before masking."""
    return np.asarray(np.sum(vectors, axis=0, dtype=np.int64))
