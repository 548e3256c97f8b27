"""The routes that describe the API, and those that serve the dashboard. None holds a user's data."""

from importlib.metadata import version

from starlette.requests import Request
from starlette.responses import Response

from freshrank.serving.dashboard.files import Files
from freshrank.serving.http.bodies import reply
from freshrank.serving.http.endpoints import ENDPOINTS
from freshrank.serving.http.guard import Handler
from freshrank.serving.http.openapi import document
from freshrank.serving.http.replies import Index


class Pages:
    def __init__(self) -> None:
        self._files, self._document = Files(), document()
        self._index = Index("freshrank", version("freshrank"), [f"{e.method} {e.path}" for e in ENDPOINTS])

    async def index(self, request: Request) -> Response:
        return reply(self._index, headers={"vary": "accept"})

    async def dashboard(self, request: Request) -> Response:
        return self._files.response("index.html")

    async def docs(self, request: Request) -> Response:
        return self._files.response("docs.html")

    async def openapi(self, request: Request) -> Response:
        return reply(self._document)

    async def static(self, request: Request) -> Response:
        return self._files.response(request.path_params["file"])


def by_accept(html: Handler, other: Handler) -> Handler:
    async def endpoint(request: Request) -> Response:
        return await (html if "text/html" in request.headers.get("accept", "") else other)(request)

    return endpoint
