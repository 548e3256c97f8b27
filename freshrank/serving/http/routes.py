"""What each route does. Decoding and the service's work run in a lane's threads, off the event loop."""

from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

from msgspec import structs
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
from freshrank.serving.http.reports import Reports
from freshrank.serving.service import Service


class Routes:
    def __init__(self, service: Service, settings: Settings, key: str | None, metrics: Metrics) -> None:
        self._service, self._forwarder = service, Forwarder(key)
        self._queries = Lane("queries", settings.max_queries, threads=4)
        self._writes = Lane("writes", settings.max_writes, threads=8)
        self.reports = Reports(service.status, metrics)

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

    async def ready(self, request: Request) -> Response:
        if not self._service.ready():
            raise Unavailable("not ready to answer queries")
        return reply({"status": "ready"})

    async def index(self, request: Request) -> Response:
        routes = [f"{min(r.methods)} {r.path_format}" for r in request.app.routes]
        return reply({"name": "freshrank", "version": version("freshrank"), "routes": routes})

    async def close(self) -> None:
        await self._forwarder.close()
        for lane in self._queries, self._writes, self.reports.lane:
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
