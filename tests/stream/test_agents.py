"""The query agents, in front of a pretend worker that holds back one user's answer."""

import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from freshrank.stream.kafka.relay import Query, Relay
from tests.stream.rigs import BIN, environment, eventually, produce, read_all

CODECS = {"gzip", "snappy", "lz4", "zstd"}


@pytest.fixture
def worker():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.asked.append((self.path, body))
            user = body.get("user")
            if user == "slow":
                server.release.wait()
            items = [{"item": "x" * 200, "score": 1}] * (10_000 if user == "greedy" else 1)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"items": items, "model_version": 1, "request_id": "r"}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.release, server.asked = threading.Event(), []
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


def test_the_relay_passes_on_every_rule_and_counts_what_came_of_each_query(cluster, worker):
    relay = Relay(cluster, None, f"http://127.0.0.1:{worker.server_port}")
    fields = {"item": "i", "recent": [], "categories": ["hats"], "offset": 0, "k": 3, "exclude_seen": False}
    messages = [json.dumps(one).encode() for one in ({"kind": "similar"} | fields, {"user": "u", "k": -1})]
    queries = [Query.open(message, "id") for message in (*messages, b"[]")]
    replies = [json.loads(relay.reply(query)) for query in queries]
    assert worker.asked == [("/v1/similar", fields)] and queries[0].agent == "matching"
    assert replies[0]["items"] and replies[0]["fallback"] is None
    rejected = {"bad k": 1, replies[2]["reason"]: 1}
    assert relay.status() == {"queries_answered": 1, "queries_failed": 2, "rejected": rejected}


def test_the_relay_sends_nothing_through_the_environments_proxy(cluster, worker, monkeypatch):
    # The pretend worker is the proxy too, and a request that came by proxy names its whole URL.
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{worker.server_port}")
    monkeypatch.setenv("no_proxy", "")
    # A spelling of 127.0.0.1 that the client takes for another machine.
    Relay(cluster, "key", f"http://127.1:{worker.server_port}").reply(Query.open(b'{"user": "u"}', "id"))
    assert [path for path, _ in worker.asked] == ["/v1/recommend"]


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

    for codec in CODECS:  # a producer compresses only a batch that it shrinks
        query = {
            "value": {"id": codec, "kind": "rank", "user": "u", "items": ["item"] * 1000},
            "partition": 1,
        }
        produce(cluster, cluster.queries, [query], **{"compression.type": codec})
    eventually(lambda: answers().keys() >= CODECS)

    agents.send_signal(signal.SIGTERM)
    worker.release.set()
    assert agents.wait() == 0
    assert answers()["slow"]["model_version"] == 1
