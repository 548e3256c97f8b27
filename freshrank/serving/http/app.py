"""The HTTP API as an ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from freshrank.config import Settings
from freshrank.serving.http.access import Audience
from freshrank.serving.http.endpoints import ENDPOINTS
from freshrank.serving.http.guard import Handler, guarded, no_route
from freshrank.serving.http.metrics import Metrics
from freshrank.serving.http.pages import Pages, by_accept
from freshrank.serving.http.paths import QUERY_FIELDS
from freshrank.serving.http.reports import Reports
from freshrank.serving.http.routes import Routes
from freshrank.serving.service import Service


class _AnyId(PathConvertor):
    regex = "(?s:.+)"  # an id may hold slashes and line breaks


register_url_convertor("any_id", _AnyId())


def create_app(service: Service, settings: Settings, key: str | None) -> FastAPI:
    metrics = Metrics()
    routes, reports, pages = Routes(service, settings, key), Reports(service.status, metrics), Pages()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        sampling = asyncio.create_task(reports.keep_sampling())
        yield
        sampling.cancel()
        await routes.close()
        reports.close()

    handlers: dict[str, Handler] = {
        **{kind: partial(routes.query, kind) for kind in QUERY_FIELDS},
        "events": partial(routes.write, service.ingest),
        "items": partial(routes.write, service.put_items),
        "users": partial(routes.write, service.put_users),
        "delete_item": routes.delete_item,
        "delete_user": routes.delete_user,
        "history": routes.history,
        "list_users": routes.list_users,
        "ready": routes.ready,
        "status": reports.status,
        "timeline": reports.timeline,
        "metrics": reports.metrics,
        "health": routes.health,
        "index": pages.index,
        "docs": pages.docs,
        "openapi": pages.openapi,
        "static": pages.static,
    }
    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    app.exception_handler(HTTPException)(no_route)
    for one in ENDPOINTS:
        handler = guarded(one.name, handlers[one.name], one.audience, key, metrics)
        if one.path == "/":
            handler = by_accept(
                guarded("dashboard", pages.dashboard, Audience.VISITORS, key, metrics), handler
            )
        # Plain routes skip FastAPI's dependency and validation layers: the bodies are checked in one place.
        app.add_route(one.path.replace("}", ":any_id}"), handler, [one.method], one.name)
    return app
