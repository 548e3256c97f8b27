"""A million users and items and 20 million simulated events, through real processes on default settings.

Training on all of them takes hours, so only the first FRESHRANK_TEST_TAUGHT are trained on, which gives
every user a row. The rest come late: they fill the learner's and the worker's histories, and teach nothing.
"""

import os
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

import httpx
import msgspec
import pytest

from tests.soak.scale import catalog, stream
from tests.stream.rigs import BIN, environment, eventually, free_port

IDS = int(os.environ.get("FRESHRANK_TEST_IDS", 1_000_000))
EVENTS = int(os.environ.get("FRESHRANK_TEST_EVENTS", 20_000_000))
TAUGHT = int(os.environ.get("FRESHRANK_TEST_TAUGHT", 1_500_000))
GB = 1e9
pytestmark = pytest.mark.skipif(os.environ.get("FRESHRANK_TEST_SOAK") != "1", reason="for make soak")


class Deployment(ExitStack):
    """Its processes, of which one serves HTTP."""

    def __init__(self, folder, **variables):
        super().__init__()
        self._folder, self.processes, port = folder, {}, free_port()
        self._variables = variables | {"FRESHRANK_PORT": str(port)}
        self.http = self.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False)
        )

    def start(self, name):
        command = [BIN / "freshrank", name, "--data-dir", self._folder / name]
        self.processes[name] = self.enter_context(
            subprocess.Popen(command, env=environment(**self._variables))
        )
        self.callback(self.processes[name].kill)

    def until_ready(self):
        def ready():
            with suppress(httpx.TransportError):
                return self.http.get("/ready").is_success

        eventually(ready)

    def memory(self, field):
        """Each process's resident bytes: VmRSS now, or VmHWM at its peak."""
        found = {}
        for name, process in self.processes.items():
            assert process.poll() is None, f"the {name} has stopped"
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            found[name] = 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))
        return found

    def post(self, path, records):
        while (reply := self.http.post(path, content=msgspec.json.encode(records))).status_code == 503:
            time.sleep(1)
        assert reply.json()["accepted"] == len(records), reply.text

    def wait_for_learner(self, events):
        while self.http.get("/v1/status").json().get("events", 0) < events:
            self.memory("VmRSS")
            time.sleep(0.5)

    def report(self, label):
        now, peaks = self.memory("VmRSS"), self.memory("VmHWM")
        sizes = (f"{name} {now[name] / GB:.2f} GB (peak {peaks[name] / GB:.2f})" for name in now)
        print(f"{label}: {', '.join(sizes)}", flush=True)
        return now


def fill(deployment, most):
    deployment.until_ready()
    for items in catalog(IDS):
        deployment.post("/v1/items", items)
    sent, samples = 0, []
    for events in chain(stream(IDS, IDS, TAUGHT), stream(IDS, IDS, EVENTS - TAUGHT, TAUGHT, late=True)):
        deployment.post("/v1/events", events)
        sent += len(events)
        if sent % (EVENTS // 40) < len(events):
            deployment.wait_for_learner(sent - EVENTS // 40)
            assert (
                len(deployment.http.post("/v1/recommend", json={"user": events[-1]["user"]}).json()["items"])
                == 10
            )
            samples.append(deployment.report(f"{sent:,} events"))
    deployment.wait_for_learner(EVENTS)
    status = deployment.http.get("/v1/status").json()
    print({name: status[name] for name in ("events", "late", "over_quota", "examples", "auc")})
    assert (status["events"], status["late"]) == (EVENTS, EVENTS - TAUGHT)
    deployment.report("at the end")
    for name, peak in deployment.memory("VmHWM").items():
        assert peak < most, name
        third, last = (max(sample[name] for sample in part) for part in (samples[-20:-10], samples[-10:]))
        assert last < 1.03 * third, f"the {name} still grows"


def test_the_learner_and_a_worker_stay_under_3_gb_and_flat(brokers, tmp_path):
    settings = {"FRESHRANK_BROKERS": brokers, "FRESHRANK_TOPIC_PREFIX": uuid.uuid4().hex}
    with Deployment(tmp_path, **settings) as deployment:
        deployment.start("learner")
        deployment.start("worker")
        fill(deployment, 3 * GB)
        # A worker holds two models while it changes to a restarted learner's.
        version = deployment.http.get("/v1/status").json()["model_version"]
        deployment.processes["learner"].kill()
        deployment.processes["learner"].wait()
        deployment.start("learner")
        deployment.post("/v1/events", next(stream(IDS, IDS, 5000, EVENTS)))
        deployment.wait_for_learner(EVENTS + 5000)
        eventually(
            lambda: deployment.http.get("/v1/status").json()["model_version"] // 10**9 > version // 10**9
        )
        deployment.report("after the learner's restart")
        assert max(deployment.memory("VmHWM").values()) < 3 * GB


def test_the_embedded_server_stays_under_3_gib_and_flat(tmp_path):
    """It holds the model twice, and its peak is a little over 3 × 10⁹ bytes."""
    with Deployment(tmp_path) as deployment:
        deployment.start("serve")
        fill(deployment, 3 * 2**30)
