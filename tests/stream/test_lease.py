"""One learner at a time, and no version twice."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from freshrank.events import FreshrankError
from freshrank.learner.learner import EPOCH
from freshrank.stream.kafka.cluster import MEMBERSHIP
from freshrank.stream.kafka.learning import Learning
from freshrank.stream.kafka.lease import Lease
from tests.stream.rigs import events, eventually, learn, learning, read_all, send

HOLDER = """
import sys, threading
from freshrank.config import load_settings
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.lease import Lease

lease = Lease(Cluster(load_settings(brokers=sys.argv[1], topic_prefix=sys.argv[2])), threading.Event())
try:
    for _ in range(2):
        lease.hold()
        print("held", flush=True)
        input()
finally:
    lease.close()
"""


def test_a_second_learner_is_refused_before_it_touches_anything(cluster, tmp_path):
    told = {}
    with learning(cluster, tmp_path / "first", told.update):
        with pytest.raises(FreshrankError, match="another learner is running"):
            learn(cluster, tmp_path / "second")
        assert not (tmp_path / "second").exists()
        send(cluster, events(20))
        eventually(lambda: told.get("events") == 20)
    assert told["model_version"] // EPOCH == 1


def test_of_learners_that_start_together_one_gets_the_lease(cluster):
    leases = [Lease(cluster, threading.Event()) for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        errors = [attempt.exception() for attempt in [threads.submit(lease.hold) for lease in leases]]
        list(threads.map(Lease.close, leases))
    assert sorted("another learner is running" in str(error) for error in errors) == [False, True, True]
    assert None in errors


def test_a_member_that_has_the_partition_but_never_renews_is_waited_out(cluster):
    """As one that was killed while it joined."""
    config = cluster.config() | MEMBERSHIP | {"group.id": cluster.name("learner")}
    with closing(Consumer(config)) as ghost:
        ghost.subscribe([cluster.deltas])
        eventually(lambda: ghost.poll(0) or ghost.assignment())
        with closing(Lease(cluster, threading.Event())) as lease:
            eventually(lambda: ghost.poll(0) or lease._last_seen is not None)
            ghost.close()
            lease.hold()


@pytest.mark.parametrize("gone", [False, True], ids=["the other still runs", "the other came and went"])
def test_a_paused_learner_that_was_replaced_gives_up(cluster, gone):
    command = [sys.executable, "-c", HOLDER, cluster.settings.brokers, cluster.settings.topic_prefix]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as paused:
        try:
            assert paused.stdout.readline() == "held\n"
            paused.send_signal(signal.SIGSTOP)
            with closing(Lease(cluster, threading.Event())) as lease:
                lease.hold()
                if gone:
                    lease.close()
                paused.send_signal(signal.SIGCONT)
                output, errors = paused.communicate("\n\n", timeout=120)
                assert output == "" and "another learner has taken over" in errors
                if not gone:
                    lease.hold()
        finally:
            paused.kill()


def test_a_learner_that_loses_the_lease_leaves_the_snapshots_and_the_topic_alone(
    cluster, tmp_path, monkeypatch
):
    def refuse(self):
        raise FreshrankError("taken over")

    told = {}
    with pytest.raises(FreshrankError, match="taken over"), learning(cluster, tmp_path, told.update):
        send(cluster, events(20))
        eventually(lambda: told.get("events") == 20 and not told["lag"])
        monkeypatch.setattr(Lease, "hold", refuse)
        files, messages = set((tmp_path / "snapshots").iterdir()), len(read_all(cluster, cluster.deltas))
    assert set((tmp_path / "snapshots").iterdir()) == files
    assert len(read_all(cluster, cluster.deltas)) == messages


def test_a_learner_with_a_new_or_an_old_folder_reuses_no_version(cluster, tmp_path):
    def epoch(folder, start):
        send(cluster, events(20, start))
        return learn(cluster, tmp_path / folder)["model_version"] // EPOCH

    assert [epoch("a", 0), epoch("a", 20), epoch("b", 40)] == [1, 2, 3]
    # It announces its old version, and stops. The highest must not be forgotten for that.
    Learning(tmp_path / "a", cluster, threading.Event()).close()
    assert epoch("c", 60) == 4
