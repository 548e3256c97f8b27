"""Simulated callers, who keep a ledger of what they were told and hold every later answer to it."""

import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import httpx

from freshrank.state.ids import stable_id
from freshrank.state.store import Store
from freshrank.state.users import stored_actions
from tests.http.servers import client
from tests.soak.processes import SEED
from tests.stream.rigs import eventually

USERS = [f"u{n}" for n in range(96)]
# The user never acts and the time is fixed, so only the model can change the answer.
PROBE = {"user": "a bystander", "items": [f"i{n}" for n in range(8)], "time": 4e9}


class Traffic:
    """No user meets an item twice, so an item names an event, and each event is exactly one example.

    A history must hold the events that were acknowledged `grace` seconds before it was asked for.
    """

    def __init__(self, servers, grace=0.0):
        self.servers, self._grace = servers, grace
        self.counts, self.writing = Counter(), threading.Event()
        self._sent = Counter()
        self._acknowledged = {user: {} for user in USERS}  # item → when
        self._read = defaultdict(set)
        self._scores = {}  # by model version
        self._http, self._lock = client(""), threading.Lock()

    def __enter__(self):
        self._stop, self._giving_up = threading.Event(), False
        self._threads = ThreadPoolExecutor(4)
        steps = self.write, self.write, self._read_one, self._probe
        self._running = [self._threads.submit(self._repeat, *one) for one in enumerate(steps)]
        return self

    def __exit__(self, error, *_):
        self._giving_up = error is not None
        self._stop.set()
        self._threads.shutdown()
        for running in self._running:
            running.result()

    def goes_on(self, kind, more):
        """Waits for more of "acknowledged", "refused", "histories" or "versions"."""
        wanted = self.counts[kind] + more
        eventually(lambda: self.counts[kind] >= wanted or any(one.done() for one in self._running))

    def write(self, random):
        """A batch with ids is sent until it is acknowledged, and at times again. One without goes once."""
        with_ids, events = random.random() < 0.7, []
        with self._lock:
            for user in random.choices(USERS, k=random.randint(1, 16)):
                item, action = f"i{self._sent[user]}", random.choice(["click", "skip", "skip", "impression"])
                events.append(
                    {"user": user, "item": item, "action": action, "id": item if with_ids else None}
                )
                self._sent[user] += 1
        self.writing.set()
        receipt = self._call(random, "POST", "/v1/events", events)
        if receipt is None and with_ids:
            receipt = eventually(lambda: self._giving_up or self._call(random, "POST", "/v1/events", events))
        if self._giving_up:
            return
        with self._lock:
            self.counts["acknowledged" if receipt else "in doubt"] += len(events)
        if receipt:
            assert receipt["accepted"] + receipt["repeated"] == len(events), receipt
            for event in events:
                self._acknowledged[event["user"]][event["item"]] = time.monotonic()
            if with_ids and random.random() < 0.1:
                self._call(random, "POST", "/v1/events", events)

    def check_all(self, server):
        """For when the traffic has stopped. Waits for the learner, and returns the checked histories."""

        def settled():
            status = server.status()
            waiting = status["lag"] or status["pending"] or status.get("worker_lag")
            return not waiting and status["events"] >= self.counts["acknowledged"] and status

        server.until(settled)
        random = Random(SEED)
        histories = {user: eventually(lambda u=user: self._history(random, u, 0))[0] for user in USERS}
        stored = sum(map(len, histories.values()))
        # A Kafka worker's figures of the learner are a delta old.
        status = server.until(lambda: (status := settled()) and status["events"] >= stored and status)
        assert (status["events"], status["examples"], status["late"]) == (stored, stored, 0)
        assert len(set(self._scores.values())) > 1 and self.counts["histories"]
        print(f"{stored} events stored and learned once each; callers saw {dict(self.counts)}", flush=True)
        return histories

    def _repeat(self, number, step):
        random = Random(f"{SEED} {number} {self.counts['acknowledged']}")
        while not self._stop.wait(random.uniform(0.05, 0.25)):
            step(random)

    def _call(self, random, method, path, body=None):
        """The reply, or None after a failure that callers are told to retry."""
        try:
            reply = self._http.request(method, random.choice(self.servers).url + path, json=body)
        except httpx.TransportError:
            self.counts["unreachable"] += 1
            return None
        if reply.status_code in (429, 503):
            self.counts["refused"] += 1
            return None
        assert reply.status_code == 200, reply.text
        return reply.json()

    def _read_one(self, random):
        self._history(random, random.choice(USERS), self._grace)

    def _history(self, random, user, grace):
        """A tuple of the user's items, or None. What was once read must stay too, however young."""
        limit, acknowledged = time.monotonic() - grace, self._acknowledged[user].copy()
        due = {item for item, at in acknowledged.items() if at <= limit or item in self._read[user]}
        if (reply := self._call(random, "GET", f"/v1/users/{user}/history")) is None:
            return None
        items = [event["item"] for event in reply["events"]]
        assert not [item for item, count in Counter(items).items() if count > 1], f"{user} has doubles"
        assert not due - set(items), f"{user} lacks {due - set(items)}"
        assert set(items) <= {f"i{n}" for n in range(self._sent[user])}
        self._read[user] = set(items)
        self.counts["histories"] += 1
        return (items,)

    def _probe(self, random):
        if answer := self._call(random, "POST", "/v1/rank", PROBE):
            version = answer["model_version"]
            scores = tuple(sorted((one["item"], one["score"]) for one in answer["items"]))
            assert self._scores.setdefault(version, scores) == scores, f"version {version} has two models"
            self.counts["versions"] = len(self._scores)


def assert_learner_holds(folder, histories):
    """Totals could hide a skipped event behind a doubled one; the stopped learner's own histories cannot."""
    with closing(Store(folder / "learner")) as store:
        for user, items in histories.items():
            held = stored_actions(store, stable_id(user))["item"].tolist()
            assert sorted(held) == sorted(map(stable_id, items)), user
