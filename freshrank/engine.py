"""freshrank in one process: the Python interface, and what the embedded server serves."""

import time as clock
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from freshrank.config import Settings, load_settings
from freshrank.events import (
    Deletion,
    Event,
    FreshrankError,
    Invalid,
    Item,
    Rejection,
    parse_each,
    parse_event,
    parse_id,
    parse_item,
    parse_profile,
)
from freshrank.serving.answers import Answer, Kind, Question, Receipt, parse_question
from freshrank.stream.embedded import Embedded

Id = str | int
Time = float | str | datetime | None
Context = Mapping[str, Any] | None
Parsed = TypeVar("Parsed")
_AT_ONCE = 10_000


class Engine:
    """A recommender that keeps its state in `folder`. Keywords are settings. Threads may share it."""

    def __init__(
        self, folder: str | PathLike[str], settings: Settings | None = None, **keywords: Any
    ) -> None:
        given = settings.model_dump(exclude_unset=True) if settings else {}
        self._embedded = Embedded(Path(folder), load_settings(**given | keywords))
        self._open = True

    @property
    def settings(self) -> Settings:
        return self._embedded.learner.settings

    def ingest(self, events: Iterable[object]) -> Receipt:
        """Returns once the events are stored, and each full batch is trained on and served."""
        return self._write(events, lambda event: parse_event(event, clock.time()), self._embedded.append)

    def put_items(self, items: Iterable[object]) -> Receipt:
        """Add or replace catalog entries; they are served when this returns."""

        def put(parsed: list[Any], rejections: list[Rejection]) -> int:
            self._embedded.put_items(parsed, rejections)
            return len(parsed)

        return self._write(items, parse_item, put)

    def put_users(self, users: Iterable[object]) -> Receipt:
        """Add or replace profiles."""
        return self._write(users, parse_profile, self._embedded.append)

    def delete_user(self, user: Id) -> None:
        """Remove the history, profile and learned row, and refuse from now on any event dated before now."""
        self._embedded.append([Deletion(parse_id(user, "user"), clock.time())], [])

    def delete_item(self, item: Id) -> None:
        """Stop serving the item and drop its attributes. Putting it again brings it back."""
        self.put_items([Item(parse_id(item, "item"), {}, hidden=True)])

    def match(
        self, user: Id, k: int = 200, *, exclude_seen: bool = True, time: Time = None, context: Context = None
    ) -> Answer:
        """Candidates from the whole catalog, best first."""
        return self._ask("match", user=user, k=k, exclude_seen=exclude_seen, time=time, context=context)

    def rank(self, user: Id, items: Iterable[Id], *, time: Time = None, context: Context = None) -> Answer:
        """Every item given, known or not, by its probability of engagement if shown."""
        return self._ask("rank", user=user, items=items, time=time, context=context)

    def recommend(
        self, user: Id, k: int = 10, *, exclude_seen: bool = True, time: Time = None, context: Context = None
    ) -> Answer:
        """The matches, put in their final order by the ranker."""
        return self._ask("recommend", user=user, k=k, exclude_seen=exclude_seen, time=time, context=context)

    def answer(self, question: Question) -> Answer:
        self._check_open()
        return self._embedded.worker.answer(question)

    def history(self, user: Id) -> list[Event]:
        """The user's stored events, oldest first."""
        self._check_open()
        return self._embedded.worker.history(parse_id(user, "user"))

    def rejections(self) -> list[Rejection]:
        """The latest records that were refused, oldest first."""
        self._check_open()
        return self._embedded.journal.rejections()

    def status(self) -> dict[str, Any]:
        """Counts of events, and the progressive metrics."""
        return self._embedded.status()

    def ready(self) -> bool:
        """An engine can answer from the moment it is open."""
        return self._open

    def owner(self, user: str) -> None:
        """No other process owns any of an engine's users."""

    def users(self, partition: int = 0, after: str = "") -> tuple[list[str], int]:
        """The page of user ids that follows `after`, empty at the end, and the number of partitions."""
        self._check_open()
        if partition:
            raise Invalid("bad partition", "an embedded engine has only partition 0")
        return self._embedded.worker.users(partition, after), 1

    def partition_owner(self, partition: int) -> None:
        """No other process owns an engine's one partition."""

    def flush(self) -> None:
        """Train on the events short of a batch, close the join windows that have passed, and serve that.

        A server calls this on a timer. It also checkpoints once `checkpoint_interval` has passed.
        """
        self._embedded.tick()

    def checkpoint(self) -> None:
        self._embedded.checkpoint()

    def rollback(self, version: int | None = None) -> int:
        """Serve an earlier snapshot's model, by default the one before the latest; returns its version."""
        self._check_open()
        return self._embedded.rollback(version)

    def close(self) -> None:
        if self._open:
            self._open = False
            self._embedded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, kind: Kind, **fields: Any) -> Answer:
        return self.answer(parse_question(kind, fields))

    def _check_open(self) -> None:
        if not self._open:
            raise FreshrankError("the engine is closed")

    def _write(
        self,
        values: Iterable[object],
        parse: Callable[[object], Parsed],
        store: Callable[[list[Parsed], list[Rejection]], int],
    ) -> Receipt:
        if isinstance(values, Mapping | str | bytes):
            raise FreshrankError("expected a list of records, even for one")
        receipt, remaining, start = Receipt(), iter(values), 0
        while some := list(islice(remaining, _AT_ONCE)):
            records, rejections = parse_each(some, parse)
            for rejection in rejections:
                rejection.index += start
            accepted = store(records, rejections)
            receipt.accepted += accepted
            receipt.repeated += len(records) - accepted
            receipt.rejected += rejections
            start += len(some)
        return receipt
