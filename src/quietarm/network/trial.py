"""Keys and a manifest for a whole federation on this machine, to try it out."""

import socket
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from quietarm.network.drafting import draft
from quietarm.network.keys import make_keys

COORDINATOR = "hub"


def free_ports(count: int) -> list[int]:
    """Different ports on loopback that are free just now."""
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def write_federation(
    folder: Path, sites: Sequence[str | dict[str, Any]], model: dict[str, Any], **plan: Any
) -> Path:
    """Write manifest.json, and keys for those who have none. Gives the manifest's path.

    A site is a name, or a member's settings with its "name". `plan` holds other settings. With
    `links` the sites are peers, and otherwise there is a coordinator. The schedule lasts a day.
    """

    def party(name: str, **settings: Any) -> dict[str, Any]:
        if not (folder / f"{name}.pub").exists():
            make_keys(name, folder)
        return {"keys": f"{name}.pub", **settings}

    members = [party(site) if isinstance(site, str) else party(**site) for site in sites]
    now = datetime.now(UTC)
    schedule = {"start": now, "end": now + timedelta(days=1)}
    plan = {"name": "Trial", "privacy": {}, "schedule": schedule, "model": model} | plan
    if "links" not in plan:
        plan["coordinator"] = party(COORDINATOR)
    listeners = members if "links" in plan else [plan["coordinator"]]
    for listener, port in zip(listeners, free_ports(len(listeners)), strict=True):
        listener["address"] = f"127.0.0.1:{port}"
    manifest = draft(plan | {"members": members}, source="The trial's plan", folder=folder)
    (path := folder / "manifest.json").write_text(manifest.to_json(), encoding="utf-8")
    return path
