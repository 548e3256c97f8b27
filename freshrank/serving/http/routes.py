"""What each route does. Decoding and the service's work run in a lane's threads, off the event loop."""

from collections.abc import Callable, Iterable
from urllib.parse import urlencode

from msgspec import structs
from starlette.requests import Request
from starlette.responses import Response

from freshrank.config import Settings
from freshrank.events import Invalid, Unavailable
from freshrank.parsing import parse_id
from freshrank.serving.answers import Kind, Receipt
from freshrank.serving.http.bodies import (
    MAX_QUERY_BYTES,
    MAX_WRITE_BYTES,
    decode_batch,
    decode_question,
    read_body,
    reply,
)
from freshrank.serving.http.errors import describe
from freshrank.serving.http.forwarding import Forwarder
from freshrank.serving.http.lanes import Lane
from freshrank.serving.http.parameters import number
from freshrank.serving.http.paths import history_path
from freshrank.serving.http.replies import Condition, Deleted, History, StoredEvent, UserPage
from freshrank.serving.service import Service


class Routes:
    def __init__(self, service: Service, settings: Settings, key: str | None) -> None:
        self._service, self._forwarder = service, Forwarder(key)
        # On a GPU the worker answers the waiting queries in one batch, and each waits in a thread.
        self._queries = Lane("queries", settings.max_queries, threads=4 if settings.device == "cpu" else 32)
        self._writes = Lane("writes", settings.max_writes, threads=8)

    async def write(self, store: Callable[[Iterable[object]], Receipt], request: Request) -> Response:
        with self._writes:
            body = await read_body(request, MAX_WRITE_BYTES)
            return await self._writes.run(lambda: _receipt_reply(store(decode_batch(body))))

    async def delete_user(self, request: Request) -> Response:
        user = parse_id(request.path_params["user"], "user")
        with self._writes:
            await self._writes.run(lambda: self._service.delete_user(user))
        return reply(Deleted(user))

    async def delete_item(self, request: Request) -> Response:
        item = parse_id(request.path_params["item"], "item")
        with self._writes:
            await self._writes.run(lambda: self._service.put_items([{"item": item, "hidden": True}]))
        return reply(Deleted(item))

    async def query(self, kind: Kind, request: Request) -> Response:
        def answer() -> Response | str:
            question = decode_question(kind, body)
            owner = self._service.owner(question.user) if question.user else None
            return owner or reply(self._service.answer(question))

        with self._queries:
            body = await read_body(request, MAX_QUERY_BYTES)
            return await self._here_or_at_owner(answer, request, f"/v1/{kind}", body)

    async def history(self, request: Request) -> Response:
        user, limit = parse_id(request.path_params["user"], "user"), number(request, "limit", int, least=1)

        def read() -> Response | str:
            if owner := self._service.owner(user):
                return owner
            events = self._service.history(user, limit)
            return reply(History([StoredEvent(*structs.astuple(event)) for event in events]))

        with self._queries:
            path = history_path(user) + (f"?limit={limit}" if limit else "")
            return await self._here_or_at_owner(read, request, path, b"")

    async def list_users(self, request: Request) -> Response:
        partition, after = (
            number(request, "partition", int, least=0) or 0,
            request.query_params.get("after", ""),
        )
        after = after and parse_id(after, "after")

        def read() -> Response | str:
            owner = self._service.partition_owner(partition)
            return owner or reply(UserPage(*self._service.users(partition, after)))

        with self._queries:
            path = "/v1/users?" + urlencode({"partition": partition, "after": after})
            return await self._here_or_at_owner(read, request, path, b"")

    async def health(self, request: Request) -> Response:
        """Still 200 in trouble: a restart would not mend a full disk, and would end the reads too."""
        trouble = self._service.trouble()
        return reply(Condition("degraded" if trouble else "ok", trouble))

    async def ready(self, request: Request) -> Response:
        if trouble := self._service.trouble():
            raise Unavailable(trouble)
        if not self._service.ready():
            raise Unavailable("not ready to answer queries")
        return reply(Condition("ready"))

    async def close(self) -> None:
        await self._forwarder.close()
        for lane in self._queries, self._writes:
            lane.close()

    async def _here_or_at_owner(
        self, work: Callable[[], Response | str], request: Request, path: str, body: bytes
    ) -> Response:
        """`work` gives the reply, or the URL of the worker that can."""
        result = await self._queries.run(work)
        if isinstance(result, Response):
            return result
        return await self._forwarder.forward(request, result, path, body)


def _receipt_reply(receipt: Receipt) -> Response:
    """A 400 if a record broke a limit and none was stored."""
    if not (receipt.accepted or receipt.repeated):
        for reason in (rejection.reason for rejection in receipt.rejected):
            if reason.startswith("too ") or reason.endswith("too long"):
                failure, status, _ = describe(Invalid(reason, "no record was stored"))
                return reply(structs.asdict(receipt) | failure, status)
    return reply(receipt)
