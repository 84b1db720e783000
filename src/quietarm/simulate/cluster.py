"""Runs on a Dask cluster."""

import logging
import pickle
import warnings
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError
from typing import Any

from quietarm._extras import require
from quietarm.errors import InvalidInput, QuietarmError
from quietarm.simulate.journal import Record, source_digest

CONNECT_SECONDS = 10
WORKER_SECONDS = 60


def on_cluster(
    address: str, job: Callable[[Any, Any], Record], shared: Any, tasks: Mapping[int, Any]
) -> Generator[tuple[int, Record], None, None]:
    """Each task's place and record, as they finish."""
    distributed = require("distributed", "dask")
    try:
        payload = pickle.dumps(shared)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InvalidInput(
            f"The problem cannot be sent to a cluster ({error}). Define its oracle at the top of "
            "a module that the workers can import, or run on this machine."
        ) from None
    with _connect(distributed, address) as client:
        try:
            _check_workers(client, address)
            # Scattered data dies with its worker. The scheduler can make a task's result again.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                problem = client.submit(pickle.loads, payload, pure=False)
            calls = [pickle.dumps((place, job, task)) for place, task in tasks.items()]
            futures = client.map(_run, calls, shared=problem, pure=False)
            for future in distributed.as_completed(futures, loop=client.loop):
                yield future.result()
        except (OSError, CancelledError, distributed.KilledWorker) as error:
            raise QuietarmError(
                f"The cluster at {address} lost a run ({type(error).__name__}). Check that its "
                "scheduler is up and that its workers have enough memory, then run this again."
            ) from error


def _run(call: bytes, shared: Any) -> tuple[int, Record]:
    """Calls travel as bytes, because Dask takes apart and rebuilds the containers that it sees."""
    place, job, task = pickle.loads(call)
    return place, job(shared, task)


def _connect(distributed: Any, address: str) -> Any:
    logging.getLogger("distributed.client").setLevel(logging.ERROR)
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InvalidInput(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler`, "
            "and give its address as tcp://HOST:PORT."
        ) from None


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InvalidInput(
            f"The scheduler at {address} has no workers. Start some with `dask worker {address}`."
        ) from None

    def installed() -> str | None:  # nested, so that it is sent whole and needs no import to load
        try:
            from quietarm.simulate.journal import source_digest
        except ImportError:
            return None
        return source_digest()

    for worker, theirs in client.run(installed, on_error="ignore").items():
        if theirs != source_digest():
            raise InvalidInput(
                f"The worker at {worker} does not have this version of quietarm, so its results "
                "could differ. Install the same version there, and restart it."
            )
