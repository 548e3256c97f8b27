"""The worker as a Kafka process: what its HTTP API serves, and the two loops that feed it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from freshrank.events import (
    Deletion,
    Event,
    Record,
    Unavailable,
    parse_each,
    parse_event,
    parse_item,
    parse_profile,
)
from freshrank.serving.answers import Answer, Question, Receipt
from freshrank.serving.worker import Worker
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.following import Follower
from freshrank.stream.kafka.histories import Histories
from freshrank.stream.kafka.messages import letter_of, rejected
from freshrank.stream.kafka.owners import Owners
from freshrank.stream.kafka.sender import Sender

_QUERY_WAIT_SECONDS = 1.0  # for a partition that is catching up
_WRITE_WAIT_SECONDS = 5.0  # for a write to come back from Kafka; it is durable either way


class KafkaWorker:
    """A `Service`. `url` is where other workers and the query agents reach it."""

    def __init__(self, folder: Path, cluster: Cluster, url: str) -> None:
        self._cluster, self._url = cluster, url
        self._sender = Sender(cluster)
        self._rejected: Counter[str] = Counter()
        self._counting = threading.Lock()
        with ExitStack() as opened:
            # Apart from an embedded engine's worker, whose keys are all in partition 0.
            self._worker = Worker(folder / "kafka", cluster.settings, cluster.partition_of)
            opened.callback(self._worker.close)
            self._owners = opened.enter_context(closing(Owners(cluster)))
            self._follower = opened.enter_context(closing(Follower(cluster, self._worker)))
            self._histories = opened.enter_context(
                closing(Histories(cluster, self._worker, self._sender, url))
            )
            self._closer = opened.pop_all()

    def run(self, stop: threading.Event) -> None:
        """Reads events and deltas until `stop` is set or either fails. A slow delta holds up no event."""

        def repeat(step: Callable[[], None]) -> None:
            try:
                while not stop.is_set():
                    step()
            finally:
                stop.set()

        with ThreadPoolExecutor(1, "deltas") as thread:
            following = thread.submit(repeat, self._follower.step)
            repeat(lambda: self._histories.step(stop))
        following.result()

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
        self._wait_for(question.user)
        return self._worker.answer(question)

    def history(self, user: str) -> list[Event]:
        self._wait_for(user)
        return self._worker.history(user)

    def status(self) -> dict[str, Any]:
        learner, worker = self._follower.status(), self._worker.status()
        with self._counting:
            reasons = self._rejected + Counter(learner.get("rejected"))
        return learner | {
            "rejected": dict(reasons),
            "model_version": worker["model_version"],
            "model_age": worker["model_age"],
            "partitions": self._histories.owned,
            "worker_lag": self._histories.lag,
            "worker_stored": worker.get("stored", 0),
            "worker_lost": self._histories.skipped,
        }

    def ready(self) -> bool:
        return not self._follower.not_ready and self._histories.joined and not self._histories.catching_up

    def owner(self, user: str) -> str | None:
        if self._cluster.partition_of(user) in self._histories.owned:
            return None
        url = self._owners.find(user)
        return None if url == self._url else url

    def close(self) -> None:
        self._closer.close()

    def _wait_for(self, user: str) -> None:
        partition = self._cluster.partition_of(user)
        if not self._histories.wait_to_serve(partition, _QUERY_WAIT_SECONDS):
            raise Unavailable(f"partition {partition}, which holds this user, is moving or catching up")

    def _write(self, values: Iterable[object], parse: Callable[[object], Record]) -> Receipt:
        letters, rejections = parse_each(values, lambda value: letter_of(parse(value), self._cluster))
        written = self._sender.send(letters + [rejected(one, self._url, self._cluster) for one in rejections])
        with self._counting:
            self._rejected.update(one.reason for one in rejections)
        repeats = self._histories.wait_until_applied(written, _WRITE_WAIT_SECONDS)
        return Receipt(len(letters) - repeats, repeats, rejections)
