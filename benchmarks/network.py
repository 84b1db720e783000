"""What a sync costs: in bare HTTPS round trips at 10 sites, and in time and bytes at more."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np
from fastapi import FastAPI, Request, Response

from benchmarks.common import print_table
from quietarm.network import https
from quietarm.network.coordinator import Coordinator
from quietarm.network.fetching import largest_page
from quietarm.network.keys import Keys
from quietarm.network.manifest import read_manifest
from quietarm.network.messages import NONCE_SIZE, Codec, Kind
from quietarm.network.site import Site
from quietarm.network.trial import write_federation
from quietarm.privacy.noise import SecureNoise
from quietarm.service.server import Server

DIM, REAL_SITES, GAP, TARGET = 20, 10, 1000, 20
START = datetime(2030, 1, 1, tzinfo=UTC).timestamp()


class Meter:
    """Processor and elapsed seconds, bytes and round trips, each under a name."""

    def __init__(self) -> None:
        self.used: dict[str, float] = defaultdict(float)

    def run(self, name: str, job: Callable[..., Any], *arguments: Any) -> Any:
        processor, elapsed = time.process_time(), time.perf_counter()
        result = job(*arguments)
        self.used[name] += time.process_time() - processor
        self.used[f"{name} elapsed"] += time.perf_counter() - elapsed
        return result

    def gaussian(self, scale: float, size: int) -> np.ndarray:
        return self.run("noise", SecureNoise().gaussian, scale, size)


class Rig:
    """A coordinator on TLS and SQLite, ten real sites, and stand-ins for any further members.

    A stand-in signs real messages and hands them straight to the coordinator. It skips masking,
    which changes neither the size of its share nor anyone else's work.
    """

    def __init__(self, members: int, syncs: int, running: ExitStack) -> None:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        names, self.now, self.meter = [f"site{i}" for i in range(members)], START, Meter()
        start, end = (datetime.fromtimestamp(START + GAP * j, UTC) for j in (0, syncs))
        schedule = {"start": start, "end": end, "syncs": syncs, "spacing": "even"}
        path = write_federation(folder, names, {"dim": DIM}, schedule=schedule)
        manifest, self.keys = read_manifest(path), Keys(folder / "hub.key")
        self.hub = Coordinator(manifest, self.keys, store=folder / "hub.db", clock=lambda: self.now)
        running.enter_context(self.hub)
        running.enter_context(https.listener(self.hub.codec, self.hub.handle))
        self._running = running
        self.stand_ins = [Codec(manifest, Keys(folder / f"{n}.key")) for n in names[REAL_SITES:]]
        own = {"background": False, "clock": lambda: self.now, "_noise": self.meter}
        self.sites = [
            running.enter_context(
                Site(path, name, store=folder / f"{name}.db", _connect=self._connect, **own)
            )
            for name in names[:REAL_SITES]
        ]

    def _connect(self, party: Any) -> Callable[[bytes], bytes]:
        connection = https.HttpsConnection(party, largest_page(self.hub.codec))
        self._running.callback(connection.close)

        def send(raw: bytes) -> bytes:
            reply = connection(raw)
            self.meter.used["trips"] += 1
            self.meter.used["bytes"] += len(raw) + len(reply)
            return reply

        return send

    def sync(self, number: int) -> dict[str, float]:
        """What one whole sync uses, from closing the batches to the refitted models."""
        self.now, self.meter.used = START + GAP * number, defaultdict(float)
        self._stand_in(lambda codec: codec.sign(Kind.OFFER, number, b"n" * NONCE_SIZE))
        self._poll()
        self._poll()
        roster = self.hub.messages.one(Kind.ROSTER, number)
        zeros = np.zeros(self.sites[0].vector_size, np.int64)
        self._stand_in(lambda codec: codec.sign_vector(Kind.SHARE, number, roster, zeros))
        self._poll()
        members = len(self.sites) + len(self.stand_ins)
        assert all(site.sync_status().learnt[number] == members for site in self.sites)
        return self.meter.used

    def _poll(self) -> None:
        for site in self.sites:
            self.meter.run("sites", site.sync)

    def _stand_in(self, message: Callable[[Codec], Any]) -> None:
        for codec in self.stand_ins:
            self.hub.handle(message(codec).raw)


def bare_round_trips(rig: Rig, running: ExitStack) -> Callable[[int], None]:
    """Empty POSTs to a bare FastAPI app, over one kept-alive TLS connection."""
    app = FastAPI()

    @app.post("/")
    async def empty(request: Request) -> Response:
        return Response(await request.body())

    pem = rig.keys.path
    server = running.enter_context(Server(app, port=0, certfile=pem, keyfile=pem))
    pinned = https.pinned_to(rig.hub.codec.me)
    client = running.enter_context(httpx.Client(verify=pinned, trust_env=False))

    def post(count: int) -> None:
        for _ in range(count):
            client.post(server.url).raise_for_status()

    return post


def measure(members: int, syncs: int) -> dict[str, float]:
    """Medians over the syncs after the first, which also connects and agrees on pair secrets."""
    with ExitStack() as running:
        rig = Rig(members, syncs, running)
        post, rounds = bare_round_trips(rig, running), []
        for number in range(1, syncs + 1):
            used = rig.sync(number)
            rig.meter.run("bare", post, 50)
            rounds.append(
                {"bytes": used["bytes"] / REAL_SITES, "trips": used["trips"] / REAL_SITES}
            )
            for clock in ("", " elapsed"):
                site = (used[f"sites{clock}"] - used[f"noise{clock}"]) / REAL_SITES
                bare = used[f"bare{clock}"] / 50
                rounds[-1] |= {
                    f"site{clock}": site,
                    f"bare{clock}": bare,
                    f"ratio{clock}": site / bare,
                }
            rounds[-1]["noise"] = used["noise"] / REAL_SITES
    return {name: median(each[name] for each in rounds[1:]) for name in rounds[0]}


def main() -> None:
    found = {members: measure(members, syncs) for members, syncs in ((10, 12), (100, 4), (1000, 3))}
    ten = found[10]
    print_table(
        ["10 sites, d = 20", "A sync, for a site", "Bare round trip", "Round trips", "Target"],
        [
            [
                name,
                f"{1000.0 * ten['site' + clock]:.1f} ms",
                f"{1000.0 * ten['bare' + clock]:.2f} ms",
                f"{ten['ratio' + clock]:.1f}",
                f"under {TARGET}",
            ]
            for name, clock in (("Processor time", ""), ("Elapsed time", " elapsed"))
        ],
    )
    print_table(
        [
            "Sites",
            "Time a site",
            "Its noise",
            "Requests a site",
            "Bytes a site",
            "Time in all",
            "Bytes in all",
        ],
        [
            [
                f"{members:,}",
                f"{1000.0 * each['site']:.1f} ms",
                f"{1000.0 * each['noise']:.1f} ms",
                f"{each['trips']:.0f}",
                f"{each['bytes']:,.0f}",
                f"{members * each['site']:.2f} s",
                f"{members * each['bytes'] / 1000000.0:.2f} MB",
            ]
            for members, each in found.items()
        ],
    )


if __name__ == "__main__":
    main()
