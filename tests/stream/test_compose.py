"""The compose file, and its own commands run as processes. No container is started."""

import json
import re
import signal
import subprocess
from pathlib import Path
from uuid import uuid4

import httpx
import pytest
import yaml

from freshrank.config import load_settings
from freshrank.events import Unavailable
from freshrank.learner.learner import EPOCH
from freshrank.serving.answers import Question
from freshrank.stream.kafka.asking import ask
from freshrank.stream.kafka.cluster import Cluster
from tests.compose import compose_client
from tests.kafka_broker import POM
from tests.stream.rigs import (
    environment,
    events,
    eventually,
    free_port,
    freshrank,
    produce,
    read_all,
    working,
)

ROOT = Path(__file__).resolve().parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1])
LOG = events(1200)
HTTP = httpx.Client(trust_env=False, timeout=60)
USERS = sorted({event.user for event in LOG})


def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    output = subprocess.check_output(
        [*compose_client(), "--profile", "*", "config", "--format", "json"], cwd=ROOT
    )
    services = json.loads(output)["services"]
    assert set(services) == {"kafka", "learner", "worker", "queries", "index", "replay"}
    assert {port["host_ip"] for one in services.values() for port in one.get("ports", ())} == {"127.0.0.1"}
    assert all("healthcheck" in one for name, one in services.items() if name not in ("index", "replay"))
    tested = re.search(r"kafka_2.13</artifactId>\s*<version>(.*?)<", POM.read_text())[1]
    assert services["kafka"]["image"] == f"apache/kafka:{tested}"


class Container:
    """A service as a process. Its volumes are folders, so it shares only what the file says it shares."""

    def __init__(self, stack, name, **own_volumes):
        self.service, self.port = SERVICES[name], free_port()
        self.output = stack.folder / f"{name}-{self.port}.log"
        self.paths = {path: stack.folder / f"{name}-own{path}" for path in ("/data", "/snapshots", "/keys")}
        for volume in self.service["volumes"]:
            source, target = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", volume).split(":")[:2]
            self.paths[target] = stack.folder / own_volumes.get(source, source)
        for path in self.paths.values():
            path.mkdir(parents=True, exist_ok=True)
        given = {key: self._local(str(value)) for key, value in self.service["environment"].items() if value}
        addresses = {"FRESHRANK_HOST": "127.0.0.1", "FRESHRANK_PORT": str(self.port)}
        if "FRESHRANK_METRICS_PORT" in given:
            addresses["FRESHRANK_METRICS_PORT"] = str(self.port)
        self.env = environment(**given | stack.variables | addresses)
        stack.containers.append(self)
        command = map(self._local, self.service.get("entrypoint", ENTRYPOINT) + self.service["command"])
        folder = self.paths[self.service.get("working_dir", "/data")]
        with self.output.open("a") as output:
            self.process = subprocess.Popen(
                [*command], env=self.env, cwd=folder, stdout=output, stderr=output
            )

    def healthy(self):
        assert self.process.poll() is None, self.output.read_text()
        # The worker's check starts Python, which would take the CPU from the start that it waits for.
        if self.service is SERVICES["worker"]:
            try:
                HTTP.get(f"http://127.0.0.1:{self.port}/ready").raise_for_status()
            except httpx.HTTPError:
                return False
        kind, *words = map(self._local, self.service["healthcheck"]["test"])
        return not subprocess.run(
            words, shell=kind == "CMD-SHELL", env=self.env, capture_output=True
        ).returncode

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait()

    def headers(self):
        return {"authorization": f"Bearer {(self.paths['/keys'] / 'api-key').read_text().strip()}"}

    def metric(self, name):
        url = f"http://127.0.0.1:{self.port}/metrics"
        assert HTTP.get(url).status_code == 401
        page = HTTP.get(url, headers=self.headers()).text
        return float(re.search(rf"^freshrank_{name}(?:_total)? (.*)", page, re.M)[1])

    def call(self, path, body=None):
        url = f"http://127.0.0.1:{self.port}/v1/{path}"
        reply = HTTP.request("GET" if body is None else "POST", url, json=body, headers=self.headers())
        if reply.status_code == 503:
            raise Unavailable(reply.text)
        return reply.raise_for_status().json()

    def histories(self, users):
        replies = eventually(lambda: [self.call(f"users/{user}/history") for user in users])
        return [[event["item"] for event in reply["events"]] for reply in replies]

    def _local(self, text):
        return re.sub("|".join(self.paths), lambda found: str(self.paths[found[0]]), text)


class Stack:
    def __init__(self, folder, brokers):
        self.folder, self.containers, prefix = folder, [], f"test-{uuid4().hex}"
        self.variables = {"FRESHRANK_BROKERS": brokers, "FRESHRANK_TOPIC_PREFIX": prefix}
        self.settings = load_settings(brokers=brokers, topic_prefix=prefix)

    def replay(self):
        replay = Container(self, "replay")
        assert replay.process.wait() == 0, replay.output.read_text()

    def settle(self, **expected):
        """The worker's status, once it has these figures."""

        def settled():
            status = self.worker.call("status")
            return (expected | {"lag": 0, "worker_lag": 0}).items() <= status.items() and status

        return eventually(settled)


@pytest.fixture(scope="module")
def stack(brokers, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("compose"), brokers)
    (stack.folder / "logs").mkdir()
    rows = [f"{event.user},{event.item},{event.action},{event.time:.0f}\n" for event in LOG]
    (stack.folder / "logs" / "log.csv").write_text("user,item,action,time\n" + "".join(rows))
    try:
        stack.queries, stack.worker, stack.learner = (
            Container(stack, name) for name in ("queries", "worker", "learner")
        )
        stack.replay()
        for container in stack.queries, stack.learner, stack.worker:
            eventually(container.healthy)
        stack.settle(events=len(LOG))
        yield stack
    finally:
        for container in stack.containers:
            container.stop(signal.SIGKILL)


def logged(user):
    return [event.item for event in LOG if event.user == user]


def test_replaying_again_counts_each_event_once(stack):
    before = stack.settle()
    stack.replay()
    assert stack.settle(repeated=len(LOG))["events"] == before["events"]
    assert stack.worker.histories(USERS) == list(map(logged, USERS))


def test_the_agents_answer_as_the_worker_does_and_never_stay_silent(stack):
    asked = {
        "rank": {"user": "u1", "items": ["i1", "i2", "unheard of"], "time": 2e9},
        "match": {"user": "u2", "k": 5, "time": 2e9, "exclude_seen": False},
        "recommend": {"recent": ["i1", "i2"], "exclude": ["i3"], "offset": 1, "explain": True, "time": 2e9},
        "similar": {"item": "i1", "k": 3, "exclude_categories": ["none"], "max_per_category": 1, "time": 2e9},
    }
    queries = [
        b"not JSON",
        {"id": "no user", "kind": "match"},
        {"id": "odd kind", "kind": ["guess"], "user": "u1"},
        *({"id": kind, "kind": kind, **fields} for kind, fields in asked.items()),
    ]
    cluster = Cluster(stack.settings)
    produce(cluster, cluster.queries, [{"value": query, "partition": 0} for query in queries])
    eventually(lambda: len(read_all(cluster, cluster.answers)) >= len(queries))
    answers = {one.key().decode(): json.loads(one.value()) for one in read_all(cluster, cluster.answers)}
    assert {key: answer.get("reason") for key, answer in answers.items()} == {
        "kafka-0-0": "not JSON",
        "no user": "missing user",
        "odd kind": "bad kind",
        **dict.fromkeys(asked),
    }
    for kind, fields in asked.items():
        assert answers[kind]["items"] == stack.worker.call(kind, fields)["items"] != []
    assert answers["recommend"]["items"][0]["explanation"]

    assert stack.queries.metric("queries_answered") == len(asked)
    eventually(lambda: stack.learner.metric("events") == len(LOG))

    done = freshrank("recommend", "a stranger", "-k", 4, "--json", **stack.variables)
    assert done.returncode == 0, done.stderr
    assert (len(json.loads(done.stdout)["items"]), json.loads(done.stdout)["fallback"]) == (4, "trending")


def test_one_click_changes_that_users_next_answer_and_harms_no_one_elses(stack):
    def top(user):
        question = {"user": user, "k": 10, "exclude_seen": False}
        return {one["item"]: one["score"] for one in stack.worker.call("match", question)["items"]}

    before, learned = {user: top(user) for user in USERS}, stack.settle()
    assert stack.worker.call("events", [{"user": "u0", "item": "i5"}])["accepted"] == 1
    assert top("u0") != before["u0"]
    assert stack.worker.histories(["u0"]) == [[*logged("u0"), "i5"]]

    assert stack.settle(events=learned["events"] + 1)["model_version"] > learned["model_version"]
    assert min(len(top(user).keys() & before[user]) for user in USERS if user != "u0") >= 7
    # A click stamped today, after a log of 2001, must not make the rest of that log late.
    stack.worker.call("events", [{"user": "late?", "item": "i5", "time": LOG[-1].time}])
    assert stack.settle(events=learned["events"] + 2)["late"] == 0


def test_two_workers_forward_and_one_survives_the_other_being_killed(stack):
    first, second = stack.worker, Container(stack, "worker", worker="second worker")
    eventually(lambda: second.healthy() and len(second.call("status")["partitions"]) == 3)
    assert len(first.call("status")["partitions"]) == 3
    cluster, users = Cluster(stack.settings), [f"buyer{n}" for n in range(24)]
    assert len(set(map(cluster.partition_of, users))) == 6
    for worker in first, second:
        assert worker.histories(USERS[1:]) == [*map(logged, USERS[1:])]
        assert all(worker.call("recommend", {"user": user, "exclude_seen": False})["items"] for user in USERS)

    for turn in range(20):
        first.call("events", [{"user": user, "item": f"i{turn}"} for user in users])
        if turn == 10:
            second.stop(signal.SIGKILL)
    expected = [[f"i{turn}" for turn in range(20)]] * len(users)
    assert first.histories(users) == expected

    # The killed worker's folder, opened by the group's only member, so that all of it is checked.
    assert first.stop() == 0
    with working(cluster, second.paths["/data"]) as revived:
        eventually(revived.ready)
        assert [[event.item for event in revived.history(user)] for user in users] == expected
        assert revived.status()["worker_stored"] < len(LOG) + 20 * len(users)  # it went on from its offsets


def test_sigterm_ends_each_process_cleanly(stack):
    assert stack.worker.stop() == 0
    stack.learner.process.terminate()
    with pytest.raises(Unavailable, match=r"cannot reach http|no worker owns"):
        ask(stack.settings, Question("recommend", "u1", 3))
    assert (stack.queries.stop(), stack.learner.process.wait()) == (0, 0)
    assert int((stack.folder / "snapshots" / "latest").read_text()) > EPOCH
    assert len(list((stack.folder / "snapshots" / "histories").glob("*/*/*.histories"))) >= 6
    for container in stack.containers:
        assert "Traceback" not in container.output.read_text()
