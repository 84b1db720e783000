"""Refusals that come before a request's body is parsed, for any ASGI app."""

import asyncio
import ipaddress
import json
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def is_loopback(host: str) -> bool:
    """Whether a host is this machine for certain. Names other than localhost are not looked up."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def route_path(scope: Scope) -> str:
    """A request's path within its app."""
    return scope["path"].removeprefix(scope.get("root_path", ""))


def refusal(
    status: int, error: str, message: str, headers: Mapping[str, str] | None = None, **more: Any
) -> Response:
    """The one shape of every error. `error` names a class in `quietarm.errors`."""
    body = json.dumps({"error": error, "message": message, **more})
    return Response(body, status, headers, "application/json")


class BodyLimit:
    """Refuses a body of more than `limit` bytes, or one that takes over `seconds` to arrive."""

    def __init__(self, app: ASGIApp, *, limit: int, seconds: float = 30) -> None:
        self._app, self._limit, self._seconds = app, limit, seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared = dict(scope["headers"]).get(b"content-length", b"")
        too_long = declared.isdigit() and (len(declared) > 18 or int(declared) > self._limit)
        body, more = bytearray(), True
        try:
            async with asyncio.timeout(self._seconds):
                while more and not too_long:
                    message = await receive()
                    if message["type"] != "http.request":
                        return None
                    body += message.get("body", b"")
                    more, too_long = message.get("more_body", False), len(body) > self._limit
        except TimeoutError:
            text = f"The body took more than {self._seconds:g} s to arrive. Send it again."
            closing = {"Connection": "close"}
            return await refusal(408, "LimitReached", text, closing)(scope, receive, send)
        if too_long:
            text = f"The body is past the limit of {self._limit:,} bytes. Send less at a time."
            return await refusal(413, "LimitReached", text)(scope, receive, send)
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)
