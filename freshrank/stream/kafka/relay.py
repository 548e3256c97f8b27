"""Takes a query from Kafka to the worker that owns its user, and makes the message that answers it."""

import logging
import threading
import uuid
from collections import Counter
from typing import Any, NamedTuple

from freshrank.events import FreshrankError, Invalid
from freshrank.parsing import parse_id
from freshrank.serving.answers import Answer, Question
from freshrank.serving.client import Client, patiently
from freshrank.serving.http.errors import describe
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
        return "matching" if kind_of(self.fields) in ("match", "similar") else "ranking"


class Relay:
    """Safe to share between threads. Without a `url`, it finds the owner through the workers' group."""

    def __init__(self, cluster: Cluster, key: str | None, url: str | None) -> None:
        self._owners, self._key, self._url = Owners(cluster), key, url
        self._clients: dict[str, Client] = {}
        self._outcomes: Counter[str | None] = Counter()  # by the reason of the error
        self._counting = threading.Lock()

    def reply(self, query: Query) -> bytes:
        """Never raises: Faust would acknowledge the query and leave it unanswered."""
        failure: FreshrankError | None = query.problem
        try:
            if not failure:
                question = read_query(query.fields)
                message = encode_answer(query.id, patiently(lambda: self._ask(question), _RETRY_SECONDS))
        except FreshrankError as error:
            failure = error
        except Exception:
            log.exception("a query failed")
            failure = FreshrankError("internal error: see the query agents' log")
        with self._counting:
            self._outcomes[describe(failure)[0]["reason"] if failure else None] += 1
        return encode_answer(query.id, failure) if failure else message

    def status(self) -> dict[str, Any]:
        """Counts since the start, for the metrics page."""
        with self._counting:
            errors = {reason: count for reason, count in self._outcomes.items() if reason}
            answered = self._outcomes[None]
        return {"queries_answered": answered, "queries_failed": sum(errors.values()), "rejected": errors}

    def _ask(self, question: Question) -> Answer:
        # Any worker answers for an anonymous visitor, so each try draws one.
        url = self._url or self._owners.find(question.user or uuid.uuid4().hex)
        if url not in self._clients:
            self._clients[url] = Client(url, self._key, direct=True)
        return self._clients[url].answer(question)
