import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest
from aiokafka.partitioner import DefaultPartitioner
from confluent_kafka.admin import ConfigResource

from freshrank.config import load_settings
from freshrank.events import Event, FreshrankError, Unavailable
from freshrank.serving.answers import Question
from freshrank.stream.kafka.asking import ask, worker_url
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.reader import Reader
from freshrank.stream.kafka.topics import TRIMMED_MS
from tests.stream.rigs import environment, send


def test_processes_that_start_together_agree_on_the_topics(brokers):
    prefix = f"test-{uuid4().hex}"
    asked = [load_settings(brokers=brokers, topic_prefix=prefix, partitions=n) for n in (2, 3, 4)]
    with ThreadPoolExecutor() as threads:
        first, *others = threads.map(Cluster, asked)
    assert all(other.identity() == first.identity() for other in others)
    assert first.retention() == TRIMMED_MS / 1000
    (future,) = first.admin.describe_configs([ConfigResource("topic", first.items)]).values()
    assert future.result()["retention.ms"].value == "-1"


def test_users_are_placed_as_javas_partitioner_places_them(cluster):
    users = [f"{n}é{'x' * (n % 5)}" for n in range(100)]
    expected = [DefaultPartitioner()(user.encode(), [0, 1, 2], [0, 1, 2]) for user in users]
    written = send(cluster, [Event(user, "i", "click", 0) for user in users])
    assert [place.partition for place, _ in written] == expected
    assert [cluster.partition_of(user) for user in users] == expected


def test_a_partition_that_comes_back_is_not_caught_up_until_it_is_read(cluster):
    with closing(Reader(cluster)) as reader:
        for count in range(3):
            place, _ = send(cluster, [Event("ann", "i", "click", 0)])[0]
            reader.add({place: count})
            while reader.catching_up:
                reader.read(0)
            assert reader.next[place] == count + 1
            reader.remove([place])


def test_a_command_that_finds_no_broker_fails_in_one_line_without_the_password(tmp_path):
    def run(words):
        hasty = (
            "import freshrank.stream.kafka.cluster as c, freshrank.cli.main as m; c.PATIENCE = 0.5; m.main()"
        )
        command = [sys.executable, "-c", hasty, *words, "--brokers", address]
        return subprocess.run(command, env=environment(**secure), capture_output=True, text=True)

    commands = [["replay", "log.csv"], ["recommend", "u"]]
    secure = {
        "FRESHRANK_KAFKA_SECURITY": "sasl_plaintext",
        "FRESHRANK_SASL_USERNAME": "ann",
        "FRESHRANK_SASL_PASSWORD": "hunter2",
        "FRESHRANK_DATA_DIR": str(tmp_path / "data"),
    }
    with socket.socket() as refusing, ThreadPoolExecutor(len(commands)) as threads:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        for done in threads.map(run, commands):
            assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
            assert f"cannot reach Kafka at {address}" in done.stderr
            assert "hunter2" not in done.stderr
    assert not (tmp_path / "data").exists()


def test_sasl_without_a_password_is_a_mistake():
    with pytest.raises(FreshrankError, match="needs sasl_username and sasl_password"):
        Cluster(load_settings(kafka_security="sasl_ssl"))


def test_asking_with_no_agents_says_what_to_start(cluster):
    with pytest.raises(Unavailable, match="freshrank queries"):
        ask(cluster.settings, Question("recommend", "ann", 3), seconds=0.2)


def test_asking_with_a_mistyped_prefix_creates_no_topic(cluster):
    mistyped = cluster.settings.model_copy(update={"topic_prefix": f"{cluster.settings.topic_prefix}x"})
    for call in lambda: ask(mistyped, Question("recommend", "ann", 3), 0), lambda: worker_url(mistyped):
        with pytest.raises(FreshrankError, match=r"has no topic .*x\.events"):
            call()
    assert not any(name.startswith(mistyped.topic_prefix) for name in cluster.admin.list_topics().topics)


def test_asking_loads_neither_a_model_nor_faust():
    code = "import sys, freshrank.stream.kafka.asking; print({'torch', 'faust'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
