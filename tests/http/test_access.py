import pytest

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.serving.http.access import api_key
from freshrank.serving.http.paths import history_path
from freshrank.serving.http.server import bind
from tests.http.servers import client, in_thread


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://page.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "page.example", "origin": "http://page.example", "sec-fetch-site": "same-origin"},
        {"host": "127.0.0.1.page.example"},
    ],
)
def test_a_web_page_can_neither_post_nor_read(http, headers):
    posted = http.post("/v1/events", json=[{"user": "visitor", "item": "i1"}], headers=headers)
    assert (posted.status_code, http.get(history_path("u1"), headers=headers).status_code) == (403, 403)
    assert http.get(history_path("visitor")).json() == {"events": []}


@pytest.mark.parametrize(
    "headers",
    [
        {"content-type": "application/x-www-form-urlencoded"},  # as curl -d sends
        {"host": "[::1]:8000"},
        {"sec-fetch-site": "none"},
        {"host": "localhost:8000", "origin": "http://localhost:8000", "sec-fetch-site": "same-origin"},
    ],
)
def test_local_programs_and_the_servers_own_pages_get_in(http, headers):
    assert http.post("/v1/recommend", content='{"user": "u1"}', headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {"sec-fetch-dest": "document"}, 200),
        ("/docs", {"sec-fetch-dest": "document"}, 200),
        ("/", {"sec-fetch-dest": "iframe"}, 403),
        ("/", {"sec-fetch-dest": "document", "host": "page.example"}, 403),
        ("/v1/timeline", {"sec-fetch-dest": "document"}, 403),
        ("/static/main.js", {"sec-fetch-dest": "script"}, 403),
    ],
)
def test_another_site_may_link_to_the_pages_and_no_more(http, path, headers, status):
    headers = {"accept": "text/html", "sec-fetch-site": "cross-site"} | headers
    assert http.get(path, headers=headers).status_code == status


@pytest.mark.parametrize("name", ["%2E%2E/files.py", "%2Fetc%2Fhostname", "main.js%00"])
def test_only_the_dashboards_own_files_are_served(http, name):
    assert http.get(f"/static/{name}").status_code == 404


def test_a_key_guards_every_route_that_holds_data(engine):
    with in_thread(engine, key="right") as url, client(url) as http:
        routes = http.get("/", headers={"x-api-key": "right"}).json()["routes"]
        for wrong in (
            {},
            {"authorization": "Bearer righ"},
            {"authorization": "Basic right"},
            {"x-api-key": b"\xe9"},
        ):
            open_routes = [r for r in routes if http.request(*r.split(), headers=wrong).status_code != 401]
            assert open_routes == [
                "GET /health", "GET /ready", "GET /docs", "GET /openapi.json", "GET /static/{file}"
            ]  # fmt: skip
        by_any_name = {"authorization": "bearer right", "host": "worker:8000"}
        assert http.get("/v1/status", headers=by_any_name).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", ""])
@pytest.mark.parametrize("key", [None, "", " "])
def test_listening_beyond_loopback_needs_a_key(host, key):
    with pytest.raises(FreshrankError, match="needs an API key"):
        bind(Settings(host=host, port=0, api_key=key))


def test_a_key_allows_any_address():
    with bind(Settings(host="0.0.0.0", port=0, api_key="k")) as not_yet_listening:
        assert not_yet_listening.getsockname()[0] == "0.0.0.0"


def test_a_server_creates_a_private_random_key_once(tmp_path):
    one, other = (Settings(api_key_file=tmp_path / "keys" / name) for name in ("one", "other"))
    with pytest.raises(FreshrankError, match="cannot use the key file"):
        api_key(one)
    key = api_key(one, create=True)
    assert len(key) >= 32 and key == api_key(one, create=True) == api_key(one) != api_key(other, create=True)
    assert one.api_key_file.stat().st_mode & 0o077 == 0
    assert len(list(one.api_key_file.parent.iterdir())) == 2


@pytest.mark.parametrize(("text", "message"), [("\n", "is empty"), ("a\nb", "one line of ASCII")])
def test_an_unusable_key_file_is_an_error(tmp_path, text, message):
    (tmp_path / "key").write_text(text)
    with pytest.raises(FreshrankError, match=message):
        api_key(Settings(api_key_file=tmp_path / "key"), create=True)
