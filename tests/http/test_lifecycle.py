import signal
import socket
import subprocess
import sys

import httpx
import pytest

from freshrank import Engine
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.learner.snapshots import Snapshots
from freshrank.serving.http.access import key_headers
from freshrank.serving.http.server import bind, serve
from tests.http.servers import PATIENCE, in_process
from tests.stream.rigs import eventually


def test_the_demo_serves_its_shoppers_behind_a_key_and_sigterm_drains_and_checkpoints(tmp_path):
    folder, key_file = tmp_path / "data", tmp_path / "key"
    command = "demo", "--serve", "--events", 100, "--data-dir", folder, "--api-key-file", key_file
    with in_process(*command) as server:
        key = key_file.read_text().strip()
        assert key not in "".join(server.said) and f"the dashboard at {server.url}/" in "".join(server.said)
        assert server.http.get("/v1/status").status_code == 401
        server.http.headers.update(key_headers(key))
        # The demo itself made 101 events; later ones come from its shoppers, over HTTP.
        status = eventually(lambda: (now := server.http.get("/v1/status").json())["events"] > 101 and now)
        assert status["simulated"] and status["model_age"] >= 0 and "stale-sim" in status["variants"]

        body = b'[{"user": "u", "item": "last"}]'
        head = f"Host: a\r\nX-API-Key: {key}\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), PATIENCE) as connection:
            connection.sendall(f"POST /v1/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
            assert b" 100 " in connection.recv(1024)
            server.process.terminate()
            with pytest.raises(httpx.TransportError):
                while True:
                    server.http.get("/health")
            connection.sendall(body)
            assert b" 200 " in connection.recv(1024)
        assert server.process.wait(PATIENCE) == 0
        assert server.process.stderr.read() == ""

    snapshots = Snapshots(str(folder / "snapshots"))
    assert snapshots.read(snapshots.latest()).position["events"] > status["events"]
    with Engine(folder) as engine:
        assert [event.item for event in engine.history("u")] == ["last"]


def test_a_failure_beside_the_server_stops_it(engine, monkeypatch):
    def fail(stop):
        raise FreshrankError("the disk is full")

    monkeypatch.setattr(signal, "signal", lambda *_: None)  # keeps the test runner's own handlers
    settings = Settings(port=0)
    with pytest.raises(FreshrankError, match="the disk is full"):
        serve(engine, settings, bind(settings), fail)


WORK_AFTER_WARMING_UP = """
import sys
from numba.core.dispatcher import Dispatcher
from freshrank import Engine
from freshrank.cli.warm_up import warm_up
from freshrank.config import Settings

def kernels():
    modules = [module for name, module in sys.modules.items() if name.startswith("freshrank")]
    found = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
    return {(kernel.__name__, str(signature)) for kernel in found for signature in kernel.signatures}

warm_up(Settings().shape())
before = kernels()
assert before
for actions in ["click"], ["skip", "cart", "impression", "hide"]:
    with Engine(sys.argv[1]) as engine:
        engine.put_items({"item": n, "category": n % 5, "vector": [0.1, n]} for n in range(1500))
        engine.put_users([{"user": 0, "age": 3}])
        engine.ingest({"user": n % 3, "item": n, "action": actions[n % len(actions)]} for n in range(300))
        engine.flush()
        for user in 0, 1, "stranger":
            engine.match(user), engine.rank(user, [1]), engine.rank(user, [1, "new"])
            engine.recommend(user, 300)
        engine.delete_user(1)
print(sorted(kernels() - before))
"""


def test_no_kernel_is_compiled_or_loaded_after_warming_up(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", WORK_AFTER_WARMING_UP, tmp_path], capture_output=True, text=True
    )
    assert done.stdout == "[]\n", done.stderr
