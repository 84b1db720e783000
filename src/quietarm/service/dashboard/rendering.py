"""A template as a reply, with the headers that keep a page to itself."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import jinja2
from starlette.responses import HTMLResponse, Response
from starlette.types import Scope

from quietarm import __version__
from quietarm.report import phrases
from quietarm.report.answers import answers
from quietarm.report.formats import percent
from quietarm.report.status import about_categories
from quietarm.service.guards import route_path

MOST_ROWS = 200
# In the scope of a request to a folder's campaign: its name, if no slash followed that, or else "".
BARE_NAME = "quietarm.bare_name"
_SCRIPT = (files("quietarm.service.dashboard") / "refresh.js").read_text("utf-8")
_DIGEST = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    f"script-src 'sha256-{_DIGEST}'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def page(template: str, scope: Scope, status_code: int = 200, **values: Any) -> Response:
    """The page for a request. Its links are relative, so that it works under any prefix."""
    # `base` leads from the request's address to that of its app.
    bare = quote(scope.get(BARE_NAME, ""), safe="")
    base = f"./{bare}/" if bare else "../" * (route_path(scope).count("/") - 1) or "./"
    values |= {"base": base, "in_folder": BARE_NAME in scope}
    return html_reply(_templates().get_template(template).render(values), status_code)


def html_reply(text: str, status_code: int = 200) -> Response:
    """A page that is already written."""
    return HTMLResponse(text.encode(errors="replace"), status_code, _HEADERS)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("quietarm.service.dashboard", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
    )
    environment.globals |= {
        "version": __version__,
        "most_rows": MOST_ROWS,
        "script": _SCRIPT,
        "answers": answers,
        "about_categories": about_categories,
        "plain": phrases.plain,
    }
    environment.filters |= {
        "chance": phrases.chance,
        "percent": percent,
        "count": "{:,.0f}".format,
        "segment": lambda name: quote(str(name), safe=""),
    }
    return environment
