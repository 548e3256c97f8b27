"""A worker's model and histories through restarts, rollbacks and losses."""

import math
import threading
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from typer.testing import CliRunner

from freshrank import Engine
from freshrank.cli.main import app
from freshrank.events import FreshrankError, Unavailable
from freshrank.learner.learner import EPOCH
from freshrank.learner.snapshots import Snapshots
from freshrank.serving.answers import Question
from freshrank.serving.worker import Worker
from freshrank.stream.kafka import learning as learning_module
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.deltas import Manifest, latest_manifest, pack
from freshrank.stream.kafka.learning import Learning
from freshrank.stream.kafka.sender import Sender
from tests.stream.rigs import changed, events, eventually, learn, learning, produce, read_all, send, working

RANK = Question("rank", "u1", items=[f"i{n}" for n in range(20)], time=2e9)


class Crash(Exception):
    pass


def learn_and_crash(cluster, folder):
    """Publishes all that it learns, but dies before its checkpoint; returns its last version."""

    def crash_when_idle(status):
        if not status["lag"]:
            raise Crash

    with closing(Learning(folder, cluster, threading.Event())) as learner:
        with pytest.raises(Crash):
            learner.run(until_idle=True, on_tick=crash_when_idle)
        return learner.status()["model_version"]


def answer_at(worker, version):
    eventually(lambda: worker.ready() and worker.status()["model_version"] == version)
    return worker.answer(RANK).items


def test_a_worker_follows_a_learner_through_a_crash_and_a_rollback(cluster, tmp_path):
    send(cluster, events(200))
    with working(cluster, tmp_path / "first") as worker:
        with pytest.raises(Unavailable, match="is the learner running"):
            worker.answer(RANK)
        assert not worker.ready()
        saved = learn(cluster, tmp_path)["model_version"]
        answer_at(worker, saved)

        send(cluster, events(200, start=200))
        abandoned = learn_and_crash(cluster, tmp_path)
        assert abandoned // EPOCH == 2
        answer_at(worker, abandoned)

        status = learn(cluster, tmp_path)
        assert (status["model_version"] // EPOCH, status["events"], status["repeated"]) == (3, 400, 0)
        followed = answer_at(worker, status["model_version"])

    with working(cluster, tmp_path / "from the snapshot") as worker:
        assert answer_at(worker, status["model_version"]) == followed
        done = CliRunner().invoke(app, ["rollback", "--data-dir", str(tmp_path), "--to", str(saved)])
        assert done.exit_code == 0, done.exception
        restored = learn(cluster, tmp_path)
        assert (restored["model_version"] // EPOCH, restored["events"]) == (4, 400)
        assert answer_at(worker, restored["model_version"]) != followed


def test_a_new_worker_finds_the_model_behind_a_half_written_delta(cluster, tmp_path):
    send(cluster, events(100))
    version = learn_and_crash(cluster, tmp_path)
    chunks = pack(Manifest(0, version + 1, EPOCH, 0, "nowhere"), b"half", size=1)[:-1]
    produce(cluster, cluster.deltas, [{"value": chunk} for chunk in chunks])
    with working(cluster, tmp_path) as worker:
        eventually(worker.ready)
        assert worker.answer(RANK).model_version == version


def test_repeated_chunks_do_no_harm_and_a_lost_one_is_mended_soon(cluster, tmp_path, monkeypatch):
    whole, told = Sender.send, {}

    def twice(self, letters):
        return whole(self, [one for one in letters for _ in range(1 + (one.topic == cluster.deltas))])

    def learned(count):
        eventually(lambda: told.get("events") == count == worker.status().get("events") and not told["lag"])
        return told["model_version"]

    others = [event for event in events(330) if event.user != RANK.user]
    monkeypatch.setattr(learning_module, "_MEND_SECONDS", math.inf)
    monkeypatch.setattr(learning_module, "_NEWS_SECONDS", 0)
    with learning(cluster, tmp_path, told.update), working(cluster, tmp_path) as worker:
        with monkeypatch.context() as patch:
            patch.setattr(Sender, "send", twice)
            send(cluster, others[:100])
            before = answer_at(worker, first := learned(100))
            assert Snapshots(str(tmp_path / "snapshots")).latest() < first  # so it came by deltas

        # This checkpoint answers the repeats, which the learner also takes for a plea.
        with monkeypatch.context() as patch:
            patch.setattr(learning_module, "_MEND_SECONDS", 0)
            eventually(lambda: latest_manifest(cluster)[1].snapshot == first)

        with monkeypatch.context() as patch:
            patch.setattr(learning_module, "pack", lambda *given: pack(*given)[-1:])
            send(cluster, others[100:200])
            assert learned(200) > first
            assert answer_at(worker, first) == before

        monkeypatch.setattr(learning_module, "_MEND_SECONDS", 0)
        assert answer_at(worker, told["model_version"]) != before


def test_the_workers_show_a_learner_that_is_down_or_stalled_and_it_catches_up(cluster, tmp_path):
    stalled, free = threading.Event(), threading.Event()

    def stall(status):
        if status["events"] == 60:
            stalled.set()
            free.wait()

    send(cluster, events(30))
    version = learn(cluster, tmp_path)["model_version"]
    with working(cluster, tmp_path) as worker:
        answer_at(worker, version)
        before = worker.status()
        send(cluster, events(30, start=30))
        eventually(lambda: worker.status()["lag"] == 30)
        assert all(worker.status()[age] > before[age] for age in ("model_age", "learner_age"))
        assert worker.answer(RANK).model_version == version

        with learning(cluster, tmp_path, stall):
            try:
                eventually(stalled.is_set)
                for count in 20, 40:
                    assert worker.ingest(events(20, start=40 + count)).accepted == 20
                    eventually(lambda count=count: worker.status()["lag"] == count)
                assert len(worker.history("u1")) == 9
            finally:
                free.set()
            eventually(lambda: (worker.status()["events"], worker.status()["lag"]) == (100, 0))


def test_a_new_worker_is_ready_only_with_the_snapshot_at_a_url_and_the_deltas_since(
    cluster, tmp_path, monkeypatch
):
    cluster, waiting = (
        changed(cluster, snapshots=f"memory://ann:hunter2@{cluster.name('models')}"),
        threading.Event(),
    )
    send(cluster, events(100))
    version = learn_and_crash(cluster, tmp_path)
    assert Snapshots(cluster.settings.snapshots).latest() < version
    assert not any(b"hunter2" in message.value() for message in read_all(cluster, cluster.deltas))
    follow, go_on = Worker.follow, threading.Event()

    def slowly(self, delta):
        waiting.set()
        go_on.wait()
        return follow(self, delta)

    monkeypatch.setattr(Worker, "follow", slowly)
    with working(cluster, tmp_path) as worker:
        try:
            eventually(lambda: waiting.is_set() and worker.history("u1"))
            assert worker.status()["model_version"] == EPOCH and not worker.ready()
        finally:
            go_on.set()
        eventually(worker.ready)
        assert worker.answer(RANK).model_version == version


def test_a_worker_outlasts_a_snapshot_store_that_is_out_of_reach(cluster, tmp_path, monkeypatch, caplog):
    def unreachable(*_):
        raise Crash("no route")  # a cloud store's client has errors that are no OSError

    monkeypatch.setattr(learning_module, "_NEWS_SECONDS", 0)
    with learning(cluster, tmp_path), monkeypatch.context() as patch:
        patch.setattr(Snapshots, "read", unreachable)
        with working(cluster, tmp_path) as worker:
            eventually(lambda: "no route" in caplog.text or worker.running.done())
            patch.undo()
            eventually(lambda: worker.ready() or worker.running.done())


def test_a_gap_is_reported_and_skipped_only_when_told_to(cluster, tmp_path):
    place, _ = send(cluster, [event for event in events(120) if event.user == "u1"])[0]
    (deleted,) = cluster.admin.delete_records([TopicPartition(*place, 4)]).values()
    deleted.result()
    gap = f"dropped offsets 0 to 3 of {place}"
    with pytest.raises(FreshrankError, match=gap):
        learn(cluster, tmp_path)
    with pytest.raises(FreshrankError, match=gap), working(cluster, tmp_path) as worker:
        eventually(worker.running.done)
        with pytest.raises(Unavailable):
            worker.history("u1")
    status = learn(Cluster(cluster.settings.model_copy(update={"skip_gaps": True})), tmp_path)
    assert (status["events"], status["lost"]) == (6, 4)


def test_a_data_folder_of_other_topics_or_of_an_engine_is_refused(cluster, tmp_path):
    learn(cluster, tmp_path)
    with working(cluster, tmp_path):
        pass
    with Engine(tmp_path / "embedded") as engine:
        engine.ingest(events(5))
    other = Cluster(cluster.settings.model_copy(update={"topic_prefix": cluster.name("other")}))
    for folder in tmp_path, tmp_path / "embedded":
        with pytest.raises(FreshrankError, match="learner's data folder was not filled from"):
            learn(other, folder)
    with pytest.raises(FreshrankError, match="worker's data folder was not"), working(other, tmp_path):
        pass
