"""What lets a campaign run on after an edit of its spec was refused, through a restart too."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from quietarm.errors import InvalidInput
from quietarm.spec.load import read_toml, validated
from quietarm.spec.service import ServiceSection

_TOKEN_KEYS = [key for key in ServiceSection.model_fields if "_token_" in key]


@dataclass(frozen=True)
class RefusedEdit:
    """How a campaign was running when its spec had the refused content.

    It stands for that content alone. A spec that changes while the service is down may have moved
    to another store, and the old one must not then be served.

    Attributes:
        digest: That of the refused spec.
        settings: The TOML values that were last accepted.
        access: The keys of `[service]` that say who may call, as the refused edits left them.
        shared_callers: Whether the service's own caller tokens were admitted.
    """

    digest: str
    settings: dict[str, Any]
    access: dict[str, Any]
    shared_callers: bool


def keep_refused(
    note: Path, spec: Path, settings: dict[str, Any], access: ServiceSection, shared_callers: bool
) -> None:
    """Write the note that `refused_edit` reads."""
    keys = access.model_dump(mode="json", include={*_TOKEN_KEYS, "public_status"})
    edit = RefusedEdit(_digest(spec), settings, keys, shared_callers)
    draft = note.with_suffix(".draft")
    draft.touch(0o600)  # a spec may hold a database's password
    draft.write_text(json.dumps(asdict(edit), default=str))
    draft.replace(note)


def refused_edit(note: Path, spec: Path) -> RefusedEdit | None:
    """What was noted when the spec, as it is now, was refused."""
    with suppress(OSError, ValueError, TypeError):
        if (edit := RefusedEdit(**json.loads(note.read_text()))).digest == _digest(spec):
            return edit
    return None


def _digest(spec: Path) -> str:
    with spec.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def access_in_bad_spec(path: Path, before: ServiceSection) -> ServiceSection:
    """What an invalid spec says of access. What it leaves unclear is closed, or stays closed."""
    try:
        given = read_toml(path).get("service")
    except (InvalidInput, OSError):
        return before
    given = given if isinstance(given, dict) else {}
    public = given.get("public_status", before.public_status) is True
    places = {key: given[key] for key in _TOKEN_KEYS if isinstance(given.get(key), str)}
    with suppress(InvalidInput):
        section = places | {"public_status": public}
        return validated(section, ServiceSection, source=str(path), folder=path.parent)
    return ServiceSection(public_status=public)
