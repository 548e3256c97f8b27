"""Rules, visitors, export and status on a cluster of two workers."""

import csv
import json
from contextlib import ExitStack

from freshrank.events import Item
from freshrank.stream.kafka.relay import Query, Relay
from tests.http.servers import in_thread
from tests.stream.rigs import events, eventually, free_port, freshrank, learn, send, working


def test_a_cluster_answers_a_visitor_and_exports_every_partition(cluster, tmp_path):
    items = [Item(f"i{n}", {"category": ["all", f"c{n % 4}"], "title": f"Title {n}"}) for n in range(53)]
    send(cluster, items + events(150))
    learn(cluster, tmp_path / "learner")
    with ExitStack() as running:
        workers = []
        for name in "ab":
            port = free_port()
            workers.append(
                running.enter_context(working(cluster, tmp_path / name, f"http://127.0.0.1:{port}"))
            )
            running.enter_context(in_thread(workers[-1], port=port))
        eventually(lambda: all(worker.ready() and worker.status()["partitions"] for worker in workers))

        relay, fields = Relay(cluster, None, None), {"recent": ["i1"], "categories": ["c1"], "explain": True}
        query = Query.open(json.dumps(fields).encode(), "id")
        answer = eventually(lambda: "items" in (reply := json.loads(relay.reply(query))) and reply)
        assert [int(one["item"][1:]) % 4 for one in answer["items"]] == [1] * 10
        assert answer["catalog"]["i1"] == {"title": "Title 1", "categories": ["all", "c1"]}

        flags = "--brokers", cluster.settings.brokers, "--topic-prefix", cluster.settings.topic_prefix
        done = freshrank("export", "--out", tmp_path / "top.csv", "-k", 2, *flags)
        assert done.returncode == 0, done.stderr
        with (tmp_path / "top.csv").open() as file:
            assert sorted(row["user"] for row in csv.DictReader(file)) == sorted(
                2 * [f"u{n}" for n in range(12)]
            )
        assert json.loads(freshrank("status", "--json", *flags).stdout)["events"] == 150
