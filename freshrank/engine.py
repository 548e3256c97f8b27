"""freshrank in one process: the Python interface, and what the embedded server serves."""

import threading
import time as clock
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

from freshrank.config import Settings, load_settings
from freshrank.events import Deletion, Event, FreshrankError, Item, Record, Rejection
from freshrank.parsing import parse_each, parse_event, parse_id, parse_item, parse_profile
from freshrank.serving.answers import Answer, Kind, Question, Receipt, parse_question
from freshrank.serving.http.paths import EXPORT_FIELDS, QUERY_FIELDS, check_fields
from freshrank.serving.keywords import Asking, Finding, Id, Rules
from freshrank.stream.embedded import Embedded
from freshrank.stream.export import Export, Exported

Parsed = TypeVar("Parsed", bound=Record)
_AT_ONCE = 10_000


class Engine:
    """A recommender that keeps its state in `folder`. Keywords are settings. Threads may share it."""

    def __init__(
        self,
        folder: str | PathLike[str],
        settings: Settings | None = None,
        *,
        background: bool = False,
        **keywords: Any,
    ) -> None:
        """`background` is for a server, which must then run `keep_learning`."""
        given = settings.model_dump(exclude_unset=True) if settings else {}
        self._embedded = Embedded(Path(folder), load_settings(**given | keywords), background)
        self._open, self._serving = True, False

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

    def match(self, user: Id | None = None, k: int = 200, **fields: Unpack[Finding]) -> Answer:
        """Candidates from the whole catalog, best first."""
        return self._ask("match", user=user, k=k, **fields)

    def rank(self, user: Id | None, items: Iterable[Id], **fields: Unpack[Asking]) -> Answer:
        """Every item given, known or not, by its probability of engagement if shown."""
        return self._ask("rank", user=user, items=items, **fields)

    def recommend(self, user: Id | None = None, k: int = 10, **fields: Unpack[Finding]) -> Answer:
        """The matches, put in their final order by the ranker."""
        return self._ask("recommend", user=user, k=k, **fields)

    def similar(self, item: Id, k: int = 10, *, user: Id | None = None, **fields: Unpack[Finding]) -> Answer:
        """The items most like this one, without those that the `user` has seen or hid."""
        return self._ask("similar", item=item, user=user, k=k, **fields)

    def export(self, out: str | PathLike[str], k: int = 10, **rules: Unpack[Rules]) -> Exported:
        """Write what `recommend` gives for every user to a .parquet or .csv file."""
        check_fields(rules, EXPORT_FIELDS, "export")
        return Export.plan(Path(out), {"k": k, **rules}).run(self)

    def answer(self, question: Question) -> Answer:
        self._check_open()
        return self._embedded.worker.answer(question)

    def history(self, user: Id, limit: int | None = None) -> list[Event]:
        """The user's stored events, or the latest `limit` of them, oldest first."""
        self._check_open()
        return self._embedded.worker.history(parse_id(user, "user"), limit)

    def rejections(self) -> list[Rejection]:
        """The latest records that were refused, oldest first."""
        self._check_open()
        return self._embedded.journal.rejections()

    def status(self) -> dict[str, Any]:
        """Counts of events, and the progressive metrics."""
        # Outside a server, the age would only tell how long ago the folder was opened.
        age = {"model_age": self._embedded.worker.status()["model_age"]} if self._serving else {}
        return self._embedded.status() | age

    def ready(self) -> bool:
        """An engine can answer from the moment it is open."""
        return self._open

    def owner(self, user: str) -> None:
        """No other process owns any of an engine's users."""

    def users(self, partition: int = 0, after: str = "") -> tuple[list[str], int]:
        """The page of user ids that follows `after`, empty at the end, and the number of partitions."""
        self._check_open()
        return [] if partition else self._embedded.worker.users(0, after), 1

    def partition_owner(self, partition: int) -> None:
        """No other process owns an engine's one partition."""

    def flush(self) -> None:
        """Train on the events short of a batch, close the join windows that have passed, and serve that.

        It also checkpoints once `checkpoint_interval` has passed.
        """
        self._embedded.tick()

    def keep_learning(self, stop: threading.Event) -> None:
        """A server's learner thread. From now on a write returns once it is stored, and is learned here."""
        self._serving = True
        self._embedded.follow(stop)

    def trouble(self) -> str | None:
        """Why writes or checkpoints fail at present, if they do."""
        return self._embedded.trouble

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
        check_fields(fields, QUERY_FIELDS[kind], kind)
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
            records, rejections = parse_each(some, parse, self._embedded.worker.screen)
            for rejection in rejections:
                rejection.index += start
            accepted = store(records, rejections)
            receipt.accepted += accepted
            receipt.repeated += len(records) - accepted
            receipt.rejected += rejections
            start += len(some)
        return receipt
