"""The query agents, in front of a pretend worker that holds back one user's answer."""

import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from tests.stream.rigs import BIN, environment, eventually, produce, read_all


@pytest.fixture
def worker():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            user = json.loads(self.rfile.read(int(self.headers["content-length"])))["user"]
            if user == "slow":
                server.release.wait()
            items = [{"item": "x" * 200, "score": 1}] * (10_000 if user == "greedy" else 1)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"items": items, "model_version": 1, "request_id": "r"}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.release = threading.Event()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.release.set()
        server.shutdown()


@pytest.fixture
def agents(cluster, worker):
    settings = cluster.settings
    env = environment(FRESHRANK_BROKERS=settings.brokers, FRESHRANK_TOPIC_PREFIX=settings.topic_prefix)
    command = [BIN / "freshrank", "queries", "--url", f"http://127.0.0.1:{worker.server_port}"]
    with subprocess.Popen(command, env=env) as process:
        yield process
        process.kill()


def test_a_slow_query_blocks_no_other_and_is_not_acknowledged_before_its_answer(cluster, worker, agents):
    def ask(partition, *users):
        queries = [{"value": {"id": user, "user": user}, "partition": partition} for user in users]
        produce(cluster, cluster.queries, queries)

    def answers():
        return {one.key().decode(): json.loads(one.value()) for one in read_all(cluster, cluster.answers)}

    def acknowledged():
        group = ConsumerGroupTopicPartitions(cluster.name("ranking"))
        (offsets,) = cluster.admin.list_consumer_group_offsets([group]).values()
        return {one.partition: one.offset for one in offsets.result().topic_partitions}

    others = ["greedy", *(f"u{n}" for n in range(100))]
    ask(0, "first", "slow", *others)
    eventually(lambda: answers().keys() == {"first", *others})
    assert answers()["greedy"]["reason"] == "too large"
    for turn in 1, 2:  # so that two rounds of commits have passed
        ask(1, f"later{turn}")
        eventually(lambda turn=turn: acknowledged().get(1) == turn)
    assert acknowledged()[0] == 1

    agents.send_signal(signal.SIGTERM)
    worker.release.set()
    assert agents.wait() == 0
    assert answers()["slow"]["model_version"] == 1
