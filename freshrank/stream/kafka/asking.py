"""Asks a cluster one thing. Importing this loads neither a model nor Faust."""

import time
import uuid
from contextlib import closing

from freshrank.config import Settings
from freshrank.events import Unavailable
from freshrank.serving.answers import Answer, Question
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.owners import Owners
from freshrank.stream.kafka.queries import encode_query, read_answer
from freshrank.stream.kafka.reader import Reader
from freshrank.stream.kafka.sender import Letter, Sender


def worker_url(settings: Settings) -> str:
    """Of any worker: each has the learner's status, and forwards what it cannot answer."""
    with closing(Owners(Cluster(settings, create=False))) as owners:
        return owners.find("anyone")


def ask(settings: Settings, question: Question, seconds: float = 20) -> Answer:
    cluster, query_id = Cluster(settings, create=False), uuid.uuid4().hex
    with closing(Reader(cluster, lossy=True)) as answers:
        answers.add(cluster.ends(cluster.places(cluster.answers)))
        Sender(cluster).send(
            [Letter(cluster.queries, question.user or None, encode_query(query_id, question))]
        )
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for message in answers.read(0.2):
                if message.key() == query_id.encode():
                    return read_answer(message.value())
    raise Unavailable(f"no answer on {cluster.answers} in {seconds:g} s: is `freshrank queries` running?")
