"""Reaching a live campaign from a command: by its store, its spec or its service."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm.errors import StoreError

CALLER_TOKEN, OPERATOR_TOKEN = "QUIETARM_CALLER_TOKEN", "QUIETARM_OPERATOR_TOKEN"

Source = Annotated[
    str, typer.Argument(help="A store's path or address, a spec, or a service's address.")
]
Cafile = Annotated[Path | None, typer.Option(help="A certificate to trust a service by.")]


def tokens_in(variable: str) -> list[str]:
    """The tokens in an environment variable, which commas separate."""
    return os.environ.get(variable, "").replace(",", " ").split()


def is_service(source: str) -> bool:
    """Whether this is a service's address."""
    return source.startswith(("http://", "https://"))


def store_named(source: str) -> str:
    """A store's path or address, or that of the store which a spec names."""
    if not source.lower().endswith(".toml"):
        return source
    from quietarm.study.serving import load_service

    return str(load_service(Path(source)).store)


def campaign_at(
    source: str, *, operator: bool = False, cafile: Path | None = None, retries: int = 0
) -> Any:
    """A client of a service, with the token that the environment has, or a store's bandit."""
    if not is_service(source):
        from quietarm.live.status import open_for_reading
        from quietarm.store.tracker import stored_settings

        store = store_named(source)
        if store != source and stored_settings(store) is None:
            raise StoreError(
                f"{source} has no store yet, so its campaign has not started. The first "
                "`quietarm decide` or `quietarm serve` starts it."
            )
        return open_for_reading(store)
    from quietarm.service.client import Client

    tokens = tokens_in(OPERATOR_TOKEN)
    tokens = tokens if operator else tokens_in(CALLER_TOKEN) or tokens
    return Client(source, token=tokens[0] if tokens else None, cafile=cafile, retries=retries)
