"""Using the pages as a person would."""

from contextlib import contextmanager

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import Response

from quietarm.service.server import Server

PHONE = {"width": 360, "height": 740}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def tab_to(page, words):
    focused = (
        "document.activeElement.labels?.[0]?.textContent ?? document.activeElement.textContent"
    )
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate(f"document.activeElement != document.body && ({focused})") in words:
            return
    pytest.fail(f"The keyboard does not reach {words}.")


def enter(page):
    with page.expect_navigation():
        page.keyboard.press("Enter")


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def verdicts(page):
    return page.locator(".answer strong").all_inner_texts()


@contextmanager
def behind_a_proxy(url):
    """The address of a service under /bandits/, set up as the deployment guide says."""

    async def proxy(scope, receive, send):
        if scope["type"] != "http":
            return
        request, path = Request(scope, receive), scope["raw_path"].decode()
        reply = Response(status_code=404)
        if path.startswith("/bandits/"):
            async with httpx.AsyncClient(trust_env=False, timeout=120, verify=False) as http:
                address = f"{url}{path.removeprefix('/bandits')}?{request.url.query}"
                asked = {"headers": scope["headers"], "content": await request.body()}
                got = await http.request(request.method, address, **asked)
            reply = Response(got.content, got.status_code, got.headers)
        await reply(scope, receive, send)

    with Server(proxy, port=0) as server:
        yield f"{server.url}/bandits"
