"""Noticing that a spec was renamed, and so lost the store that was named after it."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from quietarm.errors import QuietarmError, UnsafeUse
from quietarm.service.worker import log
from quietarm.spec.load import read_toml
from quietarm.store.tracker import stored_settings
from quietarm.study.serving import Served, load_service


def check_not_renamed(spec: Served, store: Path) -> None:
    """Refuse to make a spec's default `store` beside one with its settings and no spec.

    Other stores with no spec are only logged, since the spec may also have been edited.
    """
    if store.exists() or "store" in read_toml(spec.path):
        return
    unused = dict(_unused_stores(spec.path.parent, store.parent))
    for path, kept in unused.items():
        if _has_settings(spec, kept):
            old, new = (
                json.dumps(os.path.relpath(each, spec.path.parent)) for each in (path, store)
            )
            raise UnsafeUse(
                f"{spec.path.name} has no store yet, and {path.name} has the same settings and no "
                "spec. Starting again would spend the budget and ε again. If the spec was renamed, "
                f"add store = {old} to it. For a new campaign, add store = {new}."
            )
    if unused:
        log.warning(
            "%s starts a new campaign. If it was renamed, set its store to the one that it had. "
            "Stores with no spec: %s.",
            spec.path.name,
            ", ".join(path.name for path in list(unused)[:10]),
        )


def _unused_stores(specs: Path, stores: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each campaign's store that no spec leads to, with its settings."""
    paths = [
        path for path in sorted(stores.glob("*.db")) if not (specs / f"{path.stem}.toml").exists()
    ]
    named = set(_named_stores(specs)) if paths else set()
    for path in paths:
        with suppress(QuietarmError):  # it need not be a store
            if os.path.realpath(path) not in named and (kept := stored_settings(path)):
                yield path, kept


def _named_stores(specs: Path) -> Iterator[str]:
    for path in specs.glob("*.toml"):
        with suppress(QuietarmError, OSError):
            if "store" in read_toml(path):
                yield os.path.realpath(load_service(path).store)


def _has_settings(spec: Served, kept: dict[str, Any]) -> bool:
    return spec.is_like(kept) and not spec.edited_keys(kept)
