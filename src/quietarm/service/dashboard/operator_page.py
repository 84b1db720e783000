"""The operator's page, and what its buttons do."""

import re
import secrets
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from quietarm._checks import one_of, shown
from quietarm.errors import InvalidInput, QuietarmError, StoreError
from quietarm.report.campaign import CampaignState, CampaignView
from quietarm.report.status import exact_books
from quietarm.service import refusals
from quietarm.service.campaign import ServedCampaign
from quietarm.service.dashboard.pages import campaign_values
from quietarm.service.dashboard.rendering import page

Form = dict[str, str]

# What the last button did is kept in the store, since another replica may show it.
_NOTICE = "service/notice"
_AMOUNT = re.compile(r"(\d{1,20}|[1-9]\d{0,2}(,\d{3}){1,6})(\.\d{1,12})?", re.ASCII)


async def operator_page(campaign: ServedCampaign, request: Request) -> Response:
    """The dashboard with the exact books and the buttons."""
    done = None
    if name := request.query_params.get("done"):
        done = await campaign.run(request, partial(_take_notice, campaign.bandit.tracker, name))
    return await _page(campaign, request, done=done)


async def operator_form(campaign: ServedCampaign, request: Request) -> Response:
    """Do what a button says, and lead back to the page. A top-up is first shown for confirming."""
    form, name = dict(parse_qsl((await request.body()).decode(errors="replace"))), _new_name()

    def act(action: Callable[[ServedCampaign, Form], str]) -> None:
        notice = f"{name} {action(campaign, form)}"
        campaign.bandit.tracker.put_blob(_NOTICE, notice.encode(errors="replace"))

    try:
        action = _ACTIONS[one_of(form.get("action"), _ACTIONS, "action")]
        if action is _top_up and "confirmed" not in form:
            return page(
                "top_up.html",
                request.scope,
                **await campaign.run(request, partial(_review, campaign, form)),
            )
        await campaign.run(request, partial(act, action))
    except StoreError:
        raise
    except QuietarmError as error:
        typed, code = form.get("amount", ""), refusals.status_code(error)
        return await _page(campaign, request, code, refused=str(error), typed=typed)
    return RedirectResponse(f"operator?done={name}", 303)


async def _page(
    campaign: ServedCampaign, request: Request, status_code: int = 200, **notices: Any
) -> Response:
    bandit, values = campaign.bandit, await campaign_values(campaign)
    books, arms = await campaign.run(request, lambda: (asdict(bandit.operator_view()), bandit.arms))
    listed = {each.arm for each in values["arms"]} | {*map(str, bandit.settings.controls)}
    values |= {
        "books": exact_books(values["view"], books),
        "unlisted": [arm for arm in arms or () if str(arm) not in listed],
    }
    return page("operator.html", request.scope, status_code, **values, **notices)


def _new_name() -> str:
    return secrets.token_hex(16)


def _take_notice(tracker: Any, name: str) -> str | None:
    """A notice is shown once, so that a reload does not seem to repeat what it says."""
    kept, _, notice = (tracker.blob(_NOTICE) or b"").decode().partition(" ")
    if kept != name:
        return None
    tracker.put_blob(_NOTICE, None)
    return notice


def _amount(campaign: ServedCampaign, form: Form) -> float:
    text = form.get("amount", "").strip()
    if not _AMOUNT.fullmatch(text):
        raise InvalidInput(
            f"Nothing was added: {shown(text)} is not an amount. Write it as 1000.50 or 1,000.50, "
            "with a point before any decimals."
        )
    amount, budget = float(text.replace(",", "")), campaign.bandit.tracker.engine.budget
    if budget and not budget.terms.units(amount):
        raise InvalidInput(f"Nothing was added: {text} is too small to count. Give more.")
    return amount


def _review(campaign: ServedCampaign, form: Form) -> dict[str, Any]:
    amount, view = _amount(campaign, form), campaign.view()
    if view.progress["budget"] is None:
        raise InvalidInput("Nothing was added, as this campaign has no budget.")
    return {
        "campaign": campaign,
        "view": view,
        "amount": amount,
        "typed": form["amount"],
        "key": _new_name(),
        "obstacle": _obstacle(campaign.bandit, view, amount),
    }


def _obstacle(bandit: Any, view: CampaignView, amount: float) -> str | None:
    """Why so much more money would not bring more decisions, if it would not."""
    if view.is_over:
        cause = {
            CampaignState.ENDED: "the campaign has ended. Move its end with reschedule()",
            CampaignState.AT_HORIZON: "all the planned ones are made. Add more with reschedule()",
        }.get(view.state, "the campaign is finished")
        return f"A top-up cannot restart decisions, as {cause}."
    if view.state is CampaignState.HALTED:
        return "A top-up cannot restart offers, as a guardrail has halted them. Resume it first."
    if (books := bandit.operator_view()).budget is None:
        return None
    least = books.spent - books.budget  # late costs may have left a debt
    if view.state is CampaignState.STOPPED:
        terms = bandit.tracker.engine.budget.terms
        # After a private stop, what was left over stays unspent.
        least = max(terms.worst_cost, terms.stranded()) + (
            max(least, 0) if terms.exposed else least
        )
    if amount >= least:
        return None
    return f"This cannot restart decisions, which takes about {view.units.cash(least)} or more."


def _top_up(campaign: ServedCampaign, form: Form) -> str:
    bandit, amount, before = campaign.bandit, _amount(campaign, form), campaign.view()
    obstacle, cash = _obstacle(bandit, before, amount), before.units.exact_cash
    if "key" not in form:
        raise InvalidInput("Nothing was added, as the form has no key. Use the page's own form.")
    try:
        campaign.once(form["key"], {"amount": amount}, partial(bandit.top_up, amount))
    except InvalidInput as error:
        raise InvalidInput(f"Nothing was added. {obstacle or error}") from None
    if (budget := bandit.progress().budget) == before.progress["budget"]:
        return f"Nothing more was added: this top-up of {cash(amount)} had already been made."
    return f"Added {cash(amount)}. The budget is now {cash(budget)}. {obstacle or ''}".strip()


def _set_paused(paused: bool, campaign: ServedCampaign, form: Form) -> str:
    # The name is quoted in the page, since a browser rewrites the line breaks in a form.
    bandit, name = campaign.bandit, unquote(form.get("arm", ""))
    arm = {str(arm): arm for arm in bandit.arms or ()}.get(name, name)
    (bandit.pause if paused else bandit.resume)(arm)
    return f"“{name}” is {'paused' if paused else 'no longer paused'}."


def _end_halt(campaign: ServedCampaign, form: Form) -> str:
    if "confirmed" not in form:
        raise InvalidInput(
            "A guardrail halted the campaign. Tick the box to resume it all the same."
        )
    campaign.bandit.resume()
    return "The campaign is resumed. Its guardrails now judge later decisions alone."


def _finish(campaign: ServedCampaign, form: Form) -> str:
    if "confirmed" not in form:
        raise InvalidInput("Finishing cannot be undone. Tick the box to confirm it.")
    campaign.bandit.finish()
    return "The campaign is finished."


_ACTIONS: dict[str, Callable[[ServedCampaign, Form], str]] = {
    "pause": partial(_set_paused, True),
    "resume": partial(_set_paused, False),
    "end_halt": _end_halt,
    "top_up": _top_up,
    "finish": _finish,
}
