"""Who may call what: anyone, callers, or the operator."""

import base64
import hashlib
import re
from collections.abc import Iterable
from ipaddress import ip_address

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from quietarm.errors import InvalidInput
from quietarm.service.guards import is_loopback, refusal

ANYONE, CALLER, OPERATOR = range(3)
OPEN_PATHS = ("/health", "/openapi.json")
STATUS_PATHS = ("/", "/status", "/metrics")

Secrets = str | Iterable[str] | None


class Tokens:
    """Each role may have several tokens, so that one can be replaced without a gap."""

    def __init__(self, caller: Secrets, operator: Secrets, *, public_status: bool) -> None:
        callers, operators = _digests(caller, "caller"), _digests(operator, "operator")
        if callers & operators:
            raise InvalidInput("The callers and the operator share a token. Give each their own.")
        self.has_caller, self.has_operator = bool(callers), bool(operators)
        self._roles = dict.fromkeys(callers, CALLER) | dict.fromkeys(operators, OPERATOR)
        self._open = OPEN_PATHS + STATUS_PATHS * public_status

    def needed(self, path: str) -> int:
        """The least role that may ask for a path."""
        if path.startswith("/operator"):
            return OPERATOR
        return CALLER if self.has_caller and path not in self._open else ANYONE

    def role(self, authorization: bytes) -> int:
        """The role of a bearer token, or of one that a browser sends as a password."""
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() == b"basic":
            try:
                token = base64.b64decode(token).partition(b":")[2]
            except ValueError:
                return ANYONE
        elif scheme.lower() != b"bearer":
            return ANYONE
        # Digests are compared, so the time taken says nothing about a token.
        return self._roles.get(hashlib.sha256(token.strip()).digest(), ANYONE)


class Gate:
    """Middleware that turns a request away before its body is read."""

    def __init__(self, app: ASGIApp, *, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(scope) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        tokens, headers = self._tokens, dict(scope["headers"])
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if origin is not None and origin.partition(b"://")[2] != host:
            return _denied(403, "Pages of other sites may not call this service. Use a server.")
        if not tokens.has_caller and not _is_local(scope, host.decode("latin-1")):
            return _denied(403, "Without a caller token, only localhost is served. Set one.")
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        needed = tokens.needed(path)
        if needed == OPERATOR and not tokens.has_operator:
            return _denied(403, "The operator's routes are off. Start with an operator token.")
        role = tokens.role(headers.get(b"authorization", b"")) if needed else ANYONE
        if role >= needed:
            return None
        if role == CALLER:
            return _denied(403, "This is for the operator. Use the operator's token.")
        scheme = "Basic" if scope["method"] == "GET" else "Bearer"
        text = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
        return refusal(
            401, "AccessDenied", text, {"WWW-Authenticate": f'{scheme} realm="quietarm"'}
        )


def _denied(status: int, message: str) -> Response:
    return refusal(status, "AccessDenied", message)


def _is_local(scope: Scope, host: str) -> bool:
    """The name is checked too, since a web page can point a name of its own at 127.0.0.1."""
    try:
        address = ip_address((scope.get("server") or [""])[0])
    except ValueError:
        return True  # a Unix socket, or a client in this process
    return address.is_loopback and is_loopback(re.sub(r":\d+$", "", host))


def _digests(given: Secrets, role: str) -> set[bytes]:
    tokens = [given] if isinstance(given, str) else list(given or ())
    if not all(isinstance(token, str) and re.fullmatch(r"[!-~]{16,}", token) for token in tokens):
        raise InvalidInput(
            f"The {role} token must be 16 or more ASCII characters, with no spaces. "
            "Make one with: openssl rand -hex 24"
        )
    return {hashlib.sha256(token.encode()).digest() for token in tokens}
