"""What the HTTP API serves: the embedded `Engine`, or a Kafka worker."""

from collections.abc import Iterable
from typing import Any, Protocol

from freshrank.events import Event
from freshrank.serving.answers import Answer, Question, Receipt


class Service(Protocol):
    """Called from several threads at once. Most methods may block, or raise `Unavailable`.

    A write takes unchecked records and returns once those that it accepts are durable.
    """

    def ingest(self, events: Iterable[object]) -> Receipt: ...

    def put_items(self, items: Iterable[object]) -> Receipt: ...

    def put_users(self, users: Iterable[object]) -> Receipt: ...

    def delete_user(self, user: str) -> None: ...

    def answer(self, question: Question) -> Answer: ...

    def history(self, user: str, limit: int | None = None) -> list[Event]:
        """The latest `limit` events, oldest first."""

    def users(self, partition: int, after: str) -> tuple[list[str], int]:
        """The page of a partition's user ids that follows `after`, and the number of partitions."""

    def status(self) -> dict[str, Any]:
        """Figures by name. Each number becomes a metric, as do `rejected` and `variants`."""

    def ready(self) -> bool:
        """Whether queries can be answered. It runs on the event loop, so it must not block."""

    def trouble(self) -> str | None:
        """Why writes fail at present, if they do. It must not block."""

    def owner(self, user: str) -> str | None:
        """The base URL of the other worker that holds this user's history, or None if it is held here."""

    def partition_owner(self, partition: int) -> str | None:
        """As `owner`, for a partition."""
