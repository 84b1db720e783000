"""The decision service: a FastAPI app around one bandit."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from quietarm import __version__
from quietarm._checks import shown, whole
from quietarm.errors import InvalidInput, LimitReached, StoreError
from quietarm.live.status import Status, status_of
from quietarm.live.tracker import Tracked
from quietarm.service import budgeted, contextual, messages, refusals
from quietarm.service.access import Gate, Secrets, Tokens
from quietarm.service.base import Service
from quietarm.service.guards import BodyLimit, refusal
from quietarm.service.metrics import Metrics
from quietarm.service.worker import Worker
from quietarm.spec.service import MAX_BATCH, MAX_BODY

_ROUTES = {"budgeted": budgeted.add_routes, "contextual": contextual.add_routes}
_PAGE_HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "Refresh": "30"}


def create_app(
    bandit: Tracked,
    *,
    caller_token: Secrets = None,
    operator_token: Secrets = None,
    public_status: bool = True,
    max_body: int = MAX_BODY,
    max_batch: int = MAX_BATCH,
) -> FastAPI:
    """An app for any live bandit, which stays the caller's to close.

    Without a `caller_token` it answers on loopback only, and without an `operator_token` the
    operator's routes are off. `public_status=False` puts status and metrics behind a token too.
    """
    kind = bandit.tracker.kind if isinstance(bandit, Tracked) else None
    if kind not in _ROUTES:
        raise InvalidInput(f"A service needs a live bandit, not {shown(bandit)}.")
    tokens = Tokens(caller_token, operator_token, public_status=public_status)
    service = Service(bandit, Worker(bandit.tracker), Metrics(), whole(max_batch, "max_batch"))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.worker.start()
        yield
        await asyncio.to_thread(service.worker.stop)

    # The interactive pages are off because they would run scripts from another site.
    app = FastAPI(
        title=f"quietarm: a {kind} bandit",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        responses=refusals.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    _ROUTES[kind](app, service)
    _add_shared_routes(app, service)
    _add_operators_routes(app, service)
    refusals.add_handlers(app)
    app.add_middleware(BodyLimit, limit=whole(max_body, "max_body"))
    app.add_middleware(Gate, tokens=tokens)
    _describe_tokens(app, tokens)
    return app


def _add_shared_routes(app: FastAPI, service: Service) -> None:
    bandit = service.bandit
    page = _Page(service, operator=False)

    @app.post("/cancel", status_code=204)
    async def cancel(body: messages.OneDecision) -> Response:
        """Settle a decision that will get no answer to the declared default."""
        return await service.acknowledge(lambda: bandit.cancel(body.id))

    @app.get("/status")
    async def status() -> messages.Status:
        """Progress, released estimates and the guarantee."""
        return messages.Status(**(await service.run(partial(status_of, bandit))).as_dict())

    @app.get("/", response_class=HTMLResponse)
    async def status_page() -> Response:
        """The same as a page."""
        return await page.response()

    @app.get("/health", response_model=messages.Health)
    async def health() -> Any:
        """Whether this replica can take the store's lock."""
        try:
            return await service.run(messages.Health)
        except (StoreError, LimitReached):
            return refusal(503, "StoreError", "The store does not answer. See the service's log.")

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Public counts, for Prometheus."""
        try:
            now = await service.run(partial(status_of, bandit))
        except StoreError:
            now = None
        return Response(service.metrics.text(now), media_type="text/plain; version=0.0.4")


def _add_operators_routes(app: FastAPI, service: Service) -> None:
    bandit, page = service.bandit, _Page(service, operator=True)

    @app.get("/operator/view")
    async def operator_view() -> dict[str, int | float]:
        """The exact books. No guarantee covers them."""
        return asdict(await service.run(bandit.operator_view))

    @app.get("/operator", response_class=HTMLResponse)
    async def operator_page() -> Response:
        """The status page with the exact books."""
        return await page.response()

    @app.post("/operator/pause", status_code=204)
    async def pause(body: messages.OneArm) -> Response:
        """Stop offering an arm."""
        return await service.acknowledge(lambda: bandit.pause(body.arm))

    @app.post("/operator/resume", status_code=204)
    async def resume(body: messages.OneArm) -> Response:
        """Offer a paused arm again."""
        return await service.acknowledge(lambda: bandit.resume(body.arm))


class _Page:
    """A page that is never stale. Drawing it is slow, so each drawing is followed by a rest."""

    def __init__(self, service: Service, *, operator: bool) -> None:
        self._service, self._operator = service, operator
        self._turn = asyncio.Lock()
        self._status: Status | None = None
        self._html = b""
        self._read_at = self._rest_until = 0.0

    async def response(self) -> Response:
        asked_at = time.monotonic()
        async with self._turn:
            if self._read_at <= asked_at:
                await asyncio.sleep(self._rest_until - time.monotonic())
                read_at, service = time.monotonic(), self._service
                now = await service.run(partial(status_of, service.bandit, operator=self._operator))
                if now != self._status:
                    await asyncio.to_thread(self._draw, now)
                self._read_at = read_at
        return HTMLResponse(self._html, headers=_PAGE_HEADERS)

    def _draw(self, status: Status) -> None:
        from quietarm.report.status import status_report

        started = time.thread_time()
        self._html = status_report(status).html().encode(errors="replace")
        self._status = status
        self._rest_until = time.monotonic() + min(9 * (time.thread_time() - started), 2)


def _describe_tokens(app: FastAPI, tokens: Tokens) -> None:
    """Say in the OpenAPI document what the gate enforces."""
    document = app.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if tokens.needed(path):
                operation["security"] = [{"token": []}]
            for status in refusals.RESPONSES:
                schema = {"schema": {"$ref": "#/components/schemas/Refusal"}}
                operation["responses"][str(status)]["content"] = {"application/json": schema}
