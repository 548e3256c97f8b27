import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from freshrank.events import FreshrankError, Unavailable
from freshrank.serving.http import bodies
from freshrank.serving.http.bodies import MAX_BATCH, MAX_NESTING, MAX_QUERY_BYTES, MAX_WRITE_BYTES
from tests.http.servers import PATIENCE, client, in_thread


def nested(levels):
    return "[" * levels + "]" * levels


def status_of_unfinished_post(url, length):
    host, port = url.removeprefix("http://").split(":")
    with socket.create_connection((host, port), PATIENCE) as connection:
        connection.sendall(
            b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n[" % length
        )
        return int(connection.recv(1024).split()[1])


@pytest.mark.parametrize(
    ("path", "body", "status", "reason"),
    [
        ("/v1/events", "", 400, "bad JSON"),
        ("/v1/events", '[{"user": "u"', 400, "bad JSON"),
        ("/v1/events", '{"user": "u", "item": "i"}', 400, "not an array"),
        ("/v1/items", nested(MAX_NESTING + 1), 400, "nested too deeply"),
        ("/v1/rank", nested(200_000), 400, "nested too deeply"),
        ("/v1/users", f"[{'0,' * MAX_BATCH}0]", 413, "too many records"),
        ("/v1/match", "[]", 400, "not an object"),
        ("/v1/match", "{}", 400, "missing user"),
        ("/v1/match", '{"user": "u", "k": 10001}', 400, "bad k"),
        ("/v1/match", '{"user": "u", "k": NaN}', 400, "bad k"),
        ("/v1/match", '{"user": "u", "time": "soon"}', 400, "bad time"),
        ("/v1/match", '{"user": "u", "\\ud800": 1}', 400, "unknown field"),
        ("/v1/recommend", '{"user": "u", "items": ["i1"]}', 400, "unknown field"),
        ("/v1/recommend", f'{{"user": "{"u" * 257}"}}', 400, "user too long"),
        ("/v1/rank", '{"user": "u"}', 400, "bad items"),
        ("/v1/rank", f'{{"user": "u", "items": {list(range(10_001))}}}', 400, "too many items"),
        ("/v1/events", f'[{{"user": "{"u" * 257}", "item": "i"}}, 0]', 400, "user too long"),
        ("/v1/nothing", "{}", 404, "not found"),
        ("/v1/status", "{}", 405, "method not allowed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_a_json_error(http, path, body, status, reason):
    reply = http.post(path, content=body)
    assert (reply.status_code, reply.json()["reason"]) == (status, reason)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/v1/users/u/history?limit=0", "bad limit"),
        ("/v1/users/u/history?limit=" + "9" * 5000, "bad limit"),
        ("/v1/users?partition=-1", "bad partition"),
        ("/v1/users?after=" + "u" * 257, "after too long"),
        ("/v1/timeline?since=nan", "bad since"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_parameter_gets_a_json_error(http, path, reason):
    reply = http.get(path)
    assert (reply.status_code, reply.json()["reason"]) == (400, reason)


def test_a_record_past_a_limit_does_not_stop_its_batch(http):
    reply = http.post("/v1/users", json=[{"user": "u" * 257}, {"user": "short"}])
    assert (reply.status_code, reply.json()["accepted"]) == (200, 1)


def test_an_unknown_field_is_named_beside_the_known_ones(http):
    error = http.post("/v1/recommend", json={"user": "u", "limit": 3}).json()["error"]
    assert error.startswith("unknown field: 'limit'; recommend takes user, ") and " k, " in error


def test_a_body_at_the_limits_is_read(http):
    assert len(http.post("/v1/users", content=f"[{'0,' * (MAX_BATCH - 1)}0]").json()["rejected"]) == MAX_BATCH
    assert len(http.post("/v1/users", content=nested(MAX_NESTING)).json()["rejected"]) == 1
    assert http.post("/v1/match", content='{"user": "u"}'.ljust(MAX_QUERY_BYTES)).status_code == 200


def test_a_large_body_is_refused_before_it_is_sent(server):
    assert status_of_unfinished_post(server.url, MAX_WRITE_BYTES + 1) == 413


def test_a_large_body_of_unstated_length_is_refused(http):
    assert http.post("/v1/match", content=iter([b" " * MAX_QUERY_BYTES, b"{}"])).status_code == 413


def test_a_compressed_body_is_refused(http):
    assert (
        http.post("/v1/events", content=b"\x1f\x8b", headers={"content-encoding": "gzip"}).status_code == 415
    )


def test_a_stalled_body_gives_up_its_place(engine, monkeypatch):
    with in_thread(engine, max_writes=1) as url, client(url) as http:
        with monkeypatch.context() as patch:
            patch.setattr(bodies, "BODY_SECONDS", 0.05)
            assert status_of_unfinished_post(url, 100) == 408
        assert http.post("/v1/events", json=[]).status_code == 200


@pytest.mark.parametrize(
    ("method", "held", "other"),
    [
        ("ingest", ("/v1/events", "[]"), ("/v1/match", '{"user": "u"}')),
        ("answer", ("/v1/match", '{"user": "u"}'), ("/v1/events", "[]")),
    ],
)
def test_a_full_lane_sheds_load_and_blocks_no_other(engine, monkeypatch, method, held, other):
    entered, release, real = threading.Event(), threading.Event(), getattr(engine, method)

    def slow(argument):
        entered.set()
        release.wait(PATIENCE)
        return real(argument)

    def post(path, body):
        return http.post(path, content=body)

    monkeypatch.setattr(engine, method, slow)
    with (
        in_thread(engine, max_writes=1, max_queries=1) as url,
        client(url) as http,
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(post, *held)
        entered.wait(PATIENCE)
        shed, beside, health = post(*held), post(*other), http.get("/health")
        release.set()
        assert (shed.status_code, shed.headers["retry-after"]) == (429, "1")
        assert [r.status_code for r in (beside, health, first.result(), post(*held))] == [200] * 4


def test_with_a_gpu_enough_queries_wait_together_to_make_a_batch(engine, monkeypatch):
    together, real = threading.Barrier(16, timeout=30), engine.answer
    monkeypatch.setattr(engine, "answer", lambda question: (together.wait(), real(question))[1])
    with in_thread(engine, device="auto") as url, client(url) as http, ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda user: http.post("/v1/match", json={"user": user}), range(16))
        assert {reply.status_code for reply in replies} == {200}


@pytest.mark.parametrize(
    ("error", "status", "retry", "text"),
    [
        (Unavailable("no model yet"), 503, "1", "no model yet"),
        (FreshrankError("the disk is full"), 500, None, "the disk is full"),
        (KeyError("private"), 500, None, "internal error: see the server's log"),
    ],
)
def test_a_failure_of_the_service_is_a_json_error(engine, monkeypatch, error, status, retry, text):
    def fail(question):
        raise error

    monkeypatch.setattr(engine, "answer", fail)
    with in_thread(engine) as url, client(url) as http:
        reply = http.post("/v1/match", json={"user": "u"})
    assert (reply.status_code, reply.headers.get("retry-after"), reply.json()["error"]) == (
        status,
        retry,
        text,
    )


def test_a_service_that_cannot_answer_is_healthy_but_not_ready(engine):
    engine.close()
    with in_thread(engine) as url, client(url) as http:
        assert [http.get(path).status_code for path in ("/health", "/ready")] == [200, 503]


def test_a_service_that_cannot_write_is_degraded_and_not_ready(engine, monkeypatch):
    monkeypatch.setattr(engine, "trouble", lambda: "the disk is full")
    with in_thread(engine) as url, client(url) as http:
        health, ready = http.get("/health"), http.get("/ready")
    assert (health.status_code, health.json()) == (200, {"status": "degraded", "trouble": "the disk is full"})
    assert (ready.status_code, ready.json()["error"]) == (503, "the disk is full")
