"""A party's keys: Ed25519 to sign messages and to serve TLS, and X25519 to agree on masks.

The TLS certificate is self-signed and pinned in the manifest, so no certificate authority is
involved. One key can sign both handshakes and messages, as no message starts like a handshake.
"""

import base64
import os
import re
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from quietarm._checks import shown
from quietarm.errors import InvalidInput

_PEM_BLOCK = re.compile(rb"-----BEGIN [A-Z ]+-----.+?-----END [A-Z ]+-----", re.DOTALL)


def checked_name(name: str) -> str:
    """A party's name, which also names its files."""
    if not re.fullmatch(r"\w[\w.-]{0,47}", name) or len(name.encode()) > 64:
        raise InvalidInput(
            f"{shown(name)} cannot be a name. Use up to 48 letters, digits, dots and dashes."
        )
    return name


class PublicKeys(BaseModel):
    """The public half of a party's keys, in base 64. Its certificate holds the signing key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Annotated[str, AfterValidator(checked_name)]
    certificate: str
    masking_key: str

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        try:
            X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(self.masks_as))
            self.verifier  # noqa: B018
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            raise ValueError(f"the keys of {self.name} are damaged; ask for them again") from None
        return self

    @cached_property
    def certificate_der(self) -> bytes:
        """The one certificate that this party may present."""
        return base64.b64decode(self.certificate, validate=True)

    @cached_property
    def verifier(self) -> Ed25519PublicKey:
        """The key that checks this party's signatures."""
        key = x509.load_der_x509_certificate(self.certificate_der).public_key()
        if not isinstance(key, Ed25519PublicKey):
            raise ValueError("not an Ed25519 certificate")
        return key

    @cached_property
    def signs_as(self) -> bytes:
        """The 32 bytes that name this party in a message."""
        return self.verifier.public_bytes_raw()

    @cached_property
    def masks_as(self) -> bytes:
        """The 32 bytes that name this party in a roster of masks."""
        return base64.b64decode(self.masking_key, validate=True)


def read_public_keys(path: Path) -> PublicKeys:
    """The public keys in a NAME.pub file."""
    content = _read(path)
    if b"PRIVATE KEY" in content:
        raise InvalidInput(f"{path} holds private keys. Keep it at its site, and use NAME.pub.")
    try:
        return PublicKeys.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError:
        raise InvalidInput(
            f"{path} is damaged, or is not a NAME.pub file from `quietarm federation keys`."
        ) from None


class Keys:
    """A party's private keys, and the file that holds them, which TLS reads too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            signing, certificate, masking = _PEM_BLOCK.findall(_read(path))
            signer = serialization.load_pem_private_key(signing, None)
            masker = serialization.load_pem_private_key(masking, None)
            if not (isinstance(signer, Ed25519PrivateKey) and isinstance(masker, X25519PrivateKey)):
                raise ValueError("keys of another kind")
            self.signing, self.masking = signer, masker
            loaded = x509.load_pem_x509_certificate(certificate)
            self.public = PublicKeys(
                name=str(loaded.subject.get_attributes_for_oid(x509.OID_COMMON_NAME)[0].value),
                certificate=_text(loaded.public_bytes(serialization.Encoding.DER)),
                masking_key=_text(masker.public_key().public_bytes_raw()),
            )
            if self.public.verifier != signer.public_key():
                raise ValueError("the certificate of another key")
        except InvalidInput:
            raise
        except (ValueError, TypeError, IndexError, UnsupportedAlgorithm):
            raise InvalidInput(
                f"{path} is damaged, or is not a NAME.key file from `quietarm federation keys`."
            ) from None


def make_keys(name: str, folder: Path) -> Keys:
    """Write NAME.key, which only its owner can read, and NAME.pub. Neither is ever overwritten."""
    private, public = (folder / f"{checked_name(name)}.{suffix}" for suffix in ("key", "pub"))
    for path in (private, public):
        if path.exists():
            raise InvalidInput(f"{path} exists already. Use it, or choose another name or folder.")
    signing = Ed25519PrivateKey.generate()
    pem = (
        _private_pem(signing)
        + _certificate(name, signing).public_bytes(serialization.Encoding.PEM)
        + _private_pem(X25519PrivateKey.generate())
    )
    folder.mkdir(parents=True, exist_ok=True)
    with open(private, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(pem)
    keys = Keys(private)
    public.write_text(keys.public.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return keys


def _certificate(name: str, key: Ed25519PrivateKey) -> x509.Certificate:
    subject = x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, name)])
    # It never expires: the manifest, not a date, says for how long a party belongs.
    return x509.CertificateBuilder(
        issuer_name=subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2000, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC),
    ).sign(key, None)


def _private_pem(key: Ed25519PrivateKey | X25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _text(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(
            f"{path} cannot be read: {error.strerror}. `quietarm federation keys NAME` makes keys."
        ) from None
