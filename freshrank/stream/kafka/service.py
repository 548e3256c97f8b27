"""The worker as a Kafka process: what its HTTP API serves, and the loops that feed it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from freshrank.events import Deletion, Event, Record, Unavailable
from freshrank.parsing import parse_each, parse_event, parse_item, parse_profile
from freshrank.serving.answers import Answer, Question, Receipt
from freshrank.serving.worker import Worker
from freshrank.stream.kafka.archive import Archive
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.following import Follower
from freshrank.stream.kafka.histories import Histories
from freshrank.stream.kafka.messages import letter_of, rejected
from freshrank.stream.kafka.owners import Owners
from freshrank.stream.kafka.sender import Letter, Sender

_HANDOVER_SECONDS = 3.0  # that the next owner is kept waiting for the last snapshots
_WRITE_WAIT_SECONDS = 5.0  # for a write to come back from Kafka; it is durable either way


class KafkaWorker:
    """A `Service`. `url` is where other workers and the query agents reach it."""

    def __init__(
        self,
        folder: Path,
        cluster: Cluster,
        url: str,
        prepare: Callable[[dict[str, Any]], None] = lambda settings: None,
    ) -> None:
        self._cluster, self._url = cluster, url
        self._sender = Sender(cluster)
        self._rejected: Counter[str] = Counter()
        self._counting = threading.Lock()
        with ExitStack() as opened:
            # Apart from an embedded engine's worker, whose keys are all in partition 0.
            self._worker = Worker(folder / "kafka", cluster.settings, cluster.partition_of, prepare)
            opened.callback(self._worker.close)
            self._owners = opened.enter_context(closing(Owners(cluster)))
            self._follower = opened.enter_context(closing(Follower(cluster, self._worker, self._sender)))
            self._histories = opened.enter_context(
                closing(Histories(cluster, self._worker, self._sender, url, self._archive))
            )
            self._closer = opened.pop_all()

    def run(self, stop: threading.Event) -> None:
        """Reads events and deltas until `stop` is set or either fails, then saves the histories."""

        def repeat(step: Callable[[], None]) -> None:
            try:
                while not stop.is_set():
                    step()
            finally:
                stop.set()

        histories = self._histories
        with ThreadPoolExecutor(2, "worker") as threads:
            following = threads.submit(repeat, self._follower.step)
            saving = threads.submit(repeat, lambda: histories.saver.run(stop))
            repeat(lambda: histories.step(stop))
            owned = histories.owned

            def finish() -> None:
                saving.result()
                histories.saver.save_all(owned)

            wait([finishing := threads.submit(finish)], _HANDOVER_SECONDS)
            histories.close()
        following.result()
        finishing.result()

    def ingest(self, events: Iterable[object]) -> Receipt:
        return self._write(events, lambda event: parse_event(event, time.time()))

    def put_items(self, items: Iterable[object]) -> Receipt:
        return self._write(items, parse_item)

    def put_users(self, users: Iterable[object]) -> Receipt:
        return self._write(users, parse_profile)

    def delete_user(self, user: str) -> None:
        written = self._sender.send([letter_of(Deletion(user, time.time()), self._cluster)])
        self._histories.wait_until_applied(written, _WRITE_WAIT_SECONDS)

    def answer(self, question: Question) -> Answer:
        if problem := self._follower.not_ready:
            raise Unavailable(problem)
        if not question.user:
            return self._worker.answer(question)
        with self._histories.serving(self._cluster.partition_of(question.user)):
            return self._worker.answer(question)

    def history(self, user: str, limit: int | None = None) -> list[Event]:
        with self._histories.serving(self._cluster.partition_of(user)):
            return self._worker.history(user, limit)

    def users(self, partition: int = 0, after: str = "") -> tuple[list[str], int]:
        """A page of a partition's users, and the number of partitions."""
        if not 0 <= partition < self._cluster.partitions:
            return [], self._cluster.partitions
        with self._histories.serving(partition):
            return self._worker.users(partition, after), self._cluster.partitions

    def status(self) -> dict[str, Any]:
        learner, worker = self._follower.status(), self._worker.status()
        with self._counting:
            reasons = self._rejected + Counter(learner.get("rejected"))
        return (
            learner
            | self._histories.saver.status()
            | {
                "rejected": dict(reasons),
                "model_version": worker["model_version"],
                "model_age": worker["model_age"],
                "partitions": self._histories.owned,
                "worker_lag": self._histories.lag,
                "worker_stored": worker["stored"],
                "worker_lost": self._histories.skipped,
            }
        )

    def ready(self) -> bool:
        return not self._follower.not_ready and self._histories.joined and not self._histories.catching_up

    def trouble(self) -> str | None:
        return None

    def owner(self, user: str) -> str | None:
        return self.partition_owner(self._cluster.partition_of(user)) if user else None

    def partition_owner(self, partition: int) -> str | None:
        if partition in self._histories.owned or not 0 <= partition < self._cluster.partitions:
            return None
        url = self._owners.of_partition(partition)
        return None if url == self._url else url

    def close(self) -> None:
        self._closer.close()

    def _archive(self) -> Archive | None:
        url = self._follower.snapshots
        return Archive(url, self._cluster.identity()) if url else None

    def _write(self, values: Iterable[object], parse: Callable[[object], Record]) -> Receipt:
        def prepare(value: object) -> tuple[Record, Letter]:
            record = parse(value)
            return record, letter_of(record, self._cluster)

        usable, rejections = parse_each(
            values, prepare, lambda some: self._worker.screen([one for one, _ in some])
        )
        letters = [letter for _, letter in usable]
        written = self._sender.send(letters + [rejected(one, self._url, self._cluster) for one in rejections])
        with self._counting:
            self._rejected.update(one.reason for one in rejections)
        repeats = self._histories.wait_until_applied(written, _WRITE_WAIT_SECONDS)
        return Receipt(len(letters) - repeats, repeats, rejections)
