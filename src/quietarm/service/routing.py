"""A list of routes as a FastAPI app, with its guards and its OpenAPI document."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException, Request, Response
from pydantic import BaseModel, ValidationError

from quietarm import __version__
from quietarm.errors import InvalidInput, StoreError
from quietarm.service import refusals
from quietarm.service.access import AccessCheck, Tokens
from quietarm.service.dashboard.error_pages import ErrorPages
from quietarm.service.guards import BodyLimit
from quietarm.store.names import LONGEST_NAME

# Traces and request metrics would record when feedback arrives.
NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
_KeyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=LONGEST_NAME,
        description="The same as `key` in the body, with or without quotes.",
    ),
]


@dataclass(frozen=True)
class Route:
    """`handler` takes the request and then, if the route has one, its parsed `body`.

    `reply` is the type of a JSON reply, the media type of another, or None for an empty one.
    A route with no `summary` is left out of the OpenAPI document. `read` gives the body's JSON,
    and may refuse it before any of it is validated.
    """

    method: str
    path: str
    name: str
    summary: str | None
    handler: Callable[..., Awaitable[Response]]
    reply: Any = None
    body: type[BaseModel] | None = None
    read: Callable[[Request], Awaitable[Any]] | None = None


def build_app(
    title: str,
    routes: Sequence[Route],
    tokens: Tokens,
    *,
    max_body: int,
    start: Callable[[], object] = lambda: None,
    stop: Callable[[], object] = lambda: None,
) -> FastAPI:
    """An app that calls `start` before its first request, and `stop` after its last."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        start()
        yield
        await asyncio.to_thread(stop)

    # The interactive pages are off because they would run scripts from another site.
    app = FastAPI(docs_url=None, redoc_url=None, lifespan=lifespan, telemetry=NO_TELEMETRY)
    # These are plain routes, since FastAPI's own spend longer on a request than a bandit does.
    for route in routes:
        app.add_route(route.path, _endpoint(route), [route.method], route.name)
    app.openapi = cache(lambda: _document(title, routes, tokens))  # type: ignore[method-assign]
    refusals.add_handlers(app)
    app.add_middleware(BodyLimit, limit=max_body)
    app.add_middleware(AccessCheck, tokens=tokens)
    app.add_middleware(ErrorPages)
    return app


def json_reply(content: bytes | str) -> Response:
    """A reply of JSON that is already encoded."""
    return Response(content, media_type="application/json")


def _endpoint(route: Route) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            if route.body is None:
                return await route.handler(request)
            body = _validated(route.body, await (route.read or json_body)(request))
            return await route.handler(request, body)
        except asyncio.CancelledError:  # by the server, whose own reply would be a bare 500
            raise StoreError("The service is stopping. Repeat the call with its key.") from None

    return endpoint


async def json_body(request: Request) -> Any:
    """The JSON that a request holds, or None if it has no body."""
    content = await request.body()
    if content and "json" not in request.headers.get("content-type", "json").lower():
        raise InvalidInput("The body must be JSON. Send the header Content-Type: application/json.")
    return parsed(content)


def parsed(content: bytes) -> Any:
    """The same for a body's bytes."""
    try:
        return json.loads(content or b"null")
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"The body is not JSON: {error.msg}, at character {error.pos}."
        ) from None
    except (ValueError, RecursionError):
        raise HTTPException(400, "There was an error parsing the body") from None


def _validated(model: type[BaseModel], given: Any) -> BaseModel:
    try:
        return model.model_validate({} if given is None else given)
    except ValidationError as error:
        raise InvalidInput(refusals.explained(error)) from None


def _document(title: str, routes: Sequence[Route], tokens: Tokens) -> dict[str, Any]:
    """What FastAPI says of routes with the same bodies and replies, and of who may call them."""
    described = FastAPI(title=title, version=__version__, responses=refusals.RESPONSES)
    for route in (route for route in routes if route.summary):
        as_json = route.reply is not None and not isinstance(route.reply, str)
        other: Any = {200: {"content": {route.reply: {}}}} if isinstance(route.reply, str) else None
        described.add_api_route(
            route.path,
            _signature_only(route.body),
            methods=[route.method],
            operation_id=route.name,
            summary=route.summary,
            status_code=204 if route.reply is None else 200,
            response_model=route.reply if as_json else None,
            responses=other,
            openapi_extra={"security": [{"token": []}]} if tokens.needed(route.path) else None,
            **({} if as_json else {"response_class": Response}),  # type: ignore[arg-type]
        )
    document = described.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document


def _signature_only(body: type[BaseModel] | None) -> Callable[..., None]:
    def endpoint() -> None: ...

    def parameter(name: str, annotation: Any, *, required: bool = False) -> inspect.Parameter:
        default = inspect.Parameter.empty if required else None
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, default=default, annotation=annotation)

    parameters = []
    if body is not None:
        required = any(field.is_required() for field in body.model_fields.values())
        parameters.append(parameter("body", body, required=required))
        parameters += [parameter("header", _KeyHeader)] * ("key" in body.model_fields)
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return endpoint
