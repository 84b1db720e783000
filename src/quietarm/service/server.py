"""Serving an ASGI app, in the foreground until a signal or in a thread until told to stop."""

import os
import signal
import socket
import ssl
import threading
from collections.abc import Callable
from typing import Any, Self

from quietarm._extras import require
from quietarm.errors import InvalidInput, QuietarmError

GRACE = 10  # seconds that requests in flight get at shutdown

File = str | os.PathLike[str]


class Server:
    """Binds at once, so that `url` is known even with port 0. It writes no access log, since the
    time of a request can be a secret.

    >>> from fastapi import FastAPI
    >>> with Server(FastAPI(), port=0) as server:
    ...     server.url.startswith("http://127.0.0.1:")
    True
    """

    def __init__(
        self,
        app: Any,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        certfile: File | None = None,
        keyfile: File | None = None,
    ) -> None:
        uvicorn = require("uvicorn", "service")
        check_certificate(certfile, keyfile)
        self._socket = _listen(host, port)
        self.port: int = self._socket.getsockname()[1]
        scheme, address = "https" if certfile else "http", f"[{host}]" if ":" in host else host
        self.url = f"{scheme}://{address}:{self.port}"
        config = uvicorn.Config(
            app,
            ssl_certfile=certfile,
            ssl_keyfile=keyfile and os.fspath(keyfile),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=_quick_to_hang_up() if certfile else "auto",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._serve, name="quietarm-http", daemon=True)

    def run(self, ready: Callable[[], object] = lambda: None) -> None:
        """Call `ready`, serve until SIGINT or SIGTERM, and finish the requests in flight."""
        # uvicorn raises the signal again when it is done, which must not cut the caller short.
        signals = (signal.SIGINT, signal.SIGTERM)
        before = [signal.signal(each, self._server.handle_exit) for each in signals]
        try:
            ready()
            self._serve()
        finally:
            for each, handler in zip(signals, before, strict=True):
                signal.signal(each, handler)

    def start(self) -> Self:
        """Serve in a background thread. It returns when requests are being answered."""
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.005)
            if not self._thread.is_alive():
                raise QuietarmError(f"The server at {self.url} failed to start. See its log.")
        return self

    def stop(self) -> None:
        """Finish the requests in flight, and free the port."""
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join()
        self._socket.close()

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _serve(self) -> None:
        with self._socket:
            self._server.run([self._socket])


def check_certificate(certfile: File | None, keyfile: File | None) -> None:
    """Refuse files that TLS could not start with."""
    if certfile is None:
        if keyfile is not None:
            raise InvalidInput("TLS has a key but no certificate. Give both.")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certfile, keyfile, password="")
    except OSError as error:
        raise InvalidInput(
            f"The certificate {certfile} and its key cannot be used: {error.strerror}. "
            "Give PEM files that belong together, with no password on the key."
        ) from None


def _quick_to_hang_up() -> Any:
    """A protocol that does not wait at shutdown for an idle TLS client to say goodbye."""
    from uvicorn.protocols.http.h11_impl import H11Protocol

    class Protocol(H11Protocol):
        def shutdown(self) -> None:
            super().shutdown()
            if self.transport.is_closing():
                self.loop.call_later(0.5, self._hang_up)  # time for a last reply to leave

        def _hang_up(self) -> None:
            if self in self.connections:
                self.transport.abort()

    return Protocol


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InvalidInput(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another address or port."
        ) from None
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
