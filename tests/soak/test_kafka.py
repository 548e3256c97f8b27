"""The learner and the workers, as real processes under load on a real Kafka."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from freshrank.config import Settings
from freshrank.events import Item
from freshrank.learner.learner import EPOCH
from freshrank.stream.kafka.cluster import Cluster
from tests.soak.processes import LONG, kill_again_and_again
from tests.soak.traffic import Traffic, assert_learner_holds
from tests.stream.rigs import send

# For a write through one worker to reach the history at another.
GRACE = 10
PARTITIONS = list(range(6))


@pytest.fixture
def prefix():
    return f"soak-{uuid4().hex}"


@pytest.fixture
def cluster(brokers, prefix):
    return Cluster(Settings(brokers=brokers, topic_prefix=prefix))


@pytest.fixture
def member(command, brokers, prefix):
    """Makes the commands of one new cluster."""
    return lambda *arguments: command(*arguments, "--brokers", brokers, "--topic-prefix", prefix)


def share_out(workers):
    def settled():
        owned = [worker.status()["partitions"] for worker in workers]
        return all(owned) and sorted(one for some in owned for one in some) == PARTITIONS and owned

    print(f"{len(workers)} workers own {workers[0].until(settled)}", flush=True)


def test_kills_and_moves_lose_and_double_nothing(member, tmp_path):
    folder = tmp_path / "learner"
    learner = member("learner", "--data-dir", folder)
    workers = [member("worker", "--data-dir", tmp_path / name, "--history-interval", 3) for name in "abc"]
    first, *others = workers
    first.start()
    with Traffic([first], GRACE) as traffic:
        traffic.goes_on("acknowledged", 100)  # before there is any learner
        assert first.http.get("/ready").status_code == 503
        learner.start().until_up()
        first.until_up()
        traffic.goes_on("versions", 2)

        # At once, so that each also dies while the other is down or starting.
        with ThreadPoolExecutor() as threads:
            killing = [
                threads.submit(kill_again_and_again, name, one, folder / "snapshots", traffic)
                for name, one in (("worker", first), ("learner", learner))
            ]
        for one in killing:
            one.result()
        traffic.goes_on("versions", 2)

        for _ in range(5 if LONG else 1):
            traffic.servers = workers
            for worker in others:
                worker.start()
            share_out(workers)
            traffic.goes_on("histories", 20)
            # A newcomer stays, so every history must have moved.
            first, *others = workers = [*others, first]
            assert [worker.end(signal.SIGTERM) for worker in others] == [0, 0]
            traffic.servers = [first]
            share_out([first])
            traffic.goes_on("histories", 10)
    histories = traffic.check_all(first)
    assert learner.end(signal.SIGTERM) == 0
    assert_learner_holds(folder, histories)


def test_a_full_disk_stops_each_with_its_cause_and_a_restart_or_a_backup_recovers(
    member, cluster, disk, tmp_path
):
    folder, snapshots, backup = tmp_path / "learner", disk.path / "snapshots", tmp_path / "backup"
    learner = member("learner", "--data-dir", folder, "--snapshots", snapshots).start()
    learner.until_up()
    worker = member("worker", "--data-dir", disk.path / "worker").start()
    with Traffic([worker], GRACE) as traffic:
        traffic.goes_on("versions", 3)
        disk.fill()
        assert worker.end() == 1
        # With no worker there are no more events, so items must bring on the learner's next checkpoint.
        send(cluster, [Item(f"unseen-{n}", {}) for n in range(200)])
        for one in learner, worker:
            assert one.end() == 1 and "No space left" in one.said().splitlines()[-1], one.said()
        shutil.copytree(folder, backup / "folder")
        shutil.copytree(snapshots, backup / "snapshots")
        disk.free()
        learner.start()
        worker.start().until_up()
        traffic.goes_on("versions", 3)
    histories = traffic.check_all(worker)
    deleted = max(histories, key=lambda user: len(histories[user]))
    assert worker.http.delete(f"/v1/users/{deleted}").is_success
    assert learner.end(signal.SIGTERM) == 0

    # The restore of docs/operations.md. The deletion came after the backup, and Kafka still has it.
    version = worker.status()["model_version"]
    shutil.rmtree(folder)
    shutil.copytree(backup / "folder", folder)
    shutil.copytree(backup / "snapshots", snapshots, dirs_exist_ok=True)
    restored = member("learner", "--data-dir", folder, "--snapshots", snapshots, "--until-idle").start()
    assert restored.end() == 0
    assert_learner_holds(folder, histories | {deleted: []})
    worker.until(lambda: worker.status()["model_version"] // EPOCH > version // EPOCH)
