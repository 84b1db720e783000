"""Durable decide-and-feedback pairs a second, beside a bare FastAPI app.

Both servers run in processes of their own under the same uvicorn, and sync every commit to disk.
The load comes from a minimal client, so that the servers are what is measured.
"""

import asyncio
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.common import print_table
from benchmarks.servers import CALLER, Served, databases

SECONDS, TURNS = 0.7, 5
SPEC = """
job = "budgeted"
budget = 1e9
reward_range = [0, 1]
cost_range = [0, 1]
constraint = { arms = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"], size = 3 }
"""


def serve_bare(path: str) -> None:
    """Each request is one SQLite insert, made in the event loop, which is quicker than a thread."""
    from fastapi import FastAPI

    from quietarm.service.routing import NO_TELEMETRY
    from quietarm.service.server import Server

    app, database = FastAPI(telemetry=NO_TELEMETRY), sqlite3.connect(path, isolation_level=None)
    for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
        database.execute(f"PRAGMA {setting}")
    database.execute("CREATE TABLE requests (id INTEGER PRIMARY KEY, body TEXT)")

    @app.post("/decide")
    @app.post("/feedback")
    async def write(body: dict[str, Any]) -> dict[str, Any]:
        row = database.execute("INSERT INTO requests (body) VALUES (?)", [json.dumps(body)])
        return {"id": row.lastrowid, "arms": ["a", "b", "c"]}

    server = Server(app, port=0)
    server.run(lambda: print(f"Serving on {server.url}", flush=True))


def feedback_for(decision: dict[str, Any]) -> dict[str, Any]:
    values = dict.fromkeys(decision["arms"], decision["id"] % 10 / 10)
    return {"id": decision["id"], "rewards": values, "costs": values}


async def one_client(
    url: str, batch: int, until: float, waits: list[float], prefixes: Iterator[str]
) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])

    async def post(path: str, body: Any) -> Any:
        text, started = json.dumps(body), time.perf_counter()
        writer.write(
            f"POST {prefix}{path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {CALLER}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        length = head.partition(b"content-length: ")[2].partition(b"\r")[0]
        reply = await reader.readexactly(int(length or 0))
        assert head.startswith(b"HTTP/1.1 20"), reply
        waits.append(time.perf_counter() - started)
        return reply and json.loads(reply)

    while time.perf_counter() < until:
        prefix = next(prefixes)
        if batch == 1:
            await post("/feedback", feedback_for(await post("/decide", {})))
        else:
            made = await post("/decide/batch", {"count": batch})
            await post("/feedback/batch", {"feedback": list(map(feedback_for, made["decisions"]))})
    writer.close()


async def load(
    url: str, clients: int, batch: int, prefixes: Sequence[str] = ("",)
) -> tuple[float, list[float]]:
    """Pairs a second, and the seconds that each request took. Pairs take `prefixes` in turn."""
    started, waits, turns = time.perf_counter(), [], cycle(prefixes)
    await asyncio.gather(
        *(one_client(url, batch, started + SECONDS, waits, turns) for _ in range(clients))
    )
    return len(waits) / 2 * batch / (time.perf_counter() - started), waits


def measure(cases: list[tuple[str, int, int]], urls: dict[str, str]) -> list[tuple[Any, ...]]:
    rates: dict[Any, list[float]] = {case: [] for case in cases}
    waits: dict[Any, list[float]] = {case: [] for case in cases}
    for _ in range(TURNS):
        for case in cases:
            rate, taken = asyncio.run(load(urls[case[0]], *case[1:]))
            rates[case].append(rate)
            waits[case] += taken
    median, rows = {case: statistics.median(rates[case]) for case in cases}, []
    for case in cases:
        name, clients, batch = case
        cuts, ratio = statistics.quantiles(waits[case], n=100), ""
        if batch > 1:
            ratio = f"{median[case] / median[name, clients, 1]:.1f} × single pairs"
        elif name != "bare FastAPI":
            ratio = f"{median[case] / median['bare FastAPI', clients, 1]:.2f} × bare"
        rows.append(
            (*case, f"{median[case]:,.0f}", f"{cuts[49] * 1e3:.1f}", f"{cuts[98] * 1e3:.1f}", ratio)
        )
    return rows


def main() -> None:
    with databases() as makers, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        spec = Path(folder, "service.toml")
        spec.write_text(SPEC)
        servers = {"bare FastAPI": Served(makers["SQLite"](), command="benchmarks.service")}
        servers |= {name: Served(spec, "--store", new()) for name, new in makers.items()}
        for server in servers.values():
            stack.enter_context(server)
        cases = [(name, clients, 1) for clients in (1, 16) for name in servers]
        cases += [(name, 16, batch) for batch in (100, 500) for name in makers]
        print_table(
            ("Server", "Clients", "Batch", "Pairs/s", "p50 ms", "p99 ms", "Ratio"),
            measure(cases, {name: server.url for name, server in servers.items()}),
        )


if __name__ == "__main__":
    serve_bare(sys.argv[1]) if len(sys.argv) > 1 else main()
