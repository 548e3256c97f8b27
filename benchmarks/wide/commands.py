"""Each command as a whole process, start-up included."""

import csv
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.servers import FRESHRANK, running, serving, wait_for
from benchmarks.topics import deployed, flags_of, new_cluster
from benchmarks.wide.timing import Timing, once
from benchmarks.workload import ROOT, Scale
from benchmarks.world import World

_MOST_EVENTS, _MOST_RANKED, _COMPARED = 100_000, 10_000, 5_000


def embedded(folder: Path, scale: Scale) -> Iterator[Timing]:
    for flag in "--help", "--version":
        yield _command(flag)
    for size, log in _logs(folder, scale):
        data = folder / f"data-{size}"
        yield _command("validate", log, size=size)
        yield _command("run", log, "--data-dir", data, size=size)
    yield from _queries(scale, "--data-dir", data)
    yield _command("status --data-dir", data)
    yield _command("export --data-dir", data, "--out", folder / "out.parquet", size=_users(size))
    with serving("serve", data) as port:
        yield from _queries(scale, "--url", url := f"http://127.0.0.1:{port}")
        yield _command("status --url", url)
        yield _command("export --url", url, "--out", folder / "out.parquet", size=_users(size))
    yield _command("rollback --list", "--data-dir", data)
    yield _command("rollback", "--data-dir", data)

    size = scale.of(_COMPARED)
    yield _command("demo", "--events", size, size=size)
    log = _log(folder, scale, size)
    yield _command("run --ranker sim-soft", log, "--data-dir", folder / "sim", size=size)
    yield _command("index", "--data-dir", folder / "sim", size=size)
    yield _command("compare --arms eta", log, "--out", folder / "report", size=size)


def kafka(folder: Path, scale: Scale) -> Iterator[Timing]:
    with new_cluster() as cluster:
        flags = flags_of(cluster)
        for size, log in _logs(folder, scale):
            yield _command("replay", log, *flags, size=size)
        start = time.perf_counter()
        with deployed(cluster):
            yield Timing(
                "learner, then worker: start until ready", size, 1000 * (time.perf_counter() - start)
            )
            start = time.perf_counter()
            with running(*FRESHRANK, "queries", *flags) as output:
                wait_for("the query agents", lambda: "Answering queries" in output())
                yield Timing("queries: start", 1, 1000 * (time.perf_counter() - start))
                yield from _queries(scale, *flags)


def _command(words: str, *more: object, size: int = 1) -> Timing:
    """The case is named by `words` alone."""

    def run() -> None:
        command = [*FRESHRANK, *words.split(), *map(str, more)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"freshrank {words} failed: {done.stderr[-4000:]}")

    return once(words, run, size)


def _queries(scale: Scale, flag: str, *place: object) -> Iterator[Timing]:
    for query in "recommend u0", "match u0", "similar i0":
        yield _command(f"{query} {flag}", *place)
    for size in 1, scale.of(_MOST_RANKED):
        yield _command(f"rank u0 {flag}", *place, *(f"i{n}" for n in range(size)), size=size)


def _logs(folder: Path, scale: Scale) -> list[tuple[int, Path]]:
    return [(size, _log(folder, scale, size)) for size in (1, scale.of(scale.of(_MOST_EVENTS)))]


def _users(events: int) -> int:
    return 1 + events // 100


def _log(folder: Path, scale: Scale, size: int) -> Path:
    events = World(scale.small, _users(size)).events(size)
    with (path := folder / f"log-{size}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["user", "item", "action", "time"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(event | {"time": int(event["time"]) - size + n} for n, event in enumerate(events))
    return path
