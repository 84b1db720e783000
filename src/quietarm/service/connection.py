"""Requests to a service, tried again when that is safe, with its refusals raised as errors."""

import os
import ssl
import time
from contextlib import suppress
from typing import Any

from quietarm import errors
from quietarm._checks import positive, shown, whole
from quietarm._extras import require
from quietarm.errors import InvalidInput, ServiceError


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
                timeout=positive(timeout, "timeout"),
                trust_env=not is_loopback(address.host),  # a proxy cannot reach this machine's
            )
        except (httpx.InvalidURL, TypeError):
            raise InvalidInput(f"url cannot be {shown(url)}. Write http://HOST:PORT.") from None
        except OSError as error:
            raise InvalidInput(
                f"cafile {cafile} is no PEM certificate: {error.strerror}."
            ) from None
        self._place = f"{address.scheme}://{address.netloc.decode()}"

    def request(self, verb: str, path: str, content: bytes | None = None) -> bytes:
        """The body of the reply."""
        headers = {"Content-Type": "application/json"}
        for attempt in range(self._retries + 1):
            time.sleep(min(0.1 * 3**attempt, 5) if attempt else 0)
            try:
                response = self._http.request(verb, path, content=content, headers=headers)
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
