"""Asks a running server. Importing this loads no model."""

from typing import Any, TypeVar

import httpx
import msgspec

from freshrank.events import FreshrankError, Unavailable
from freshrank.serving.answers import Answer, Question
from freshrank.serving.http.access import is_loopback, key_headers
from freshrank.serving.http.paths import QUERY_FIELDS

Reply = TypeVar("Reply")
_TIMEOUT = httpx.Timeout(30, connect=5)


class _Failure(msgspec.Struct):
    error: str


class Client:
    def __init__(self, url: str, key: str | None = None) -> None:
        self._url, self._key = url.rstrip("/"), key

    def answer(self, question: Question) -> Answer:
        fields = {name: getattr(question, name) for name in QUERY_FIELDS[question.kind]}
        return self._call("POST", f"/v1/{question.kind}", Answer, fields)

    def status(self) -> dict[str, Any]:
        return self._call("GET", "/v1/status", dict[str, Any])

    def _call(self, method: str, path: str, kind: type[Reply], body: object = None) -> Reply:
        try:
            url = httpx.URL(self._url + path)
            reply = httpx.request(
                method,
                url,
                json=body,
                headers=key_headers(self._key),
                timeout=_TIMEOUT,
                trust_env=not is_loopback(url.host),  # a proxy's loopback is not this machine's
            )
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
            raise FreshrankError(f"bad URL {self._url}: expected one like http://localhost:8000") from None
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
