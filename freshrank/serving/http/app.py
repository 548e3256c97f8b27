"""The HTTP API as an ASGI application."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus

from fastapi import FastAPI
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.serving.http.access import check_access
from freshrank.serving.http.bodies import reply
from freshrank.serving.http.errors import describe
from freshrank.serving.http.metrics import Metrics
from freshrank.serving.http.routes import Routes
from freshrank.serving.service import Service

log = logging.getLogger(__name__)
Handler = Callable[[Request], Awaitable[Response]]


class _AnyId(PathConvertor):
    regex = "(?s:.+)"  # an id may hold slashes and line breaks


register_url_convertor("any_id", _AnyId())


def create_app(service: Service, settings: Settings, key: str | None) -> FastAPI:
    metrics = Metrics()
    routes = Routes(service, settings, key, metrics)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await routes.close()

    def guarded(name: str, handler: Handler) -> Handler:
        async def endpoint(request: Request) -> Response:
            start = time.perf_counter()
            try:
                check_access(key, request.scope["path"], dict(request.scope["headers"]))
                response = await handler(request)
            except FreshrankError as error:
                response = reply(*describe(error))
            except Exception:
                log.exception("%s failed", name)
                response = reply(*describe(FreshrankError("internal error: see the server's log")))
            metrics.observe(name, response.status_code, time.perf_counter() - start)
            return response

        return endpoint

    table: list[tuple[str, str, str, Handler]] = [
        ("POST", "/v1/recommend", "recommend", partial(routes.query, "recommend")),
        ("POST", "/v1/rank", "rank", partial(routes.query, "rank")),
        ("POST", "/v1/match", "match", partial(routes.query, "match")),
        ("POST", "/v1/events", "events", partial(routes.write, service.ingest)),
        ("POST", "/v1/items", "items", partial(routes.write, service.put_items)),
        ("POST", "/v1/users", "users", partial(routes.write, service.put_users)),
        ("GET", "/v1/users/{user:any_id}/history", "history", routes.history),
        ("DELETE", "/v1/users/{user:any_id}", "delete_user", routes.delete_user),
        ("GET", "/v1/status", "status", routes.status),
        ("GET", "/metrics", "metrics", routes.metrics),
        ("GET", "/health", "health", routes.health),
        ("GET", "/ready", "ready", routes.ready),
        ("GET", "/", "index", routes.index),
    ]
    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    app.exception_handler(HTTPException)(_no_route)
    for method, path, name, handler in table:
        # Plain routes skip FastAPI's dependency and validation layers: the bodies are checked in one place.
        app.add_route(path, guarded(name, handler), [method], name)
    return app


async def _no_route(request: Request, error: HTTPException) -> Response:
    reason = HTTPStatus(error.status_code).phrase.lower()
    body = {"error": f"{reason}: GET / lists the routes", "reason": reason}
    return reply(body, error.status_code, error.headers)
