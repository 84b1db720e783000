"""A coordinator and four served sites, as processes on loopback, fed the rows of a table."""

import secrets
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from quietarm._extras import require
from quietarm.errors import InvalidInput
from quietarm.live.pooling import PooledReadout, pool
from quietarm.live.rehearsal import warm_up
from quietarm.network.coordinator import Coordinator
from quietarm.network.keys import Keys
from quietarm.network.manifest import Manifest, read_manifest
from quietarm.network.messages import Kind
from quietarm.network.processes import Child, ending_on_sigterm, wait_for
from quietarm.network.trial import COORDINATOR, write_federation
from quietarm.privacy.guarantee import Guarantee
from quietarm.service.client import Client
from quietarm.simulate.contextual.problems import Tabular

SITES = ("north", "east", "south", "west")
MOST_ROWS = 40_000
_ROWS_A_CALL = 200
_HOLDOUT = 0.1


@dataclass(frozen=True)
class Demonstration:
    """What happened. `right` and `decisions` have a row a batch and a column a site.

    They leave out the holdout, which gets the commonest answer. `pooled` is the lift over it.
    """

    problem: Tabular
    manifest: Manifest
    guarantee: Guarantee
    right: np.ndarray
    decisions: np.ndarray
    syncs: list[dict[str, int]]
    same_model: bool
    pooled: PooledReadout

    @property
    def people(self) -> int:
        """How many the sites met, with the holdout."""
        return min(len(self.problem.rows), MOST_ROWS)


def demonstrate(
    problem: Tabular, *, epsilon: float, syncs: int, gap: float, on_batch: Callable[[], None]
) -> Demonstration:
    """Deal each row to one site, once, over `syncs` batches that lie `gap` seconds apart."""
    for module in ("fastapi", "uvicorn", "httpx", "prometheus_client"):
        require(module, "service")
    if len(problem.rows) < syncs * len(SITES):
        raise InvalidInput(f"{problem.name} needs at least {syncs * len(SITES)} rows for this.")
    # Compiled here once, the kernels are on disk for all four sites.
    warm_up({"kind": "contextual", "privacy": None, "policy": "auto", "arms": True})
    with tempfile.TemporaryDirectory() as place, ending_on_sigterm(), ExitStack() as running:
        folder, began = Path(place), time.monotonic()
        own = f"holdout = {_HOLDOUT}\ncontrol = {(problem.rewards > 0).mean(axis=0).argmax()}\n"
        own += '[service]\noperator_token_file = "operator.token"\n'
        (folder / "operator.token").write_text(token := secrets.token_hex(32), encoding="utf-8")
        children = [running.enter_context(_child(x, folder, own)) for x in (COORDINATOR, *SITES)]
        for child in children:
            child.wait_until_it_says("Loaded")
        # Opening stores and ports takes a small part of the time that loading took.
        start = time.time() + 1 + (time.monotonic() - began) / 3
        path = _write(folder, problem, epsilon, syncs, gap, start=start)
        manifest = read_manifest(path)
        for child in children:
            child.begin()
        urls = [child.url() for child in children]
        clients = [running.enter_context(Client(url, token=token)) for url in urls[1:]]
        right, decisions = _feed(problem, manifest, clients, on_batch)
        wait_for(lambda: all(c.progress().sync_learnt == syncs for c in clients), "the last sync")
        first, *others = [client.status() for client in clients]
        for client in clients:
            client.finish()
        pooled = pool({name: client.readout() for name, client in zip(SITES, clients, strict=True)})
        running.close()
        record = _coordinators_record(path, manifest)
    same = all(other.estimates == first.estimates for other in others)
    return Demonstration(problem, manifest, first.guarantee, right, decisions, record, same, pooled)


def _write(
    folder: Path, problem: Tabular, epsilon: float, syncs: int, gap: float, *, start: float
) -> Path:
    # The problem's rows are encoded already, and end with an intercept.
    model = {"dim": problem.shape.dim, "arms": list(range(len(problem.arms)))}
    model |= {"intercept": False, "reward_range": [-1, 1]}
    first, last = (datetime.fromtimestamp(start + j * gap, UTC) for j in (0, syncs))
    schedule = {"start": first, "end": last, "syncs": syncs, "spacing": "even", "poll": gap / 12}
    plan = {"name": "Demonstration", "privacy": {"epsilon": epsilon}, "schedule": schedule}
    return write_federation(folder, SITES, model, **plan)


def _child(name: str, folder: Path, settings: str) -> Child:
    if name == COORDINATOR:
        return Child(["federation", "coordinator", "manifest.json"], folder / f"{name}.log")
    spec = (
        f'job = "contextual"\n{settings}[federation]\nmanifest = "manifest.json"\nname = "{name}"\n'
    )
    (folder / f"{name}.toml").write_text(spec, encoding="utf-8")
    return Child(["serve", f"{name}.toml", "--port", "0"], folder / f"{name}.log")


def _feed(
    problem: Tabular, manifest: Manifest, clients: list[Client], on_batch: Callable[[], None]
) -> tuple[np.ndarray, np.ndarray]:
    order = np.random.default_rng(0).permutation(len(problem.rows))[:MOST_ROWS]
    schedule = manifest.schedule
    right, decisions = np.zeros((2, schedule.syncs, len(clients)), np.int64)
    for batch, people in enumerate(np.array_split(order, schedule.syncs)):
        if batch:
            _sleep_until(schedule.times[batch - 1] + 4 * schedule.poll_seconds)
        for site, (client, own) in enumerate(
            zip(clients, np.array_split(people, len(clients)), strict=True)
        ):
            for rows in np.array_split(own, -(-len(own) // _ROWS_A_CALL)):
                made = client.decide_many(contexts=problem.rows[rows])
                client.feedback_many(made.ids, rewards := problem.rewards[rows, made.arms])
                right[batch, site] += np.count_nonzero(rewards[~made.holdout] > 0)
                decisions[batch, site] += np.count_nonzero(~made.holdout)
        on_batch()
    _sleep_until(schedule.times[-1])
    return right, decisions


def _coordinators_record(path: Path, manifest: Manifest) -> list[dict[str, int]]:
    """For each sync, the sites in its sum and the bytes of its roster, shares and sum."""
    keys = Keys(path.with_name(f"{COORDINATOR}.key"))
    with Coordinator(manifest, keys, store=path.with_name(f"{COORDINATOR}.db")) as hub:
        held, syncs = hub.messages, range(1, manifest.schedule.syncs + 1)
        return [
            {
                "sync": sync,
                "sites in the sum": len(held.named(sync)) if held.one(Kind.SUM, sync) else 0,
                "bytes": sum(len(each.raw) for each in held.in_order if each.sync == sync),
            }
            for sync in syncs
        ]


def _sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.time()))
