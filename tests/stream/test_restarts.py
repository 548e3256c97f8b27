"""A worker's model and histories through restarts, rollbacks and losses."""

import threading
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from typer.testing import CliRunner

from freshrank import Engine
from freshrank.cli.main import app
from freshrank.events import FreshrankError, Unavailable
from freshrank.learner.learner import EPOCH
from freshrank.serving.answers import Question
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.deltas import Manifest, pack
from freshrank.stream.kafka.learning import Learning
from freshrank.stream.kafka.sender import Sender
from tests.stream.rigs import events, eventually, learn, produce, send, working

RANK = Question("rank", "u1", items=[f"i{n}" for n in range(20)], time=2e9)


class Crash(Exception):
    pass


def learn_and_crash(cluster, folder):
    """Publishes all that it learns, but dies before its checkpoint; returns its last version."""

    def crash_when_idle(status):
        if not status["lag"]:
            raise Crash

    with closing(Learning(folder, cluster, threading.Event())) as learning:
        with pytest.raises(Crash):
            learning.run(until_idle=True, on_tick=crash_when_idle)
        return learning.status()["model_version"]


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


def test_after_a_lost_chunk_the_old_model_serves_until_the_next_snapshot(cluster, tmp_path, monkeypatch):
    send(cluster, events(100))
    first = learn(cluster, tmp_path)["model_version"]
    with working(cluster, tmp_path) as worker:
        before = answer_at(worker, first)
        whole = Sender.insist
        monkeypatch.setattr(Sender, "insist", lambda self, letters, stop: whole(self, letters[-1:], stop))
        send(cluster, [event for event in events(100, start=100) if event.user != RANK.user])
        learn_and_crash(cluster, tmp_path)
        eventually(lambda: worker.status()["events"] > 100 and not worker.status()["lag"])
        assert answer_at(worker, first) == before
        assert answer_at(worker, learn(cluster, tmp_path)["model_version"]) != before


def test_a_gap_is_reported_and_skipped_only_when_told_to(cluster, tmp_path):
    place, _ = send(cluster, [event for event in events(120) if event.user == "u1"])[0]
    (deleted,) = cluster.admin.delete_records([TopicPartition(*place, 4)]).values()
    deleted.result()
    gap = f"dropped offsets 0 to 3 of {place}"
    with pytest.raises(FreshrankError, match=gap):
        learn(cluster, tmp_path)
    with pytest.raises(FreshrankError, match=gap), working(cluster, tmp_path) as worker:
        eventually(lambda: worker.status()["partitions"])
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
