"""Messages over TLS 1.3: each is one POST, to a server whose certificate the manifest pins."""

import ssl
import time
from collections.abc import Callable
from typing import Any

from quietarm._extras import require
from quietarm.errors import QuietarmError
from quietarm.network.message_store import log, log_refusal
from quietarm.network.messages import Codec, Kind, Refused, Unreachable
from quietarm.network.parties import Party, host_and_port

PATH = "/federation"
_TYPE = "application/octet-stream"
_TIMEOUT = 5.0
_LONGEST_REPLY_SECONDS = 60.0
# Statuses with which a party refuses for good. Any other may be a proxy's, or may pass.
_REFUSALS = (400, 403, 409, 413)


def pinned_to(party: Party) -> ssl.SSLContext:
    """TLS settings that accept this party's certificate at any address, and no other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.load_verify_locations(cadata=party.keys.certificate_der)
    return context


class HttpsConnection:
    """Sends to one party, through HTTPS_PROXY if that is set. Reads at most `limit` bytes."""

    def __init__(self, party: Party, limit: int) -> None:
        self._httpx = require("httpx", "service")
        from quietarm.service.guards import is_loopback

        self._address, self._limit = str(party.address), limit
        self._url = self._httpx.URL(f"https://{party.address}{PATH}")
        self._client = self._httpx.Client(
            verify=pinned_to(party),
            timeout=_TIMEOUT,
            trust_env=not is_loopback(host_and_port(self._address)[0]),
            headers={"content-type": _TYPE, "accept-encoding": "identity"},
        )

    def __call__(self, raw: bytes) -> bytes:
        reply, give_up = bytearray(), time.monotonic() + _LONGEST_REPLY_SECONDS
        try:
            with self._client.stream("POST", self._url, content=raw) as response:
                for chunk in response.iter_raw():
                    reply += chunk
                    if len(reply) > self._limit or time.monotonic() > give_up:
                        raise Unreachable(f"the reply from {self._address} is too large or slow")
        except self._httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Unreachable(f"{self._address} lacks the manifest's certificate") from None
            raise Unreachable(f"{self._address} cannot be reached ({error})") from None
        if response.status_code == 200:
            return bytes(reply)
        reason = repr(reply[:300].decode(errors="replace"))
        if response.status_code in _REFUSALS:
            raise Refused(response.status_code, f"it says {reason}")
        raise Unreachable(f"{self._address} answers with status {response.status_code}, {reason}")

    def close(self) -> None:
        """Hang up."""
        self._client.close()


def listener(codec: Codec, handle: Callable[[bytes], bytes], listen: str | None = None) -> Any:
    """A `Server` for the codec's party, bound to `listen` or else to its address."""
    require("uvicorn", "service")
    from quietarm.service.server import Server

    host, port = host_and_port(listen or str(codec.me.address))
    limit = max(codec.size(Kind.SHARE), codec.size(Kind.REQUEST))
    path = codec.keys.path
    return Server(_app(handle, limit), host=host, port=port, certfile=path, keyfile=path)


def _app(handle: Callable[[bytes], bytes], limit: int) -> Any:
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import PlainTextResponse, Response
    from starlette.routing import Route

    from quietarm.service.guards import BodyLimit

    async def answer(request: Request) -> Response:
        try:
            # Messages take turns at the store anyway, so a thread for each would gain nothing.
            return Response(handle(await request.body()), media_type=_TYPE)
        except Refused as refusal:
            log_refusal(_caller(request.scope), refusal)
            return PlainTextResponse(str(refusal), refusal.status)
        except QuietarmError as error:
            log.error("A message could not be handled. %s", error)
            return PlainTextResponse("the store is not available", 503)

    guarded = BodyLimit(Starlette(routes=[Route(PATH, answer, methods=["POST"])]), limit=limit)

    async def app(scope: Any, receive: Any, send: Any) -> None:
        async def logged(event: Any) -> None:
            if event.get("status") == 413:
                log_refusal(_caller(scope), f"it is over the manifest's limit of {limit:,} bytes")
            await send(event)

        await guarded(scope, receive, logged)

    return app


def _caller(scope: Any) -> str:
    return scope["client"][0] if scope.get("client") else "an unknown address"
