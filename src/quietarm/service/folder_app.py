"""The decision service for a folder: each campaign under /campaigns/NAME, and views of them all."""

import asyncio
from dataclasses import dataclass
from functools import partial

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from quietarm._checks import shown
from quietarm.errors import StoreError
from quietarm.service import messages
from quietarm.service.access import OPERATOR, Tokens
from quietarm.service.campaign import PROBE_SECONDS, Overview
from quietarm.service.dashboard.error_pages import ErrorPages
from quietarm.service.dashboard.rendering import BARE_NAME, page
from quietarm.service.folder import CampaignFolder, FolderEntry
from quietarm.service.guards import refusal, route_path
from quietarm.service.metrics import Scrape
from quietarm.service.routing import Route, build_app, json_reply
from quietarm.spec.service import MAX_BODY

_PREFIX = "/campaigns/"
_NOT_RUNNING = "It is not running. The operator's page and the service's log say why."


@dataclass(frozen=True)
class Listed:
    """A row of the list of campaigns. One that is not running has a `problem` and no overview."""

    name: str
    title: str
    overview: Overview | None
    problem: str | None


def folder_app(folder: CampaignFolder) -> FastAPI:
    """An app for a folder, which stays the caller's to open and close."""
    tokens = Tokens(folder.callers, folder.operators)
    views = _Views(folder, tokens)
    routes = [
        Route("GET", "/", "list_page", "The list of campaigns", views.page, "text/html"),
        Route("GET", "/campaigns", "campaigns", "The same", views.listing, messages.CampaignList),
        Route("GET", "/health", "health", "How many run", views.health, messages.FolderHealth),
        Route("GET", "/metrics", "metrics", "Every campaign's", views.metrics, "text/plain"),
        Route(
            "GET",
            "/operator",
            "operator_page",
            "The list, with why a campaign does not run",
            partial(views.page, operator=True),
            "text/html",
        ),
        Route(
            "POST",
            "/operator/campaigns",
            "add_campaign",
            "Write a spec into the folder, and start it",
            views.add,
            body=messages.NewCampaign,
        ),
    ]
    app = build_app("quietarm: campaigns", routes, tokens, max_body=MAX_BODY)
    app.add_middleware(_ToCampaign, folder=folder)
    return app


class _ToCampaign:
    """Middleware that hands a request to its campaign's app, which has its own tokens."""

    def __init__(self, app: ASGIApp, *, folder: CampaignFolder) -> None:
        self._app, self._folder = app, folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope) if scope["type"] == "http" else ""
        name, slash, rest = path.removeprefix(_PREFIX).partition("/")
        if not path.startswith(_PREFIX) or not name:
            return await self._app(scope, receive, send)
        app: ASGIApp
        if (entry := self._folder.entries.get(name)) is None:
            text = f"There is no campaign {shown(name)}. /campaigns lists them."
            app = ErrorPages(refusal(404, "InvalidInput", text))
        elif entry.app is None:
            text = f"The campaign {shown(name)} cannot be used. {_NOT_RUNNING}"
            app = ErrorPages(refusal(503, "StoreError", text, {"Retry-After": "15"}))
        else:
            app, root = entry.app, f"{scope.get('root_path', '')}{_PREFIX}{name}"
            scope = {**scope, "root_path": root, "path": f"{root}/{rest}"}
            scope[BARE_NAME] = "" if slash else name
        return await app(scope, receive, send)


class _Views:
    """A request sees the campaigns whose status its token, or lack of one, would open."""

    def __init__(self, folder: CampaignFolder, tokens: Tokens) -> None:
        self._folder, self._tokens = folder, tokens

    async def page(self, request: Request, operator: bool = False) -> Response:
        roles = {"operator": operator, "has_operator": self._tokens.has_operator}
        return page("campaigns.html", request.scope, 200, rows=await self._rows(request), **roles)

    async def listing(self, request: Request) -> Response:
        campaigns = [
            messages.CampaignSummary(
                name=row.name,
                title=row.title,
                kind=row.overview and row.overview.view.status.kind,  # type: ignore[arg-type]
                progress=row.overview.view.progress if row.overview else None,
                problem=row.problem,
            )
            for row in await self._rows(request)
        ]
        return json_reply(messages.CampaignList(campaigns=campaigns).model_dump_json())

    async def health(self, request: Request) -> Response:
        entries = self._folder.entries.values()
        running = sum(await asyncio.gather(*(e.campaign.answers() for e in entries if e.campaign)))
        if entries and not running:
            raise StoreError("No campaign's store answers. See the service's log.")
        health = messages.FolderHealth(running=running, down=len(entries) - running)
        return json_reply(health.model_dump_json())

    async def metrics(self, request: Request) -> Response:
        entries, scrape = self._folder.entries, Scrape()
        for row in await self._rows(request):
            campaign = entries[row.name].campaign
            scrape.add(
                row.name, row.overview, campaign.request_metrics(request) if campaign else ()
            )
        return scrape.response()

    async def add(self, request: Request, body: messages.NewCampaign) -> Response:
        await asyncio.to_thread(self._folder.add, body.name, body.spec)
        return Response(status_code=204)

    async def _rows(self, request: Request) -> list[Listed]:
        token = request.headers.get("authorization", "").encode("latin-1")
        operator = self._tokens.role(token) == OPERATOR

        async def row(name: str, entry: FolderEntry) -> Listed:
            problem = entry.problem if operator else None
            if entry.campaign is None:
                return Listed(name, name, None, problem or _NOT_RUNNING)
            overview = await entry.campaign.overview(PROBE_SECONDS)
            problem = problem if overview else "Its store does not answer."
            return Listed(name, entry.campaign.title, overview, problem)

        def is_shown(entry: FolderEntry) -> bool:
            # A spec that cannot be read may have been meant to be private.
            tokens = entry.campaign.tokens if entry.campaign else entry.tokens
            return tokens.allow("/status", token) if tokens else operator

        entries = self._folder.entries.items()
        return await asyncio.gather(*(row(*each) for each in entries if is_shown(each[1])))
