"""Takes a query from Kafka to the worker that owns its user, and makes the message that answers it."""

import logging
import time
from contextlib import suppress
from typing import Any, NamedTuple

from freshrank.events import FreshrankError, Invalid, Unavailable, parse_id
from freshrank.serving.answers import Answer, Question
from freshrank.serving.client import Client
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.messages import decode
from freshrank.stream.kafka.owners import Owners
from freshrank.stream.kafka.queries import encode_answer, kind_of, read_query

log = logging.getLogger(__name__)

# Long enough for a partition to move between live workers.
_RETRY_SECONDS = 3.0


class Query(NamedTuple):
    id: str
    fields: dict[str, Any]
    problem: Invalid | None = None

    @classmethod
    def open(cls, value: bytes | None, fallback_id: str) -> "Query":
        try:
            fields = decode(value)
            return cls(fallback_id if fields.get("id") is None else parse_id(fields["id"], "id"), fields)
        except Invalid as error:
            return cls(fallback_id, {}, error)

    @property
    def agent(self) -> str:
        """The one that answers it. A query that cannot be read is refused by the ranking agent."""
        return "matching" if kind_of(self.fields) == "match" else "ranking"


class Relay:
    """Safe to share between threads. Without a `url`, it finds the owner through the workers' group."""

    def __init__(self, cluster: Cluster, key: str | None, url: str | None) -> None:
        self._owners, self._key, self._url = Owners(cluster), key, url
        self._clients: dict[str, Client] = {}

    def reply(self, query: Query) -> bytes:
        """Never raises: Faust would acknowledge the query and leave it unanswered."""
        try:
            return encode_answer(query.id, query.problem or self._answer(read_query(query.fields)))
        except FreshrankError as error:
            return encode_answer(query.id, error)
        except Exception:
            log.exception("a query failed")
            return encode_answer(query.id, FreshrankError("internal error: see the query agents' log"))

    def _answer(self, question: Question) -> Answer:
        deadline = time.monotonic() + _RETRY_SECONDS
        while time.monotonic() < deadline:
            with suppress(Unavailable):
                return self._ask(question)
            time.sleep(0.1)
        return self._ask(question)

    def _ask(self, question: Question) -> Answer:
        url = self._url or self._owners.find(question.user)
        if url not in self._clients:
            self._clients[url] = Client(url, self._key)
        return self._clients[url].answer(question)
