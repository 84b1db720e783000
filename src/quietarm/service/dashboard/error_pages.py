"""Refusals as pages, for a person at a browser."""

import json

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quietarm.service.dashboard.rendering import page

# Browsers ask for this when they open a page. Some HTTP libraries ask for text/html by default.
_ONLY_BROWSERS = b"application/xhtml+xml"
_HEADINGS = {
    401: "This page needs a token",
    403: "This is not allowed",
    404: "There is no such page",
    503: "The campaign is not available",
}
_KEPT_HEADERS = (b"www-authenticate", b"retry-after", b"allow", b"connection")


def is_browser(scope: Scope) -> bool:
    """Whether the reply will be shown as a page."""
    return any(name == b"accept" and _ONLY_BROWSERS in value for name, value in scope["headers"])


class ErrorPages:
    """Middleware that shows a browser the message of any refusal, with a way back."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not is_browser(scope):
            return await self._app(scope, receive, send)
        refusal: Message = {}

        async def send_as_page(message: Message) -> None:
            if refusal:
                await _error_page(scope, refusal, message["body"])(scope, receive, send)
            elif message.get("status", 0) >= 400 and _is_json(message):
                refusal.update(message)
            else:
                await send(message)

        return await self._app(scope, receive, send_as_page)


def _is_json(start: Message) -> bool:
    return (b"content-type", b"application/json") in start["headers"]


def _error_page(scope: Scope, start: Message, body: bytes) -> ASGIApp:
    reply = page(
        "error.html",
        scope,
        start["status"],
        heading=_HEADINGS.get(start["status"], "That did not work"),
        message=json.loads(body)["message"],
        posted=scope["method"] == "POST",
    )
    reply.raw_headers += [each for each in start["headers"] if each[0] in _KEPT_HEADERS]
    return reply
