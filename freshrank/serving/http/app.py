"""The HTTP API as an ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from freshrank.config import Settings
from freshrank.serving.http.guard import Handler, guarded, no_route
from freshrank.serving.http.metrics import Metrics
from freshrank.serving.http.routes import Routes
from freshrank.serving.service import Service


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

    table: list[tuple[str, str, str, Handler]] = [
        ("POST", "/v1/recommend", "recommend", partial(routes.query, "recommend")),
        ("POST", "/v1/rank", "rank", partial(routes.query, "rank")),
        ("POST", "/v1/match", "match", partial(routes.query, "match")),
        ("POST", "/v1/events", "events", partial(routes.write, service.ingest)),
        ("POST", "/v1/items", "items", partial(routes.write, service.put_items)),
        ("POST", "/v1/users", "users", partial(routes.write, service.put_users)),
        ("GET", "/v1/users/{user:any_id}/history", "history", routes.history),
        ("DELETE", "/v1/users/{user:any_id}", "delete_user", routes.delete_user),
        ("GET", "/v1/status", "status", routes.reports.status),
        ("GET", "/metrics", "metrics", routes.reports.metrics),
        ("GET", "/health", "health", routes.reports.health),
        ("GET", "/ready", "ready", routes.ready),
        ("GET", "/", "index", routes.index),
    ]
    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    app.exception_handler(HTTPException)(no_route)
    for method, path, name, handler in table:
        # Plain routes skip FastAPI's dependency and validation layers: the bodies are checked in one place.
        app.add_route(path, guarded(name, handler, key, metrics), [method], name)
    return app
