"""The dashboard in a real browser, against real engines. One file, so that one browser serves all."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from freshrank import Engine
from freshrank.cli.demo_engine import DemoEngine, learn
from freshrank.cli.demo_shop import shopping
from freshrank.compare.shop import Shop, simulate
from freshrank.events import Rejection
from freshrank.serving.http.endpoints import ENDPOINTS
from tests.http.servers import in_thread

MARKUP = "\"'><img src=x id=injected>"
USER = f"a/b?#%{MARKUP}"
ITEMS = ["__proto__", *(f"{n}{MARKUP}{'w' * 200}" for n in range(11))]
NUMBER = re.compile(r"^\d")


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Not a demo, and every text that it holds is markup."""
    with Engine(tmp_path_factory.mktemp("real")) as engine, in_thread(engine) as url:
        engine.put_items({"item": i, "title": f"title{MARKUP}", "category": f"kind{MARKUP}"} for i in ITEMS)
        engine.ingest({"user": "other", "item": item} for item in ITEMS)
        engine.ingest({"user": USER, "item": item, "action": MARKUP} for item in ITEMS[:3])
        # No parser gives such a reason, but a message in Kafka could hold one.
        engine._embedded.append([], [Rejection(0, f"reason{MARKUP}", "")])
        engine.flush()
        yield SimpleNamespace(engine=engine, url=url)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_users_text_stays_text_and_browsing_writes_nothing(real, page, visiting):
    page.set_viewport_size({"width": 360, "height": 700})
    with visiting(real.url) as requests:
        expect(page.locator("#rejected")).to_contain_text(f"reason{MARKUP}")
        assert fits_the_screen(page) and page.locator("#simulated").is_hidden()
        page.get_by_role("link", name="Users").click()
        page.get_by_role("link", name=USER).click()
        expect(page.locator("#who")).to_have_text(USER)
        for panel, texts in {
            "#history": [f"title{MARKUP}", MARKUP.lower()],
            "#interests": [f"Interest 1: kind{MARKUP}", f"From title{MARKUP}"],
            "#recommendations": [f"kind{MARKUP}", f"Attended to title{MARKUP}"],
        }.items():
            assert all(text in page.text_content(panel) for text in texts), panel
        assert page.locator("#history li").count() == 3 and page.locator("#recommendations li").count() == 9
        assert page.locator("#injected").count() == 0 and fits_the_screen(page)
        page.locator("#recommendations li").first.click()
        page.get_by_label("User id").fill("..")
        page.keyboard.press("Enter")
        expect(page.locator("#about")).to_contain_text("Nothing is known of this user")
    assert {r.url for r in requests if r.method != "GET"} == {f"{real.url}/v1/recommend"}


def test_a_key_is_asked_for_and_an_outage_is_shown_until_it_ends(tmp_path, page, visiting):
    with Engine(tmp_path) as engine:
        with in_thread(engine, key="s3cret") as url, visiting(url) as requests:
            for key, result in ("wrong", "#wrong-key"), ("s3cret", "#no-events"):
                page.get_by_label("API key").fill(key)
                page.keyboard.press("Enter")
                expect(page.locator(result)).to_be_visible()
            page.reload()
            expect(page.locator("#connection")).to_have_text("Live")
            assert not any("s3cret" in r.url for r in requests) and page.evaluate("localStorage.length") == 0
        expect(page.locator("#trouble")).to_contain_text("does not answer")
        with in_thread(engine, key="s3cret", port=httpx.URL(url).port):
            expect(page.locator("#trouble")).to_be_hidden()


def test_the_demos_charts_live_and_a_click_changes_the_lists(tmp_path, page, visiting):
    records = chain.from_iterable(simulate(Shop(users=10, items=80, events=20_000)))
    with DemoEngine(tmp_path, batch_size=8, variants={"b": {"ranker": "din", "share": 0.5}}) as engine:
        learn(engine, records, 100)
        with in_thread(engine) as url, shopping(records, url, None), visiting(url):
            expect(page.locator("#simulated")).to_be_visible()
            for figure in page.locator("[data-figure] strong").all():
                expect(figure).to_have_text(NUMBER)
            assert page.locator(".plot:has(.series)").count() == 6
            expect(page.locator("#variants tbody tr")).to_contain_text(["control", "din · 50% of users"])
            expect(page.locator("#variants")).to_contain_text(re.compile(r"% to [\d.]+%"))
            page.locator(".plot").first.press("ArrowLeft")
            assert page.locator(".cursor").count() == 1

            page.get_by_role("link", name="Users").click()
            page.get_by_role("button", name="New visitor").click()
            first = page.locator("#recommendations li").first
            item = first.get_attribute("data-item")
            first.get_by_role("button").press("Enter")
            expect(page.locator("#history li")).to_have_attribute("data-item", item)
            assert [event.item for event in engine.history(page.text_content("#who"))] == [item]
            assert item not in page.text_content("#history"), "it has a title"
            assert page.locator(f"#recommendations [data-item={item}]").count() == 0
            assert page.locator("#interests li").count() > 0
            expect(first.get_by_role("button")).to_be_focused()


def test_the_docs_show_every_route(real, page, visiting):
    page.set_viewport_size({"width": 360, "height": 700})
    with visiting(real.url, "/docs"):
        expect(page.locator("#events")).to_contain_text(f"curl '{real.url}/v1/events'")
        for endpoint in ENDPOINTS:
            assert endpoint.path in page.text_content(f"#{endpoint.name}")
        assert "up to 10,000 · default 10" in page.text_content("#recommend") and fits_the_screen(page)


@pytest.fixture
def other_site(real, tmp_path):
    (tmp_path / "index.html").write_text(
        f"""<a href="{real.url}/">dashboard</a> <iframe src="{real.url}/"></iframe>
        <iframe name="out"></iframe>
        <form method="post" enctype="text/plain" target="out" action="{real.url}/v1/events">
        <input name='[{{"user": "planted", "item": "' value='"}}]'></form>"""
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{site.server_port}/"
        site.shutdown()


def test_another_site_can_link_to_the_dashboard_but_neither_post_nor_frame(real, other_site, page):
    def refused(route):
        page_of_metrics = httpx.get(f"{real.url}/metrics", trust_env=False).text
        return float(re.search(rf'route="{route}",status="403"}} (\S+)', page_of_metrics)[1])

    page.goto(other_site)
    page.evaluate(
        """async (url) => {
            const body = '[{"user": "planted", "item": "i"}]';
            await fetch(url, {method: "POST", mode: "no-cors", body}).catch(() => {});
            await new Promise((done) => {
                document.querySelector("[name=out]").onload = done;
                document.forms[0].submit();
            });
        }""",
        f"{real.url}/v1/events",
    )
    assert (refused("events"), refused("dashboard"), real.engine.history("planted")) == (2, 1, [])
    page.get_by_role("link").click()
    expect(page.locator("#connection")).to_have_text("Live")
