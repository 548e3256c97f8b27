"""The learner sees six partitions in the order of the log."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest

from freshrank import Engine
from freshrank.config import load_settings
from freshrank.events import Event, Item
from freshrank.stream.kafka import feed
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.replay import replay
from freshrank.stream.logs.reader import LogOptions, open_log
from tests.real_logs import real_log
from tests.stream.rigs import events, learn, send


@pytest.fixture
def six(brokers):
    return Cluster(load_settings(brokers=brokers, topic_prefix=f"test-{uuid4().hex}", partitions=6))


def test_a_waiting_log_is_learned_as_well_as_embedded(six, tmp_path):
    """FRESHRANK_TEST_WHOLE_LOG=1 takes all of the log, instead of its first 8,000 events."""
    header, *rows = real_log("ml-latest-small/ratings.csv").read_text().splitlines()
    rows.sort(key=lambda row: int(row.rsplit(",", 1)[1]))
    rows = rows if os.environ.get("FRESHRANK_TEST_WHOLE_LOG") else rows[:8000]
    (tmp_path / "log.csv").write_text("\n".join([header, *rows]) + "\n")
    options = LogOptions(items=real_log("ml-latest-small/movies.csv"))
    with open_log([tmp_path / "log.csv"], options) as log, Engine(tmp_path / "embedded") as engine:
        replay(log, six, None, lambda events: None)
        for items in log.items():
            engine.put_items(items)
        for some in log.events():
            engine.ingest(some)
        engine.flush()
        embedded = engine.status()
    status = learn(six, tmp_path / "kafka")
    print(f"progressive AUC: embedded {embedded['auc']:.4f}, Kafka {status['auc']:.4f}")
    assert (status["events"], status["late"]) == (len(rows), 0)
    assert status["auc"] == pytest.approx(embedded["auc"], abs=0.005)


@pytest.mark.parametrize("waiting", [True, False], ids=["the log is waiting", "the log comes later"])
def test_items_come_first_and_events_in_time_order(six, monkeypatch, waiting):
    monkeypatch.setattr(feed, "_MOST_HELD", 0)  # so that partitions are paused and resumed
    log, items = events(12_000), [Item(f"i{n}", {}) for n in range(3000)]
    from_tomorrow = Event("u3", "i1", "click", 4e9)
    taken, connected = [], threading.Event()

    def write():
        if not waiting:
            connected.wait()
        send(six, items)
        send(six, [from_tomorrow, *log])

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write)
        if waiting:
            writing.result()
        with closing(feed.Feed(six, {})) as source:
            connected.set()
            while len(taken) <= len(items) + len(log):
                taken += source.read(0.01) + source.take(128)
    assert [entry.content for entry in taken[: len(items)]] == items
    assert [entry.content[0] for entry in taken[len(items) :] if entry.content[0].time < 4e9] == log
