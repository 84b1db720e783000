"""The decision service for one campaign: its bandit's calls, its pages and its metrics."""

from dataclasses import asdict
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from quietarm._checks import one_of, positive, shown, whole
from quietarm.errors import InvalidInput, QuietarmError, StoreError
from quietarm.live.bandit import Bandit
from quietarm.live.status import callers_settings, status_of
from quietarm.service import messages, metrics, refusals
from quietarm.service.access import Secrets, Tokens
from quietarm.service.call_routes import call_routes
from quietarm.service.campaign import PROBE_SECONDS, ServedCampaign
from quietarm.service.dashboard.pages import campaign_page
from quietarm.service.history import Snapshot
from quietarm.service.replies import encoded
from quietarm.service.routing import Route, build_app, json_reply
from quietarm.spec.service import MAX_BATCH, MAX_BODY, MAX_LIST, MAX_UPLOAD, TIMEOUT, ServiceSection

NO_SLASH = "quietarm.no_slash"  # in a request's scope: it asked for /campaigns/NAME
_LIMITS = {"max_body", "max_batch", "max_upload", "max_list"}
_DOWN = "The store does not answer. See the service's log."
_DONE = {
    "pause": "The arm is paused.",
    "resume": "The arm is offered again.",
    "top_up": "The budget is topped up.",
    "finish": "The campaign is finished.",
}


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
    return campaign_app(ServedCampaign(bandit, tokens, limits, title=title))


def campaign_app(campaign: ServedCampaign) -> FastAPI:
    """The app of one campaign, whose worker runs while the app does."""
    own = [
        ("GET", "/", "The dashboard", status_page, "text/html"),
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
    now = await campaign.run(request, partial(status_of, campaign.bandit))
    return json_reply(encoded(now.as_dict()))


async def settings(campaign: ServedCampaign, request: Request) -> Response:
    limits = campaign.limits.model_dump(include=_LIMITS)
    found = await campaign.run(request, partial(callers_settings, campaign.bandit))
    return json_reply(encoded(messages.SettingsReply(**found, limits=limits)))


async def history(campaign: ServedCampaign, request: Request) -> Response:
    if (overview := await campaign.overview(campaign.limits.timeout)) is None:
        raise StoreError(_DOWN)
    return json_reply(encoded(overview.history))


async def health(campaign: ServedCampaign, request: Request) -> Response:
    if not await campaign.answers():
        raise StoreError(_DOWN)
    return json_reply(messages.Health().model_dump_json())


async def metrics_text(campaign: ServedCampaign, request: Request) -> Response:
    scrape = metrics.Scrape()
    overview = await campaign.overview(PROBE_SECONDS)
    scrape.add(campaign.name, overview, campaign.request_metrics(request))
    return scrape.response()


async def status_page(campaign: ServedCampaign, request: Request) -> Response:
    base = f"./{quote(campaign.name, safe='')}/" if request.scope.get(NO_SLASH) else "./"
    return campaign_page(campaign, await campaign.overview(campaign.limits.timeout), base=base)


async def operator_page(campaign: ServedCampaign, request: Request, **notice: Any) -> Response:
    books = asdict(await campaign.run(request, campaign.bandit.operator_view))
    overview = await campaign.overview(campaign.limits.timeout)
    notice = notice or {"done": _DONE.get(request.query_params.get("done", ""))}
    return campaign_page(campaign, overview, books=books, **notice)


async def operator_form(campaign: ServedCampaign, request: Request) -> Response:
    """Do what a button of the operator's page says, and lead back to that page."""
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    try:
        action = one_of(form.get("action"), _DONE, "action")
        await campaign.run(request, partial(_act, campaign, action, form))
    except StoreError:
        raise
    except QuietarmError as error:
        code = refusals.status_code(error)
        return await operator_page(campaign, request, refused=str(error), status_code=code)
    return RedirectResponse(f"operator?done={action}", 303)


def _act(campaign: ServedCampaign, action: str, form: dict[str, str]) -> None:
    bandit = campaign.bandit
    if action == "finish":
        if "confirmed" not in form:
            raise InvalidInput("Finishing cannot be undone. Tick the box to confirm it.")
        bandit.finish()
    elif action == "top_up":
        try:
            key, amount = form["key"], float(form["amount"])
        except (KeyError, ValueError):
            raise InvalidInput("The amount is not a number. Write one such as 2500.") from None
        campaign.once(key, {"amount": amount}, partial(bandit.top_up, amount))
    else:
        # The name is quoted in the page, since a browser rewrites the line breaks in a form.
        name = unquote(form.get("arm", ""))
        getattr(bandit, action)({str(arm): arm for arm in bandit.arms or ()}.get(name, name))
