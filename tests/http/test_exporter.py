import httpx
import pytest

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.serving.http.access import key_headers
from freshrank.serving.http.exporter import exporting
from tests.http.servers import client, metrics

ODD = 'a "b"\n\\'
STATUS = {
    "events": 7,
    "auc": None,
    "rejected": {ODD: 2},
    "variants": {
        "a": {"ranker": "eta", "shown": 10, "clicks": 3, "click_rate": 0.3},
        ODD: {"ranker": "sim", "shown": 0, "clicks": 0, "click_rate": None},
    },
}


def test_figures_become_metrics_until_the_block_ends():
    with exporting(Settings(metrics_port=0), STATUS.copy) as url, client(url) as http:
        found = {key: value for key, value in metrics(http).items() if key[0].startswith("freshrank")}
        assert http.get("/metrics", headers={"origin": "https://page.example"}).status_code == 403
    assert found == {
        ("freshrank_events",): 7,
        ("freshrank_rejected_total", ODD): 2,
        ("freshrank_variant_shown_total", "a"): 10,
        ("freshrank_variant_shown_total", ODD): 0,
        ("freshrank_variant_clicks_total", "a"): 3,
        ("freshrank_variant_clicks_total", ODD): 0,
        ("freshrank_variant_click_rate", "a"): 0.3,
    }
    with pytest.raises(httpx.ConnectError), client(url) as http:
        http.get("/health")


def test_without_a_port_nothing_is_served():
    with exporting(Settings(), dict) as url:
        assert url is None


def test_a_key_guards_the_metrics_but_not_health():
    with exporting(Settings(metrics_port=0, api_key="k"), dict) as url, client(url) as http:
        assert [http.get(path).status_code for path in ("/metrics", "/health")] == [401, 200]
        assert http.get("/metrics", headers=key_headers("k")).status_code == 200


def test_listening_beyond_loopback_needs_a_key():
    with pytest.raises(FreshrankError, match="API key"), exporting(Settings(metrics_port=0, host=""), dict):
        pass
