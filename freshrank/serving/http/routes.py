"""What each route does. Decoding and the service's work run in a lane's threads, off the event loop."""

from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

from msgspec import structs
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response

from freshrank.config import Settings
from freshrank.events import Event, Unavailable, parse_id
from freshrank.serving.answers import Kind, Receipt
from freshrank.serving.http.bodies import (
    MAX_QUERY_BYTES,
    MAX_WRITE_BYTES,
    decode_batch,
    decode_question,
    read_body,
    reply,
)
from freshrank.serving.http.forwarding import Forwarder
from freshrank.serving.http.lanes import Lane
from freshrank.serving.http.metrics import Metrics
from freshrank.serving.http.paths import history_path
from freshrank.serving.service import Service


class Routes:
    def __init__(self, service: Service, settings: Settings, key: str | None, metrics: Metrics) -> None:
        self._service, self._metrics, self._forwarder = service, metrics, Forwarder(key)
        self._queries = Lane("queries", settings.max_queries, threads=4)
        self._writes = Lane("writes", settings.max_writes, threads=8)
        self._reports = Lane("status requests", places=16, threads=1)

    async def write(self, store: Callable[[Iterable[object]], Receipt], request: Request) -> Response:
        with self._writes:
            body = await read_body(request, MAX_WRITE_BYTES)
            return await self._writes.run(lambda: reply(store(decode_batch(body))))

    async def delete_user(self, request: Request) -> Response:
        user = parse_id(request.path_params["user"], "user")
        with self._writes:
            await self._writes.run(lambda: self._service.delete_user(user))
        return reply({"deleted": user})

    async def query(self, kind: Kind, request: Request) -> Response:
        def answer() -> Response | str:
            question = decode_question(kind, body)
            return self._service.owner(question.user) or reply(self._service.answer(question))

        with self._queries:
            body = await read_body(request, MAX_QUERY_BYTES)
            return await self._here_or_at_owner(answer, request, f"/v1/{kind}", body)

    async def history(self, request: Request) -> Response:
        user = parse_id(request.path_params["user"], "user")

        def read() -> Response | str:
            return self._service.owner(user) or reply({"events": [*map(_shown, self._service.history(user))]})

        with self._queries:
            return await self._here_or_at_owner(read, request, history_path(user), b"")

    async def status(self, request: Request) -> Response:
        with self._reports:
            return reply(await self._reports.run(self._service.status))

    async def metrics(self, request: Request) -> Response:
        with self._reports:
            page = await self._reports.run(lambda: self._metrics.page(self._service.status()))
        return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def health(self, request: Request) -> Response:
        return reply({"status": "ok"})

    async def ready(self, request: Request) -> Response:
        if not self._service.ready():
            raise Unavailable("not ready to answer queries")
        return reply({"status": "ready"})

    async def index(self, request: Request) -> Response:
        routes = [f"{min(r.methods)} {r.path_format}" for r in request.app.routes]
        return reply({"name": "freshrank", "version": version("freshrank"), "routes": routes})

    async def close(self) -> None:
        await self._forwarder.close()
        for lane in self._queries, self._writes, self._reports:
            lane.close()

    async def _here_or_at_owner(
        self, work: Callable[[], Response | str], request: Request, path: str, body: bytes
    ) -> Response:
        """`work` gives the reply, or the URL of the worker that can."""
        result = await self._queries.run(work)
        if isinstance(result, Response):
            return result
        return await self._forwarder.forward(request, result, path, body)


def _shown(event: Event) -> dict[str, Any]:
    return {name: value for name, value in structs.asdict(event).items() if value is not None}
