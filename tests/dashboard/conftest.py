import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.http.servers import PATIENCE


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the dashboard's tests need chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()


@pytest.fixture
def visiting(page):
    """Opens a page of a server, and yields its requests. None may go elsewhere, and no script may fail."""

    @contextmanager
    def visit(url, path="/"):
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Failed to load resource" in line.text or problems.append(line.text))
        page.goto(url + path)
        yield requests
        assert [request.url for request in requests if not request.url.startswith(url + "/")] == []
        assert problems == []

    return visit
