"""The routes by which a process tells how it is doing."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response

from freshrank.serving.http.bodies import reply
from freshrank.serving.http.lanes import Lane
from freshrank.serving.http.metrics import Metrics
from freshrank.serving.http.parameters import number
from freshrank.serving.http.replies import Recent
from freshrank.serving.http.timeline import UNWATCHED_SECONDS, Timeline

log = logging.getLogger(__name__)
Status = Callable[[], dict[str, Any]]


class Reports:
    def __init__(self, status: Status, metrics: Metrics) -> None:
        self._status, self._metrics, self._timeline = status, metrics, Timeline(metrics.latencies)
        self._lane = Lane("status requests", places=16, threads=1)

    async def status(self, request: Request) -> Response:
        with self._lane:
            return reply(await self._lane.run(self._status))

    async def timeline(self, request: Request) -> Response:
        since = number(request, "since", float, least=0) or 0

        def read() -> Response:
            self._sample()
            return reply(Recent(self._timeline.after(since), self._timeline.status))

        with self._lane:
            return await self._lane.run(read)

    async def metrics(self, request: Request) -> Response:
        with self._lane:
            page = await self._lane.run(lambda: self._metrics.page(self._status()))
        return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def keep_sampling(self) -> None:
        while True:
            try:
                await self._lane.run(self._sample)
            except Exception:
                log.exception("Cannot sample the status")
            await asyncio.sleep(UNWATCHED_SECONDS)

    def close(self) -> None:
        self._lane.close()

    def _sample(self) -> None:
        if self._timeline.due:
            self._timeline.add(self._status())
