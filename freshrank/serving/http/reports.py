"""The routes by which a process tells how it is doing."""

from collections.abc import Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response

from freshrank.serving.http.bodies import reply
from freshrank.serving.http.lanes import Lane
from freshrank.serving.http.metrics import Metrics

Status = Callable[[], dict[str, Any]]


class Reports:
    def __init__(self, status: Status, metrics: Metrics) -> None:
        self._status, self._metrics = status, metrics
        self.lane = Lane("status requests", places=16, threads=1)

    async def status(self, request: Request) -> Response:
        with self.lane:
            return reply(await self.lane.run(self._status))

    async def metrics(self, request: Request) -> Response:
        with self.lane:
            page = await self.lane.run(lambda: self._metrics.page(self._status()))
        return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def health(self, request: Request) -> Response:
        return reply({"status": "ok"})
