import time

import pytest

from freshrank.serving.http.paths import history_path
from tests.http.servers import PATIENCE, metrics


def items_of(reply):
    assert reply.status_code == 200, reply.text
    return [scored["item"] for scored in reply.json()["items"]]


def history(http, user):
    return http.get(history_path(user)).json()["events"]


def test_warming_up_leaves_a_new_server_empty(server):
    assert any(line.startswith("Warming up") for line in server.said)
    assert server.first_status["events"] == 0
    assert server.first_answer["items"] == []


def test_health_readiness_and_index(http):
    assert http.get("/health").json() == {"status": "ok"}
    assert http.get("/ready").json() == {"status": "ready"}
    assert "POST /v1/recommend" in http.get("/").json()["routes"]


@pytest.mark.parametrize("kind", ["match", "recommend"])
def test_an_answer_has_k_items_best_first(http, kind):
    answer = http.post(f"/v1/{kind}", json={"user": "u1", "k": 4, "context": {"surface": "home"}}).json()
    scores = [scored["score"] for scored in answer["items"]]
    assert len(scores) == 4 and scores == sorted(scores, reverse=True)
    assert answer["model_version"] > 0 and answer["request_id"] and answer["fallback"] is None


def test_rank_returns_every_item_known_or_not(http):
    reply = http.post("/v1/rank", json={"user": "u1", "items": ["i1", "unheard of", 7], "time": "2030-01-01"})
    assert sorted(items_of(reply)) == ["7", "i1", "unheard of"]


def test_a_click_changes_the_next_answer(http):
    before = http.post("/v1/recommend", json={"user": "fresh"})
    clicked = items_of(before)[0]
    http.post("/v1/events", json=[{"user": "fresh", "item": clicked}])
    after = http.post("/v1/recommend", json={"user": "fresh", "k": 50})
    assert (before.json()["fallback"], after.json()["fallback"]) == ("trending", None)
    assert clicked not in items_of(after)
    assert clicked in items_of(http.post("/v1/match", json={"user": "fresh", "exclude_seen": False}))


def test_a_profile_makes_a_user_known(http):
    assert http.post("/v1/users", json=[{"user": "profiled", "age": 30}]).json()["accepted"] == 1
    assert http.post("/v1/recommend", json={"user": "profiled"}).json()["fallback"] is None


def test_a_hidden_item_is_no_longer_offered(http):
    for hidden in False, True:
        http.post("/v1/items", json=[{"item": "seasonal", "category": "c1", "hidden": hidden}])
        assert ("seasonal" in items_of(http.post("/v1/match", json={"user": "u1"}))) is not hidden


def test_a_deleted_item_is_no_longer_offered(http):
    http.post("/v1/items", json=[{"item": "a/b", "category": "c1"}])
    assert "a/b" in items_of(http.post("/v1/match", json={"user": "u1"}))
    assert http.delete("/v1/items/a%2Fb").json() == {"deleted": "a/b"}
    assert "a/b" not in items_of(http.post("/v1/match", json={"user": "u1"}))


def test_a_bad_record_is_named_and_its_batch_goes_on(http):
    body = rb"""[{"user": "mixed", "item": "i1", "id": "e"}, {"item": "i1"}, 5,
        {"user": "mixed", "item": "i1", "id": "e"}, {"user": "mixed", "item": "i2", "time": NaN},
        {"user": "mixed", "item": 1e999}, {"user": "\ud800", "item": "i1"}, {"user": "BYTE", "item": "i1"},
        {"user": "mixed", "item": "i3"}]""".replace(b"BYTE", b"\xff")
    receipt = http.post("/v1/events", content=body).json()
    assert (receipt["accepted"], receipt["repeated"]) == (2, 1)
    assert {r["index"]: r["reason"] for r in receipt["rejected"]} == {
        1: "missing user", 2: "not an object", 4: "bad time", 5: "bad item", 6: "bad user", 7: "bad user"
    }  # fmt: skip
    assert [event["item"] for event in history(http, "mixed")] == ["i1", "i3"]


def test_history_is_whole_events_oldest_first(http):
    newer = {"user": "timed", "item": "i1", "action": "cart", "time": 200, "id": "n", "context": {"a": 1}}
    older = {"user": "timed", "item": "i2", "action": "click", "time": 100}
    http.post("/v1/events", json=[newer, older])
    assert history(http, "timed") == [older, newer]
    assert http.get(history_path("timed"), params={"limit": 1}).json() == {"events": [newer]}


@pytest.mark.parametrize("user", ["a/b", "/", "x/history", "..", "50% ?#+&", "%2F", "line\n", "日本 語"])
def test_any_id_works_in_a_path(http, user):
    http.post("/v1/events", json=[{"user": user, "item": "i1"}])
    assert [event["user"] for event in history(http, user)] == [user]
    assert http.delete(history_path(user).removesuffix("/history")).json() == {"deleted": user}
    assert history(http, user) == []


def test_the_timer_trains_on_less_than_a_batch(http):
    before = http.get("/v1/status").json()
    http.post("/v1/events", json=[{"user": "alone", "item": "i1"}])
    deadline = time.monotonic() + PATIENCE
    while (status := http.get("/v1/status").json())["waiting"] and time.monotonic() < deadline:
        time.sleep(0.02)
    assert status["events"] == before["events"] + before["waiting"] + 1
    assert status["model_version"] > before["model_version"]


def test_metrics_count_requests_rejections_and_events(http):
    before = metrics(http)
    http.post("/v1/rank", json={})
    http.post("/v1/items", json=[{"item": "i1", "hidden": "perhaps"}])
    after = metrics(http)
    for key in (
        ("freshrank_http_requests_total", "400", "rank"),
        ("freshrank_http_request_seconds_count", "items"),
        ("freshrank_rejected_total", "bad hidden"),
    ):
        assert after[key] == before.get(key, 0) + 1
    assert after["freshrank_events",] >= 50
