"""Kafka messages and history snapshots of each released format must be read for ever. The users are made up.

For a new format of snapshot, add a folder with `python -m tests.formats.test_kafka N`. Replace none.
"""

import base64
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from confluent_kafka import Message

from freshrank.config import load_settings
from freshrank.events import Deletion, Event, Item, Profile, Rejection
from freshrank.learner.snapshots import Delta
from freshrank.serving.worker import Worker
from freshrank.state.users import Outcome
from freshrank.stream.kafka.archive import Archive
from freshrank.stream.kafka.deltas import Assembler
from freshrank.stream.kafka.messages import read_item, read_record, rejected
from freshrank.stream.kafka.shelf import Shelf

HERE = Path(__file__).parent
NOW = 1.7e9
TOPIC, PARTITION = {"topic_id": 1, "partitions": 3}, 2
ANN = [Event("ann", f"i{n % 9}", "click", NOW - 200 + n, f"e{n}") for n in range(140)]
BOB = Event("bob", "i1", "cart", NOW - 10, "e0", context={"surface": "home"})
RECORDS = [*ANN, BOB, Profile("cy", {"age": 30}), Deletion("bob", NOW)]


def stored(topic):
    return [one for one in json.loads((HERE / "kafka-1.json").read_text()) if one["topic"] == topic]


def message(one):
    headers = [(name, value.encode()) for name, value in (one["headers"] or {}).items()]
    return Message(key=one["key"].encode(), value=one["text"].encode(), headers=headers)


def test_stored_records_are_read():
    assert [read_record(message(one))[0] for one in stored("events")] == [
        Event("ann", "hat", "cart", NOW, "order-17", "r1", {"surface": "home"}),
        Profile("ann", {"age": 30}),
        Deletion("bob", NOW + 5),
    ]
    assert [read_item(message(one)) for one in stored("items")] == [
        Item("hat", {"category": "hats", "price": 9.5}),
        Item("cap", {}, hidden=True),
    ]


def test_a_stored_delta_is_put_together():
    *chunks, (manifest, data) = map(
        Assembler().add, (base64.b64decode(one["base64"]) for one in stored("deltas"))
    )
    assert chunks == [None, None]
    assert (manifest.run, manifest.snapshot, manifest.since) == (4, 1_000_000_000, 4)
    assert (manifest.snapshots, manifest.status) == ("/snapshots", {"events": 9, "lag": 0})
    delta = Delta.decode(data)
    assert (delta.base, delta.version, manifest.version) == (1_000_000_001, 1_000_000_002, 1_000_000_002)
    assert delta.arrays["items/rows"].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_dead_letter_keeps_the_fields_that_its_readers_know():
    (old,) = stored("dead-letters")
    new = rejected(Rejection(0, "not JSON", "{cut off"), "events/0/7", SimpleNamespace(dead_letters=""))
    assert new.key == old["key"] and json.loads(old["text"]).items() <= json.loads(new.value).items()


def worker_in(folder):
    return closing(Worker(Path(folder), load_settings(), lambda user: PARTITION))


@pytest.mark.parametrize("folder", ["kafka-1"])
def test_a_stored_history_snapshot_is_restored_whole(folder, tmp_path):
    archive = Archive(str(HERE / folder), TOPIC)
    (saved,) = archive.saved(PARTITION)
    archive.verify(PARTITION, saved)
    with worker_in(tmp_path) as worker:
        shelf = Shelf(worker)
        shelf.replace(PARTITION, saved.offset, archive.read(saved))
        assert shelf.offset(PARTITION) == len(RECORDS)
        assert (worker.history("ann"), worker.history("bob")) == (ANN, [])
        assert sorted(worker.users(PARTITION)) == ["ann", "cy"]
        assert worker.apply([(ANN[0], NOW), (BOB, NOW)]) == [Outcome.REPEATED, Outcome.DELETED]


def write_snapshot(number):
    with tempfile.TemporaryDirectory() as folder, worker_in(folder) as worker:
        shelf = Shelf(worker)
        shelf.apply([(record, NOW) for record in RECORDS], {PARTITION: len(RECORDS)})
        Archive(str(HERE / f"kafka-{number}"), TOPIC).write(PARTITION, *shelf.copy(PARTITION))


if __name__ == "__main__":
    write_snapshot(int(sys.argv[1]))
