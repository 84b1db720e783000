import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import sync_playwright

from benchmarks.servers import CALLER, OPERATOR
from quietarm.cli.commands.serve import open_bandit
from quietarm.service import folder
from quietarm.service.client import Client
from quietarm.service.folder_app import folder_app
from quietarm.service.server import Server


@pytest.fixture
def serving_folder(tmp_path, monkeypatch):
    """Write {name: spec} into a folder, and serve it in a thread."""

    def serve(specs=None, **options):
        for name, text in (specs or {}).items():
            (tmp_path / f"{name}.toml").write_text(text, encoding="utf-8")
        options = {"callers": [CALLER], "operators": [OPERATOR]} | options
        campaigns = folder.CampaignFolder(tmp_path, open_bandit, **options)
        stack.callback(campaigns.close)
        campaigns.open()
        server = stack.enter_context(Server(folder_app(campaigns), port=0))
        return SimpleNamespace(
            url=server.url,
            folder=campaigns,
            stop=stack.close,
            caller=stack.enter_context(Client(server.url, token=CALLER, retries=0)),
            operator=stack.enter_context(Client(server.url, token=OPERATOR, retries=0)),
            http=stack.enter_context(
                httpx.Client(base_url=server.url, trust_env=False, timeout=120)
            ),
        )

    monkeypatch.setattr(folder, "SCAN_EVERY", 0.05)
    for module in ("campaign", "app", "folder_app"):  # the machine may be slow
        monkeypatch.setattr(f"quietarm.service.{module}.PROBE_SECONDS", 120)
    with ExitStack() as stack:
        yield serve


@pytest.fixture(scope="module")
def browser(missing):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    path = path or missing("Chromium")
    quiet = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def visit(browser):
    """Open a page. Whatever it loads must come from the service, and nothing may fail."""

    def open_page(url, token=None, **options):
        credentials = token and {"username": "", "password": token}
        contexts.append(browser.new_context(http_credentials=credentials, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: loaded.append(request.url))
        page.on("pageerror", faults.append)
        page.goto(url)
        return page

    contexts, loaded, faults = [], [], []
    yield open_page
    for context in contexts:
        context.close()
    assert not faults and all(url.startswith("http://127.0.0.1:") for url in loaded)
