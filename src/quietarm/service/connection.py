"""Requests to a service, tried again when that is safe, with its refusals raised as errors."""

import base64
import copy
import json
import os
import secrets
import ssl
import sys
import time
from contextlib import suppress
from typing import Any, Self

from pydantic_core import PydanticSerializationError, to_json

from quietarm import errors
from quietarm._checks import positive, shown, whole
from quietarm._extras import require
from quietarm._values import by_action, check_rows
from quietarm.errors import InvalidInput, LimitReached, ServiceError
from quietarm.service.arguments import plain
from quietarm.service.calls import CALLS, UPLOAD_HEADER, batch_size, patience

_AROUND_A_PART = 100  # bytes of JSON


class Connection:
    """`Client` describes the arguments."""

    def __init__(
        self,
        url: str,
        token: str | None,
        cafile: str | os.PathLike[str] | None,
        timeout: float,
        retries: int,
    ) -> None:
        self._httpx = httpx = require("httpx", "service")
        from quietarm.service.guards import is_loopback

        self._retries = whole(retries, "retries", least=0)
        self._timeout = positive(timeout, "timeout")
        if token is not None and not (token.isascii() and token.isprintable() and token.strip()):
            raise InvalidInput("token must be ASCII text. Copy it from the service's settings.")
        try:
            address = httpx.URL(url)
            if address.scheme not in ("http", "https") or not address.host:
                raise httpx.InvalidURL(url)
            self._http = httpx.Client(
                base_url=address,
                headers={"Authorization": f"Bearer {token.strip()}"} if token else None,
                verify=ssl.create_default_context(cafile=cafile) if cafile else True,
                trust_env=not is_loopback(address.host),  # a proxy cannot reach this machine's
            )
        except (httpx.InvalidURL, TypeError):
            raise InvalidInput(f"url cannot be {shown(url)}. Write http://HOST:PORT.") from None
        except OSError as error:
            raise InvalidInput(
                f"cafile {cafile} is no PEM certificate: {error.strerror}."
            ) from None
        self._place = f"{address.scheme}://{address.netloc.decode()}"
        self._prefix = ""
        self._settings: dict[str, Any] | None = None

    def under(self, prefix: str) -> Self:
        """The same connections, for the routes that start with `prefix`."""
        other = copy.copy(self)
        other._prefix, other._settings = prefix, None
        return other

    def call(self, name: str, /, **arguments: Any) -> Any:
        """The result of one of `CALLS`."""
        call, body = CALLS[name], self.sendable(name, arguments)
        if call.decides or call.once:
            body.setdefault("key", secrets.token_hex(16))
        if call.batch:
            content = self.send_batch(call.path, body)
        else:
            content = self.send(call.verb, call.path, body if call.verb == "POST" else None)
        return call.reply.read(content) if call.reply else None

    def sendable(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a call that are not None, as plain values."""
        known = CALLS[name].arguments
        if name in ("decide_many", "probabilities", "feedback_many", "warm_start"):
            check_rows(**arguments)
        elif name == "decide" and arguments.get("actions") is not None:
            given = map(arguments.get, ("actions", "predicted", "allowed"))
            arguments = arguments | {"allowed": by_action(*given)}
        return {
            key: (known[key].send if key in known else plain)(value, self.settings)
            for key, value in arguments.items()
            if value is not None
        }

    def settings(self) -> dict[str, Any]:
        """The campaign's /settings, which are fetched once."""
        self._settings = self._settings or self.get("/settings")
        return self._settings

    def forget_settings(self) -> None:
        """Have them fetched again."""
        self._settings = None

    def get(self, path: str) -> Any:
        """The JSON at a path."""
        return json.loads(self.send("GET", path, None))

    def limit(self, name: str) -> int:
        """One of the service's limits. One that is too old to say refuses what it cannot take."""
        return self.settings().get("limits", {}).get(name, sys.maxsize)

    def send(self, verb: str, path: str, body: Any) -> bytes:
        """The content of the reply to a request."""
        return self._request(verb, path, None if body is None else _encoded(body))

    def send_batch(self, path: str, body: dict[str, Any], not_finite: Any = "constants") -> bytes:
        """The same for a batch of any size, which reaches the bandit as one call."""
        content, rows = _encoded(body, not_finite), batch_size(body)
        limits = self.settings().get("limits")
        try:
            return self._whole_or_in_parts(path, content, rows)
        except LimitReached:  # the spec may have been edited since
            self.forget_settings()
            if self.settings().get("limits") == limits:
                raise
        return self._whole_or_in_parts(path, content, rows)

    def _whole_or_in_parts(self, path: str, content: bytes, rows: int) -> bytes:
        if len(content) <= self.limit("max_body") and rows <= self.limit("max_batch"):
            return self._request("POST", path, content)
        for size, unit, name in (
            (rows, "items", "max_list"),
            (len(content), "bytes", "max_upload"),
        ):
            if size > self.limit(name):
                raise LimitReached(
                    f"The batch has {size:,} {unit}, past the service's {name} of "
                    f"{self.limit(name):,}. Send fewer, or raise it under [service]."
                )
        token, step = (
            secrets.token_hex(16),
            max(self.limit("max_body") - _AROUND_A_PART, 4) // 4 * 3,
        )
        starts = range(0, len(content), step)
        try:
            for number, start in enumerate(starts):
                data = base64.b64encode(content[start : start + step]).decode()
                self.send("POST", "/parts", {"upload": token, "number": number, "data": data})
            upload = {UPLOAD_HEADER: f"{token}/{len(starts)}"}
            return self._request("POST", path, None, upload, patience(rows, len(content)))
        finally:
            with suppress(errors.QuietarmError):  # they expire anyway
                self.send("POST", "/parts/drop", {"upload": token})

    def _request(
        self,
        verb: str,
        path: str,
        content: bytes | None,
        headers: dict[str, str] | None = None,
        timeouts: float = 1,
    ) -> bytes:
        headers = {"Content-Type": "application/json"} | (headers or {})
        given = {"content": content, "headers": headers, "timeout": self._timeout * timeouts}
        for attempt in range(self._retries + 1):
            time.sleep(min(0.1 * 3**attempt, 5) if attempt else 0)
            try:
                response = self._http.request(verb, self._prefix + path, **given)
            except self._httpx.RequestError as error:
                if attempt < self._retries:
                    continue
                raise ServiceError(
                    f"The service at {self._place} did not answer: {error}. The call may have "
                    "taken effect, so repeat it with the same key."
                ) from error
            if response.status_code not in (502, 503, 504):
                break
        # Another site's page, such as a proxy's, can come with status 200.
        is_ours = response.headers.get("content-type", "").startswith("application/")
        if response.status_code == 204 or (response.is_success and is_ours):
            return response.content
        raise self._error(response)

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def _error(self, response: Any) -> errors.QuietarmError:
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            body = response.json()
            if issubclass(kind := getattr(errors, body["error"]), errors.QuietarmError):
                error = kind(body["message"])
                if refused := body.get("refused"):
                    error.refused = {int(id): reason for id, reason in refused.items()}
                return error
        return ServiceError(
            f"{self._place} gave status {response.status_code}, and no reply of quietarm's. "
            "Check the address, and the service's log."
        )


def _encoded(body: Any, not_finite: Any = "constants") -> bytes:
    try:
        return to_json(body, inf_nan_mode=not_finite)
    except PydanticSerializationError as error:
        raise InvalidInput(f"An argument cannot be sent as JSON: {error}.") from None
