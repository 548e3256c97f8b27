"""Asks a running server. Importing this loads no model."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

import httpx
import msgspec

from freshrank.events import FreshrankError, Unavailable
from freshrank.serving.answers import Answer, Question
from freshrank.serving.http.access import is_loopback, key_headers
from freshrank.serving.http.paths import query_body

Reply = TypeVar("Reply")
_TIMEOUT = httpx.Timeout(30, connect=5)


class _Failure(msgspec.Struct):
    error: str


class _Users(msgspec.Struct):
    users: list[str]
    partitions: int


def patiently(call: Callable[[], Reply], seconds: float) -> Reply:
    """Tries again for this long while the call raises `Unavailable`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(Unavailable):
            return call()
        time.sleep(0.1)
    return call()


class Client:
    """Keeps its connections open between calls. Safe to share between threads."""

    def __init__(self, url: str, key: str | None = None, direct: bool = False) -> None:
        """With `direct`, the environment's proxy is not used."""
        self._url = url
        self.patience = 0.0  # seconds for which a call is tried again while the server is unavailable
        try:
            base = httpx.URL(url)
            base.host.encode("idna")
        except (httpx.InvalidURL, UnicodeError):
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise FreshrankError(f"bad URL {url}: expected one like http://localhost:8000")
        direct = direct or is_loopback(base.host)  # a proxy's loopback is not this machine's
        self._http = httpx.Client(
            base_url=base, headers=key_headers(key), timeout=_TIMEOUT, trust_env=not direct
        )

    def answer(self, question: Question) -> Answer:
        return self._call("POST", f"/v1/{question.kind}", Answer, query_body(question))

    def users(self, partition: int, after: str) -> tuple[list[str], int]:
        page = self._call("GET", f"/v1/users?{urlencode({'partition': partition, 'after': after})}", _Users)
        return page.users, page.partitions

    def status(self) -> dict[str, Any]:
        return self._call("GET", "/v1/status", dict[str, Any])

    def close(self) -> None:
        self._http.close()

    def _call(self, method: str, path: str, kind: type[Reply], body: object = None) -> Reply:
        return patiently(lambda: self._call_once(method, path, kind, body), self.patience)

    def _call_once(self, method: str, path: str, kind: type[Reply], body: object) -> Reply:
        try:
            reply = self._http.request(method, path, json=body)
        except httpx.HTTPError as error:
            raise Unavailable(f"cannot reach {self._url}: {error}") from None
        if reply.status_code == 401:
            raise FreshrankError(f"{self._url} needs its API key: set FRESHRANK_API_KEY or --api-key-file")
        try:
            if reply.is_success:
                return msgspec.json.decode(reply.content, type=kind)
            cause = msgspec.json.decode(reply.content, type=_Failure).error
        except msgspec.DecodeError:
            cause = "it does not look like a freshrank server"
        failure = Unavailable if reply.status_code in (429, 503) else FreshrankError
        raise failure(f"{self._url} answered {reply.status_code}: {cause}")
