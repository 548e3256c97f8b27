"""Hands a request about a user to the worker that owns the user."""

import httpx
from starlette.requests import Request
from starlette.responses import Response

from freshrank.events import FreshrankError, Unavailable
from freshrank.serving.http.access import key_headers

FORWARDED = "x-freshrank-forwarded"
_TIMEOUT = httpx.Timeout(10, connect=2)
_KEPT_HEADERS = ("content-type", "retry-after")


class Forwarder:
    def __init__(self, key: str | None) -> None:
        # The key must not go to a proxy that the environment happens to name.
        self._client = httpx.AsyncClient(
            headers={FORWARDED: "1", **key_headers(key)}, timeout=_TIMEOUT, trust_env=False
        )

    async def forward(self, request: Request, owner: str, path: str, body: bytes) -> Response:
        """The owner's reply. A request is forwarded once, so workers that disagree cannot loop."""
        if FORWARDED in request.headers:
            raise Unavailable("this user's history is moving between workers")
        try:
            reply = await self._client.request(request.method, owner.rstrip("/") + path, content=body)
        except httpx.HTTPError as error:
            raise Unavailable(f"cannot reach {owner}, which owns this user: {error!r}") from None
        if reply.status_code in (401, 403):
            raise FreshrankError(f"{owner}, which owns this user, refused: give all workers the same API key")
        headers = {name: reply.headers[name] for name in _KEPT_HEADERS if name in reply.headers}
        return Response(reply.content, reply.status_code, headers)

    async def close(self) -> None:
        await self._client.aclose()
