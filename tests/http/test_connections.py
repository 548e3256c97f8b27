import socket
import threading
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

from freshrank.config import Settings
from freshrank.serving.http import connections
from freshrank.serving.http.connections import MAX_HEAD_BYTES, MAX_PIPELINED
from freshrank.serving.http.exporter import exporting
from tests.http.servers import PATIENCE, client

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"


def serving(status=dict):
    return exporting(Settings(metrics_port=0), status)


def connect(url):
    return socket.create_connection(("127.0.0.1", httpx.URL(url).port), PATIENCE)


def all_of(connection):
    """What arrives until the server closes it."""
    received = b""
    with suppress(ConnectionResetError):
        while part := connection.recv(65536):
            received += part
    return received


def test_a_silent_connection_and_a_trickled_head_are_closed(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.2)
    with serving() as url, connect(url) as silent, connect(url) as slow:
        slow.sendall(HEALTH + b"X: ")
        with pytest.raises(ConnectionError):
            for _ in range(PATIENCE * 50):
                slow.sendall(b"x")
                time.sleep(0.02)
        assert all_of(silent) == b""


def test_a_client_that_takes_no_reply_is_dropped(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.5)
    size = 16 * 2**20
    with serving(lambda: {"rejected": {"x" * size: 1}}) as url, connect(url) as deaf:
        deaf.sendall(HEALTH.replace(b"health", b"metrics") + b"Connection: close\r\n\r\n")
        assert b" 200 " in deaf.recv(100)
        with connect(url) as later:
            all_of(later)
        assert len(all_of(deaf)) < size


def test_a_request_that_is_being_worked_on_is_not_idle(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 1)
    with serving(lambda: time.sleep(1.5) or {}) as url, client(url) as http:
        assert http.get("/metrics").status_code == 200


@pytest.mark.parametrize("end", [b"", b"\r\n\r\n"])
def test_a_large_head_is_refused(end):
    with serving() as url, connect(url) as connection, client(url) as http:
        connection.sendall(HEALTH + b"X: " + b"x" * MAX_HEAD_BYTES + end)
        assert b" 431 " in all_of(connection)
        assert http.get("/health", headers={"x": "x" * (MAX_HEAD_BYTES - 1000)}).status_code == 200


def test_what_is_not_http_gets_a_json_error():
    with serving() as url, connect(url) as connection:
        connection.sendall(b"hello\r\n\r\n")
        assert all_of(connection).endswith(b'"reason":"bad HTTP"}')


@pytest.mark.parametrize(("sent", "answered"), [(MAX_PIPELINED, MAX_PIPELINED + 1), (2 * MAX_PIPELINED, 0)])
def test_pipelined_requests_do_not_queue_without_end(sent, answered):
    with serving() as url, connect(url) as connection:
        connection.sendall((HEALTH + b"\r\n") * sent + HEALTH + b"Connection: close\r\n\r\n")
        assert all_of(connection).count(b" 200 ") == answered


def test_at_the_cap_an_idle_connection_makes_room_and_a_busy_one_does_not(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 1)
    monkeypatch.setattr(connections, "GRACE_SECONDS", 0)
    entered, release = threading.Event(), threading.Event()

    def held():
        entered.set()
        release.wait(PATIENCE)
        return {}

    with serving(held) as url, connect(url) as idle, connect(url) as busy, ExitStack() as stack:
        stack.callback(release.set)
        assert all_of(idle) == b""
        busy.sendall(HEALTH.replace(b"health", b"metrics") + b"\r\n")
        entered.wait(PATIENCE)
        monkeypatch.setattr(connections, "GRACE_SECONDS", 1)
        refusal = all_of(stack.enter_context(connect(url)))
        assert b" 503 " in refusal and b"retry-after: 1" in refusal
        release.set()
        assert b" 200 " in busy.recv(100)
