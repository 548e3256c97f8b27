"""What every request passes through: the check of its caller, the count, and errors as JSON."""

import logging
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from freshrank.events import FreshrankError
from freshrank.serving.http.access import Audience, check_access
from freshrank.serving.http.bodies import reply
from freshrank.serving.http.errors import describe
from freshrank.serving.http.metrics import Metrics

log = logging.getLogger(__name__)
Handler = Callable[[Request], Awaitable[Response]]


def guarded(name: str, handler: Handler, audience: Audience, key: str | None, metrics: Metrics) -> Handler:
    async def endpoint(request: Request) -> Response:
        start = time.perf_counter()
        try:
            check_access(key, audience, dict(request.scope["headers"]))
            response = await handler(request)
        except FreshrankError as error:
            response = reply(*describe(error))
        except Exception:
            log.exception("%s failed", name)
            response = reply(*describe(FreshrankError("internal error: see the server's log")))
        metrics.observe(name, response.status_code, time.perf_counter() - start)
        return response

    return endpoint


async def no_route(request: Request, error: HTTPException) -> Response:
    reason = HTTPStatus(error.status_code).phrase.lower()
    body = {"error": f"{reason}: GET / lists the routes", "reason": reason}
    return reply(body, error.status_code, error.headers)
