"""What a row is handed: the scale, the peers, and the way to time one side against another."""

import cProfile
import hashlib
import json
import os
import pstats
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from benchmarks.lines import Line, paired
from benchmarks.machine import PEERS_PYTHON, processor
from benchmarks.trials import Side, Work, alternate
from benchmarks.workload import CACHE, ROOT, Scale

# glibc then keeps large tensors' pages between calls. Only the peers get this; freshrank runs as installed.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 * 2**30)}
_PROFILE_TRIALS = 10


@dataclass
class Bench:
    row: str
    scale: Scale
    compiles: bool = True  # whether the peers may use torch.compile
    profiles: bool = False  # profile our side, and leave the other out

    def compare(
        self,
        work: str,
        ours: Work,
        theirs: Side,
        target: float | None = None,
        at_most: bool = False,
        summary: Callable[[list[float]], float] = median,
    ) -> Line:
        if self.profiles:
            return self.alone(work, ours, summary)
        times = alternate([ours, theirs], self.scale.rounds, self.scale.seconds, summary)
        return paired(work, theirs.name, times[0], times[1], target, at_most)

    def alone(self, work: str, ours: Work, summary: Callable[[list[float]], float] = median) -> Line:
        (times,) = alternate([ours], self.scale.rounds, self.scale.seconds, summary)
        if self.profiles:
            self._profile(work, ours)
        return Line(work, 1000 * median(times))

    def briefly(self) -> "Bench":
        """For lines that have no target."""
        return replace(self, scale=self.scale._replace(rounds=min(3, self.scale.rounds)))

    @contextmanager
    def peer(self, **job: Any) -> Iterator["Peer"]:
        peer = Peer(job | {"compiles": self.compiles})
        try:
            yield peer
        finally:
            peer.close()

    def report(self, work: str, profile: cProfile.Profile) -> None:
        file = CACHE / f"{self.row}-{_digest(work)[:4]}.prof"
        profile.dump_stats(file)
        print(f"\n{work}; saved in {file}", file=sys.stderr)
        pstats.Stats(profile, stream=sys.stderr).strip_dirs().sort_stats("tottime").print_stats(25)

    def _profile(self, work: str, ours: Work) -> None:
        profile = cProfile.Profile()
        watched = Work(ours.name, lambda given: profile.runcall(ours.call, given), ours.inputs)
        calls = len(watched.trial(_PROFILE_TRIALS * self.scale.seconds))
        self.report(f"{work}: {calls} calls", profile)


class Peer:
    """A side that lives in the peers' environment. It starts at its first trial, and sleeps in between."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.name, self._job = "", job
        self._process: subprocess.Popen[str] | None = None

    def trial(self, seconds: float) -> list[float]:
        if not self._process:
            self._start()
        return self._ask(seconds)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

    def _start(self) -> None:
        if not PEERS_PYTHON.exists():
            raise RuntimeError("the peers are not installed: run `make bench`")
        job = json.dumps(self._job, sort_keys=True)
        # A choice of settings holds for one job, processor and set of versions.
        choice = (
            CACHE / f"peer-{_digest(job + processor() + (ROOT / 'benchmarks/peers.txt').read_text())}.json"
        )
        compiler = {"TORCHINDUCTOR_CACHE_DIR": str(CACHE / "compiled"), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        self._process = subprocess.Popen(
            [PEERS_PYTHON, "-Wignore::UserWarning", "-m", "benchmarks.peers.side", job, choice],
            cwd=ROOT,
            env=os.environ | KEEP_PAGES | compiler,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.name = self._ask(None)

    def _ask(self, seconds: float | None) -> Any:
        assert self._process and self._process.stdin and self._process.stdout
        if seconds is not None:
            print(seconds, file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise RuntimeError(f"the peer failed at {self._job}")
        return json.loads(reply)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
