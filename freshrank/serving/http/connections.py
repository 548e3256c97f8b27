"""Limits on connections, which uvicorn lacks: their number, their waiting, and what they may buffer."""

import asyncio
import os
from http import HTTPStatus
from typing import cast

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from freshrank.serving.http.errors import Refusal, describe

# The stores need descriptors too, and fail for good without them.
MAX_CONNECTIONS = min(4096, os.sysconf("SC_OPEN_MAX") // 2)
MAX_HEAD_BYTES = 64 * 2**10
MAX_PIPELINED = 64
# Longer than clients keep an idle connection, so that none is closed just as it is reused.
IDLE_SECONDS = 75
# A younger connection is not closed to make room: its request is probably on the way.
GRACE_SECONDS = 1.0


class Connection(HttpToolsProtocol):
    """It is idle whenever the server waits for the client: for a request's head, or to take a reply."""

    _unparsed = 0  # bytes received since a head ended or a part of a body came
    _refusal: Refusal | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._since = self.loop.time()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)
        if len(self.connections) > MAX_CONNECTIONS:
            oldest = max(cast(set[Connection], self.connections), key=Connection._idle_seconds)
            if oldest._idle_seconds() > GRACE_SECONDS:
                oldest._abort()
            else:
                self._refuse(Refusal(503, "overloaded", f"the limit is {MAX_CONNECTIONS} connections"))

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEAD_BYTES:
            self._refuse(_head_too_large())

    def on_headers_complete(self) -> None:
        # Raising is the one way to stop the parser. uvicorn then calls `send_400_response`.
        if len(self.pipeline) >= MAX_PIPELINED:
            raise ConnectionAbortedError
        if self._unparsed > MAX_HEAD_BYTES and self._head_bytes() > MAX_HEAD_BYTES:
            self._refusal = _head_too_large()
            raise self._refusal
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._since = self.loop.time()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(self._refusal or Refusal(400, "bad HTTP"))

    def _head_bytes(self) -> int:
        return len(self.url) + sum(len(name) + len(value) for name, value in self.headers)

    def _idle_seconds(self) -> float:
        working = self.cycle and not self.cycle.response_complete and not self.flow.write_paused
        return 0 if working else self.loop.time() - self._since

    def _close_if_idle(self) -> None:
        if (left := IDLE_SECONDS - self._idle_seconds()) > 0:
            self._timer = self.loop.call_later(left, self._close_if_idle)
        else:
            self._abort()

    def _abort(self) -> None:
        """`close` would wait for a client that does not read."""
        self.connections.discard(self)
        self.transport.abort()

    def _refuse(self, refusal: Refusal) -> None:
        if self.pipeline:  # a reply now would be taken for an earlier request's
            self._abort()
        elif not self.transport.is_closing():
            error, status, headers = describe(refusal)
            body = msgspec.json.encode(error)
            fields = {"content-type": "application/json", "content-length": len(body), "connection": "close"}
            head = "".join(f"{name}: {value}\r\n" for name, value in {**fields, **(headers or {})}.items())
            self.transport.write(
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{head}\r\n".encode() + body
            )
            self.transport.close()


def _head_too_large() -> Refusal:
    return Refusal(431, "head too large", f"the limit is {MAX_HEAD_BYTES // 2**10} KiB of URL and headers")
