"""Prometheus metrics for a process that serves no API: the learner, or the query agents."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from freshrank.config import Settings
from freshrank.serving.http.access import Audience, api_key
from freshrank.serving.http.bodies import reply
from freshrank.serving.http.guard import guarded
from freshrank.serving.http.metrics import Metrics
from freshrank.serving.http.replies import Condition
from freshrank.serving.http.reports import Reports, Status
from freshrank.serving.http.server import bind, serving_in_thread, url_of

log = logging.getLogger(__name__)


@contextmanager
def exporting(settings: Settings, status: Status) -> Iterator[str | None]:
    """Serves `/metrics` and `/health` on `metrics_port`, if that is set, and yields the base URL.

    The API's rules on addresses and keys apply. `status` is called in another thread.
    """
    if settings.metrics_port is None:
        yield None
        return
    with bind(settings.model_copy(update={"port": settings.metrics_port}), "--metrics-port") as listener:
        metrics, key, url = Metrics(), api_key(settings), url_of(listener)
        reports = Reports(status, metrics)
        routes = [
            Route("/metrics", guarded("metrics", reports.metrics, Audience.CALLERS, key, metrics)),
            Route("/health", guarded("health", _health, Audience.PROBES, key, metrics)),
        ]
        with closing(reports), serving_in_thread(Starlette(routes=routes), listener):
            log.info("Metrics on %s/metrics", url)
            yield url


async def _health(request: Request) -> Response:
    return reply(Condition("ok"))
