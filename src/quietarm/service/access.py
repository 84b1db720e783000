"""Who may call what: anyone, callers, or the operator."""

import base64
import hashlib
import os
import re
import secrets
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from quietarm.errors import InvalidInput
from quietarm.service.dashboard.error_pages import is_browser
from quietarm.service.guards import is_loopback, refusal, route_path
from quietarm.spec.service import ServiceSection

ANYONE, CALLER, OPERATOR = range(3)
OPEN_PATHS = ("/health", "/openapi.json")
STATUS_PATHS = ("/", "/status", "/metrics", "/history", "/readout", "/report", "/campaigns")
_LONGEST_FILE = 2**16

Secrets = str | Iterable[str] | None


class Tokens:
    """Each role may have several tokens, so that one can be replaced without a gap."""

    def __init__(
        self, caller: Secrets, operator: Secrets, *, public_status: bool = True, realm: str = ""
    ) -> None:
        callers, operators = _digests(caller, "caller"), _digests(operator, "operator")
        if callers & operators:
            raise InvalidInput("The callers and the operator share a token. Give each their own.")
        self.has_caller, self.has_operator = bool(callers), bool(operators)
        self._roles = dict.fromkeys(callers, CALLER) | dict.fromkeys(operators, OPERATOR)
        self._open = OPEN_PATHS + STATUS_PATHS * public_status
        self.realm = f"quietarm {quote(realm)}".strip()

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

    def has_callers(self, tokens: list[str]) -> bool:
        """Whether these are the callers' tokens, and no others."""
        own = {digest for digest, role in self._roles.items() if role == CALLER}
        return own == _digests(tokens, "caller")

    def allow(self, path: str, authorization: bytes) -> bool:
        """Whether a request with this Authorization header may ask for a path."""
        return self.role(authorization) >= self.needed(path)


def campaign_tokens(
    section: ServiceSection, callers: list[str], operators: list[str], realm: str = ""
) -> Tokens:
    """A spec's own callers' tokens replace the service's. Its operators' are added to those."""
    return Tokens(
        _own_tokens(section, "caller") or callers,
        _own_tokens(section, "operator") + operators,
        public_status=section.public_status,
        realm=realm,
    )


def readable_tokens(
    section: ServiceSection, callers: list[str], operators: list[str], realm: str
) -> Tokens:
    """The same for a running campaign, where own tokens that cannot be read admit no one."""

    def own(role: str) -> list[str]:
        try:
            _digests(tokens := _own_tokens(section, role), role)
        except (InvalidInput, OSError):
            return unknown_token()
        return tokens

    public = section.public_status
    try:
        roles = own("caller") or callers, own("operator") + operators
        return Tokens(*roles, public_status=public, realm=realm)
    except InvalidInput:  # one token has both roles
        return Tokens(unknown_token(), operators, public_status=public, realm=realm)


def unknown_token() -> list[str]:
    """A token that nobody has. With none at all, anyone on this machine would be served."""
    return [secrets.token_hex(24)]


def _own_tokens(section: ServiceSection, role: str) -> list[str]:
    variable, file = (getattr(section, f"{role}_token_{place}") for place in ("env", "file"))
    texts = {}
    if variable is not None:
        texts[f"The environment variable {variable}"] = os.environ.get(variable, "")
    if file is not None:
        if not file.is_file() or file.stat().st_size > _LONGEST_FILE:
            raise InvalidInput(f"{role}_token_file {file} is not a file of tokens. Check its path.")
        texts[f"The file {file}"] = file.read_text("utf-8-sig", errors="replace")
    for place, text in texts.items():
        if not text.strip(", \t\r\n"):
            raise InvalidInput(f"{place} should hold the {role} token, but is empty. Put one in.")
    return ",".join(texts.values()).replace(",", " ").split()


class AccessCheck:
    """Middleware that turns a request away before its body is read."""

    def __init__(self, app: ASGIApp, *, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(scope) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        tokens, headers = self._tokens, dict(scope["headers"])
        host = headers.get(b"host", b"")
        if _from_another_site(scope["method"], headers):
            text = "Use a server. A proxy in front of it must pass on the Host header."
            return _denied(403, f"Pages of other sites may not call this service. {text}")
        if not tokens.has_caller and not _is_local(scope, host.decode("latin-1")):
            return _denied(403, "Without a caller token, only localhost is served. Set one.")
        needed = tokens.needed(route_path(scope))
        if needed == OPERATOR and not tokens.has_operator:
            return _denied(403, "The operator's routes are off. Start with an operator token.")
        given = headers.get(b"authorization", b"")
        role = tokens.role(given) if needed else ANYONE
        if role >= needed:
            return None
        # A browser keeps a password until it is asked for another, so it gets no 403.
        if role == CALLER and not given.lower().startswith(b"basic"):
            return _denied(403, "This is for the operator. Use the operator's token.")
        prompts = scope["method"] == "GET" or b"origin" in headers
        challenge = f'{"Basic" if prompts else "Bearer"} realm="{tokens.realm}"'
        text = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
        if is_browser(scope):
            whose = "the operator's" if needed == OPERATOR else "the campaign's"
            text = f"Try again, and give {whose} token as the password, with any user name."
        return refusal(401, "AccessDenied", text, {"WWW-Authenticate": challenge})


def _denied(status: int, message: str) -> Response:
    return refusal(status, "AccessDenied", message)


def _from_another_site(method: str, headers: dict[bytes, bytes]) -> bool:
    """Browsers set both headers themselves. A link from another site may still open a page."""
    origin = headers.get(b"origin")
    if origin is not None and origin.partition(b"://")[2] != headers.get(b"host"):
        return True
    foreign = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    return foreign and method not in ("GET", "HEAD")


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
