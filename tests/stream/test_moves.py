"""Histories follow their partitions: a snapshot, then the log's tail."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from freshrank.events import Deletion, FreshrankError, Unavailable
from freshrank.serving.worker import Worker
from freshrank.state.store import Store
from freshrank.stream.kafka import saving
from freshrank.stream.kafka.archive import Archive
from freshrank.stream.kafka.messages import letter_of
from freshrank.stream.kafka.sender import Sender
from freshrank.stream.kafka.shelf import Shelf
from freshrank.stream.kafka.trimming import Trimmer
from tests.stream.rigs import changed, events, eventually, forget, learn, learning, send, working

USERS = [f"u{n}" for n in range(12)]
PARTITIONS = range(3)


@pytest.fixture
def cluster(cluster, tmp_path):
    return changed(cluster, snapshots=str(tmp_path / "snapshots"))


@pytest.fixture
def archive(cluster):
    return Archive(cluster.settings.snapshots, cluster.identity())


def histories(worker):
    return eventually(lambda: {user: worker.history(user) for user in USERS})


def logged(log):
    return {user: [event for event in log if event.user == user] for user in USERS}


def work_through(cluster, folder):
    """Starts a worker, lets it catch up and stops it; returns the histories that it served."""
    with working(cluster, folder) as worker:
        return histories(worker)


def offsets(cluster):
    return list(cluster.ends(cluster.places(cluster.events)).values())


def saved(archive):
    return [[one.offset for one in archive.saved(partition)] for partition in PARTITIONS]


def set_retention(cluster, milliseconds):
    entry = ConfigEntry("retention.ms", str(milliseconds), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", cluster.events, incremental_configs=[entry])
    cluster.admin.incremental_alter_configs([resource])[resource].result()
    eventually(lambda: cluster.retention() != 36_525 * 86_400)


def test_histories_ids_and_deletions_outlive_the_log(cluster, tmp_path):
    send(cluster, events(120))
    assert work_through(cluster, tmp_path / "stale") == logged(events(120))
    send(cluster, [Deletion("u1", 2e9), *events(60, start=120)])
    work_through(cluster, tmp_path / "second")
    forget(cluster)
    send(cluster, events(100, start=100))  # repeats, then a tail
    expected = logged(events(200)) | {"u1": []}
    # One whose own state is beyond the log; a new one; and a restart.
    for name in "stale", "new", "new":
        assert work_through(cluster, tmp_path / name) == expected


def test_the_snapshots_go_where_the_learner_says_and_then_it_trims_the_log(cluster, archive, tmp_path):
    unset = changed(cluster, snapshots=None, history_interval=0.2)
    send(cluster, events(36))
    with working(unset, tmp_path / "first") as worker:
        assert "no learner has named" in eventually(lambda: worker.status()["history_error"])
        learn(cluster, tmp_path)
        eventually(lambda: saved(archive) == [[end, end] for end in offsets(cluster)])
        eventually(
            lambda: (worker.status()["history_error"], worker.status()["history_unsaved"]) == (None, 0)
        )
    with learning(changed(cluster, retention=0.4), tmp_path):
        eventually(lambda: list(cluster.starts(cluster.places(cluster.events)).values()) == offsets(cluster))
    assert work_through(unset, tmp_path / "second") == logged(events(36))


def test_a_damaged_snapshot_yields_to_the_one_before_then_to_the_log(cluster, archive, tmp_path, caplog):
    def damage(which):
        for partition in PARTITIONS:
            for file in (Path(one.path) for one in archive.saved(partition)[which]):
                file.write_bytes(file.read_bytes()[:-20])

    send(cluster, events(60))
    work_through(cluster, tmp_path / "a")
    damage(slice(None))
    assert work_through(cluster, tmp_path / "b") == logged(events(60))
    assert "is damaged" in caplog.text

    forget(cluster)
    send(cluster, events(60, start=60))
    work_through(cluster, tmp_path / "b")
    damage(slice(1))
    assert work_through(cluster, tmp_path / "c") == logged(events(120))

    damage(slice(None))
    with (
        pytest.raises(FreshrankError, match="dropped offsets 0 to"),
        working(cluster, tmp_path / "d") as worker,
    ):
        eventually(worker.running.done)


def test_a_slow_restore_blocks_only_its_partition_and_a_crash_in_it_leaves_nothing(
    cluster, archive, tmp_path, monkeypatch
):
    send(cluster, events(120))
    work_through(cluster, tmp_path / "first")
    slow, read = cluster.partition_of("u1"), Archive.read
    halfway, crash = threading.Event(), threading.Event()

    def read_slowly(self, one):
        yield from read(self, one)
        if one in archive.saved(slow):
            halfway.set()
            crash.wait()
            raise FreshrankError("crash")

    other = next(user for user in USERS if cluster.partition_of(user) != slow)
    with monkeypatch.context() as patch:
        patch.setattr(Archive, "read", read_slowly)
        with pytest.raises(FreshrankError, match="crash"), working(cluster, tmp_path / "second") as worker:
            try:
                eventually(lambda: halfway.is_set() and worker.history(other))
                assert worker.ingest([{"user": other, "item": "i1"}]).accepted == 1
                assert len(worker.history(other)) == 11
                with pytest.raises(Unavailable, match="moving or catching up"):
                    worker.history("u1")
                # Later queries are refused at once, or a few of them would hold all of the server's threads.
                patch.setattr("freshrank.stream.kafka.histories._QUERY_WAIT_SECONDS", 30)
                with ThreadPoolExecutor(1) as thread:
                    assert isinstance(thread.submit(worker.history, "u1").exception(25), Unavailable)
            finally:
                crash.set()
            eventually(worker.running.done)

    # With the snapshot gone, the keys that were restored must not be taken for a start.
    Path(archive.saved(slow)[0].path).unlink()
    with working(cluster, tmp_path / "second") as worker:
        assert histories(worker)["u1"] == logged(events(120))["u1"]
        assert (
            worker.status()["worker_stored"] >= sum(cluster.partition_of(user) == slow for user in USERS) * 10
        )


def test_a_snapshot_is_of_one_moment_while_events_go_on(cluster, archive, tmp_path):
    with closing(Worker(tmp_path / "a", cluster.settings)) as worker:
        shelf = Shelf(worker)
        shelf.apply([(event, 1e9) for event in events(2400)], {0: 2400})
        offset, entries = shelf.copy(0)
        shelf.apply([(Deletion("u1", 2e9), 1e9), *((event, 1e9) for event in events(60, 2400))], {0: 2461})
        archive.write(0, offset, entries)
    with closing(Worker(tmp_path / "b", cluster.settings)) as worker:
        (one,) = archive.saved(0)
        Shelf(worker).replace(0, one.offset, archive.read(one))
        assert (Shelf(worker).offset(0), histories(worker)) == (2400, logged(events(2400)))


def test_a_former_owner_clears_its_disk_and_restores_when_the_partition_returns(cluster, tmp_path):
    def on_disk(partition):
        store = Store(tmp_path / "first" / "kafka" / "worker", read_only=True)
        try:
            return any(store.scan(partition.to_bytes(2, "big")))
        finally:
            store.close()

    cluster = changed(cluster, history_interval=0.2)
    send(cluster, events(120))
    with working(cluster, tmp_path / "first") as first:
        histories(first)
        assert all(map(on_disk, PARTITIONS))
        with working(cluster, tmp_path / "second") as second:
            (moved,) = eventually(lambda: second.status()["partitions"])
            user = next(user for user in USERS if cluster.partition_of(user) == moved)
            assert eventually(lambda: second.history(user)) == logged(events(120))[user]
            second.delete_user(user)
            eventually(lambda: not on_disk(moved))
        assert histories(first) == logged(events(120)) | {user: []}


def test_a_failure_to_save_is_loud_and_passes(cluster, archive, tmp_path, caplog):
    (tmp_path / "snapshots").write_text("a file in the way")
    send(cluster, events(36))
    with working(changed(cluster, history_interval=0.2), tmp_path) as worker:
        assert histories(worker) == logged(events(36))
        assert "cannot write the history snapshot" in eventually(lambda: worker.status()["history_error"])
        assert worker.status()["history_failures"] and "ERROR" in caplog.text
        (tmp_path / "snapshots").unlink()
        eventually(lambda: all(saved(archive)) and not worker.status()["history_error"])


@pytest.mark.parametrize("reason", ["a long tail", "a short retention", "a log that has moved on"])
def test_a_snapshot_comes_before_the_interval(cluster, archive, tmp_path, monkeypatch, reason):
    monkeypatch.setattr(saving, "_ROUND_SECONDS", 0.1)
    send(cluster, events(60))
    with working(cluster, tmp_path) as worker:
        histories(worker)
        assert not any(saved(archive))
        if reason == "a long tail":
            monkeypatch.setattr(saving, "_LONGEST_TAIL", 5)
        elif reason == "a short retention":
            monkeypatch.setattr(type(cluster), "retention", lambda self: 1.0)
        else:
            forget(cluster)
        eventually(lambda: [some[:1] for some in saved(archive)] == [[end] for end in offsets(cluster)])


def test_only_old_events_that_two_snapshots_and_the_learner_have_are_trimmed(cluster, archive):
    def trimmed(now):
        trimmer.trim(now)
        return list(cluster.starts(places).values())

    places, trimmer = cluster.places(cluster.events), Trimmer(cluster, cluster.settings.snapshots)
    # A backfill, stamped with the times of its events; then live events.
    Sender(cluster).send(
        [letter_of(one, cluster)._replace(timestamp=int(one.time * 1000)) for one in events(60)]
    )
    backfilled, now = offsets(cluster), time.time()
    send(cluster, events(60, start=60))
    ends, much_later = offsets(cluster), now + 2 * cluster.settings.retention

    trimmer.learned = dict(zip(map(str, places), ends, strict=True))
    for partition in PARTITIONS:
        archive.write(partition, ends[partition], [])
    assert trimmed(much_later) == [0, 0, 0]
    for partition, offset in enumerate([2, *ends[1:]]):
        archive.write(partition, offset, [])
    trimmer.learned[str(places[1])] = 3
    assert trimmed(now) == [2, 3, backfilled[2]]
    assert trimmed(much_later) == [2, 3, ends[2]]

    trimmer.learned[str(places[1])] = ends[1]
    set_retention(cluster, -1)  # as on a topic of an earlier release, or the user's own
    assert trimmed(much_later) == [2, 3, ends[2]]
