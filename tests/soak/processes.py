"""`freshrank` commands as real processes, and the moments at which to kill them."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from itertools import cycle, islice
from random import Random

import httpx

from tests.http.servers import client
from tests.soak import preloaded
from tests.stream.rigs import PATIENCE, eventually, free_port

LONG = os.environ.get("FRESHRANK_TEST_SOAK") == "1"
KILLS = int(os.environ.get("FRESHRANK_TEST_KILLS", 50 if LONG else 2))
SEED = int(os.environ.get("FRESHRANK_TEST_SEED", 0))
MOMENTS = "a checkpoint", "start-up", "a write", "load"
# Frequent checkpoints and deltas, and impressions that end their wait within a test.
BUSY = "--checkpoint-events", 150, "--publish-interval", 0.3, "--join-window", 2

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([preloaded.__name__])
# A start polls every other child, and of two threads that read one exit code, one gets a wrong one.
_POLLING = threading.Lock()


class Command:
    """It can be started again and again; a server keeps its port. `log` has the latest start's output."""

    def __init__(self, log, *arguments):
        self.log, self.process, self.http = log, None, None
        self.start_up = PATIENCE  # seconds that the quickest start took
        if arguments[0] != "learner":
            port = free_port()
            self.url, arguments = f"http://127.0.0.1:{port}", (*arguments, "--port", port)
            self.http = client(self.url)
        self._arguments = [*map(str, arguments)]

    def start(self):
        self.log.write_text("")
        self.process = _FORKS.Process(target=preloaded.run, args=(self._arguments, self.log))
        with _POLLING:
            self.process.start()
        self._started_at = time.monotonic()
        return self

    def lives(self):
        with _POLLING:
            return self.process.is_alive()

    def until(self, check):
        """The first true result of `check`, for which the process must live."""

        def checked():
            assert self.lives(), self.said()
            with suppress(httpx.TransportError):
                return check()

        return eventually(checked)

    def until_up(self):
        self.until(
            lambda: self.http.get("/ready").is_success if self.http else "Learning from" in self.said()
        )
        self.start_up = min(self.start_up, time.monotonic() - self._started_at)

    def status(self):
        return self.http.get("/v1/status").json()

    def said(self):
        return self.log.read_text()

    def end(self, number=None):
        """Sends the signal, if any, and returns the exit code."""
        if number:
            assert self.lives(), self.said()
            os.kill(self.process.pid, number)
        eventually(lambda: not self.lives())
        assert "Traceback" not in self.said(), self.said()
        return self.process.exitcode

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
        if self.http:
            self.http.close()


def kill_again_and_again(name, command, snapshots, traffic):
    """Kills a command that is up, and starts it again. The moments take turns; their delays are random."""
    random = Random(f"{SEED} {name}")
    for number, moment in enumerate(islice(cycle(MOMENTS), KILLS), 1):
        if moment == "start-up":
            delay = random.uniform(0, command.start_up)
        else:
            command.until_up()
            delay = random.uniform(0, 2)
        if moment == "a checkpoint":
            # The first sign of one is its unfinished file. A worker may then be loading or saving too.
            before, deadline = snapshots.stat().st_mtime_ns, time.monotonic() + PATIENCE
            while snapshots.stat().st_mtime_ns == before:
                assert time.monotonic() < deadline and command.lives(), command.said()
                time.sleep(0.001)
            delay = random.uniform(0, 0.15) ** 2
        elif moment == "a write":
            time.sleep(delay)
            traffic.writing.clear()
            assert traffic.writing.wait(PATIENCE)
            delay = random.uniform(0, 0.01)
        time.sleep(delay)
        assert command.end(signal.SIGKILL) == -signal.SIGKILL
        print(f"{name}: kill {number} of {KILLS} (seed {SEED}), {delay:.3f} s into {moment}", flush=True)
        command.start()
    command.until_up()
