"""What other producers write, well or badly, through a learner and a worker."""

import json

from confluent_kafka import Producer

from freshrank.events import Item
from freshrank.serving.answers import Question
from tests.stream.rigs import events, eventually, learn, produce, read_all, send, working


def test_malformed_messages_are_counted_and_kept_and_stop_nothing(cluster, tmp_path):
    home = cluster.partition_of("ann")
    bad = [
        {"value": b"{cut off"},
        {"value": b'{"user": "\xff"}'},
        {"value": None},
        {"value": b"[" * 100_000},
        {"value": b"[1]"},
        {"value": {"user": "ann"}},
        {"value": {"user": "ann", "item": "x", "time": "soon"}},
        {"value": {"user": "ann"}, "headers": {"freshrank-kind": "wish"}},
        {"value": {"user": "ann"}, "headers": {"freshrank-kind": "profile", "freshrank-format": "2"}},
    ]
    good = [{"value": {"user": "ann", "item": item}} for item in ("before", "after")]
    produce(cluster, cluster.events, [one | {"partition": home} for one in (good[0], *bad, good[1])])
    produce(cluster, cluster.items, [{"value": {"category": "hats"}}, {"value": {"item": "hat"}}])

    status = learn(cluster, tmp_path)
    assert status["events"] == 2
    assert status["rejected"] == {
        "not JSON": 4,
        "not an object": 1,
        "missing item": 2,
        "bad time": 1,
        "unknown kind": 1,
        "unknown format": 1,
    }
    assert learn(cluster, tmp_path)["rejected"] == status["rejected"]
    with working(cluster, tmp_path) as worker:
        eventually(worker.ready)
        assert [event.item for event in worker.history("ann")] == ["before", "after"]
        huge = {"user": "ann", "item": "x", "context": {"words": ["x" * 8000] * 200}}
        receipt = worker.ingest([{"item": "x"}, huge])
        assert [(one.index, one.reason) for one in receipt.rejected] == [
            (0, "missing user"),
            (1, "too large"),
        ]
        assert worker.status()["rejected"] == status["rejected"] | {"missing user": 1, "too large": 1}
    letters = [json.loads(message.value()) for message in read_all(cluster, cluster.dead_letters)]
    assert len(letters) == 12
    origin = f"{cluster.events}/{home}/1"
    assert {"format": 1, "reason": "not JSON", "origin": origin, "record": "{cut off"} in letters


def test_keyless_and_misplaced_events_reach_their_history_once(cluster, tmp_path):
    messages = [
        {"value": {"user": "ann", "item": f"i{n}"}, "partition": n, "timestamp": 1_700_000_000_000 + n * 1000}
        for n in range(3)
    ]
    produce(cluster, cluster.events, messages)
    expected = [(f"i{n}", 1_700_000_000 + n, f"kafka-{n}-0") for n in range(3)]
    for folder in "first", "a new worker that reads the log again":
        with working(cluster, tmp_path / folder) as worker:
            eventually(lambda: len(worker.history("ann")) == 3 and not worker.status()["worker_lag"])
            assert [(event.item, event.time, event.id) for event in worker.history("ann")] == expected
    assert len(read_all(cluster, cluster.events)) == 5
    status = learn(cluster, tmp_path)
    assert (status["events"], status["repeated"]) == (3, 0)


def test_transactions_are_neither_gaps_nor_lag(cluster, tmp_path):
    producer = Producer({"bootstrap.servers": cluster.settings.brokers, "transactional.id": cluster.events})
    producer.init_transactions(30)
    for item in "kept", "aborted", "also kept":
        producer.begin_transaction()
        value = json.dumps({"user": "ann", "item": item})
        producer.produce(cluster.events, value, partition=cluster.partition_of("ann"))
        producer.flush()
        producer.abort_transaction() if item == "aborted" else producer.commit_transaction()
    with working(cluster, tmp_path) as worker:
        eventually(lambda: [event.item for event in worker.history("ann")] == ["kept", "also kept"])
    status = learn(cluster, tmp_path)
    assert (status["events"], status["lag"], status["lost"]) == (2, 0, 0)


def test_writes_through_a_worker_count_at_once(cluster, tmp_path):
    send(cluster, [Item("secret", {}, hidden=True), *events(60)])
    learn(cluster, tmp_path)
    with working(cluster, tmp_path) as worker:
        eventually(worker.ready)
        click = {"user": "new", "item": "i7", "id": "one", "context": {"surface": "home"}}
        receipt = worker.ingest([click, click])
        assert (receipt.accepted, receipt.repeated) == (1, 1)
        assert [(event.item, event.context) for event in worker.history("new")] == [("i7", click["context"])]

        assert worker.answer(Question("recommend", "profiled", 3)).fallback == "trending"
        assert worker.put_users([{"user": "profiled", "age": 30}]).accepted == 1
        assert worker.answer(Question("recommend", "profiled", 3)).fallback is None

        worker.delete_user("u1")
        assert worker.history("u1") == []

        worker.put_items([{"item": "fresh", "category": "hats"}, {"item": "i7", "hidden": True}])
        produce(cluster, cluster.items, [{"key": "i14", "value": None}])
        version = learn(cluster, tmp_path)["model_version"]
        eventually(lambda: worker.status()["model_version"] == version)
        offered = {one.item for one in worker.answer(Question("match", "nobody", 1000)).items}
        assert offered & {"fresh", "i7", "i14", "i21", "secret"} == {"fresh", "i21"}
