"""The decision service for one campaign: its bandit's calls, its pages and its metrics."""

from collections.abc import Mapping
from functools import partial

from fastapi import FastAPI, Request, Response

from quietarm._checks import positive, shown, whole
from quietarm._values import mapping
from quietarm.errors import InvalidInput, StoreError
from quietarm.live.bandit import Bandit
from quietarm.live.status import callers_settings
from quietarm.service import messages, metrics
from quietarm.service.access import Secrets, Tokens
from quietarm.service.call_routes import call_routes
from quietarm.service.campaign import PROBE_SECONDS, STORE_DOWN, ServedCampaign
from quietarm.service.dashboard.operator_page import operator_form, operator_page
from quietarm.service.dashboard.pages import readout_page, status_page
from quietarm.service.history import Snapshot
from quietarm.service.replies import encoded
from quietarm.service.routing import Route, build_app, json_reply
from quietarm.spec.load import validated
from quietarm.spec.service import MAX_BATCH, MAX_BODY, MAX_LIST, MAX_UPLOAD, TIMEOUT, ServiceSection
from quietarm.spec.units import UnitsSection

_LIMITS = {"max_body", "max_batch", "max_upload", "max_list"}


def create_app(
    bandit: Bandit,
    *,
    caller_token: Secrets = None,
    operator_token: Secrets = None,
    public_status: bool = True,
    max_body: int = MAX_BODY,
    max_batch: int = MAX_BATCH,
    max_upload: int = MAX_UPLOAD,
    max_list: int = MAX_LIST,
    timeout: float = TIMEOUT,
    title: str | None = None,
    units: Mapping[str, str] | None = None,
) -> FastAPI:
    """An app for any live bandit.

    Args:
        bandit: The bandit, which stays the caller's to close.
        caller_token: One or more tokens for callers. With none, only loopback is served.
        operator_token: One or more tokens for the operator. With none, those routes are off.
        public_status: False puts the dashboard, the status and the metrics behind a token too.
        max_body: The most bytes in a request.
        max_batch: The most items in a batch.
        max_upload: The most bytes in a batch that comes in parts.
        max_list: The most items in such a batch.
        timeout: The seconds that a call waits for the store before it gets a 503.
        title: The dashboard's heading.
        units: Its words, as in a spec: {"reward": "sales", "people": "customers", "money": "€"}.
    """
    if not isinstance(bandit, Bandit):
        raise InvalidInput(f"A service needs a live bandit, not {shown(bandit)}.")
    tokens = Tokens(caller_token, operator_token, public_status=public_status)
    limits = ServiceSection(
        max_body=whole(max_body, "max_body"),
        max_batch=whole(max_batch, "max_batch"),
        max_upload=whole(max_upload, "max_upload"),
        max_list=whole(max_list, "max_list"),
        timeout=positive(timeout, "timeout"),
    )
    words = validated(mapping(units or {}, "units", '{"money": "€"}'), UnitsSection, source="units")
    return campaign_app(ServedCampaign(bandit, tokens, limits, title=title, units=words))


def campaign_app(campaign: ServedCampaign) -> FastAPI:
    """The app of one campaign, whose worker runs while the app does."""
    own = [
        ("GET", "/", "The dashboard", status_page, "text/html"),
        ("GET", "/report", "The readout as a page", readout_page, "text/html"),
        ("GET", "/status", "Progress, estimates and the guarantee", status, messages.StatusReply),
        ("GET", "/settings", "What a caller needs to know", settings, messages.SettingsReply),
        ("GET", "/history", "Public figures over time", history, list[Snapshot]),
        ("GET", "/health", "Whether this replica can use the store", health, messages.Health),
        ("GET", "/metrics", "Public figures, for Prometheus", metrics_text, "text/plain"),
        ("GET", "/operator", "The dashboard with the exact books", operator_page, "text/html"),
        ("POST", "/operator", None, operator_form, "text/html"),
    ]
    routes = call_routes(campaign) + [
        Route(method, path, handler.__name__, summary, partial(handler, campaign), reply)
        for method, path, summary, handler, reply in own
    ]
    return build_app(
        f"quietarm: a {campaign.bandit.tracker.kind} bandit",
        routes,
        campaign.tokens,
        max_body=campaign.limits.max_body,
        start=campaign.worker.start,
        stop=campaign.worker.stop,
    )


async def status(campaign: ServedCampaign, request: Request) -> Response:
    now = await campaign.run(request, campaign.status)
    return json_reply(encoded(now.as_dict()))


async def settings(campaign: ServedCampaign, request: Request) -> Response:
    limits = campaign.limits.model_dump(include=_LIMITS)
    found = await campaign.run(request, partial(callers_settings, campaign.bandit))
    return json_reply(encoded(messages.SettingsReply(**found, limits=limits)))


async def history(campaign: ServedCampaign, request: Request) -> Response:
    return json_reply(encoded((await campaign.current()).history))


async def health(campaign: ServedCampaign, request: Request) -> Response:
    if not await campaign.answers():
        raise StoreError(STORE_DOWN)
    return json_reply(messages.Health().model_dump_json())


async def metrics_text(campaign: ServedCampaign, request: Request) -> Response:
    scrape = metrics.Scrape()
    overview = await campaign.overview(PROBE_SECONDS)
    scrape.add(campaign.name, overview, campaign.request_metrics(request))
    return scrape.response()
