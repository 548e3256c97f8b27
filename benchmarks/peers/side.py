"""A peer's process: finds its fastest settings for a job, then runs a trial for each line of input."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch._dynamo.exc import TorchDynamoException

from benchmarks.peers.jobs import Setting, build, settings_for
from benchmarks.trials import Work, alternate
from benchmarks.workload import THREADS

_HOPELESS = 3  # times the best; such a setting gets no more trials, and no compiler
_ROUNDS, _SECONDS = 5, 0.05


def race(works: dict[Setting, Work]) -> dict[Setting, float]:
    """Seconds a call for those that could win, fastest first."""

    def timed(some: list[Setting], rounds: int) -> dict[Setting, float]:
        times = alternate([works[setting] for setting in some], rounds, _SECONDS, median)
        return dict(sorted(zip(some, map(median, times), strict=True), key=lambda pair: pair[1]))

    first = timed(list(works), 1)
    return timed([one for one in first if first[one] < _HOPELESS * min(first.values())], _ROUNDS)


def tune(job: dict[str, Any]) -> dict[Setting, float]:
    works = {setting: build(job, setting) for setting in settings_for(job)}
    eager = race(works)
    if not job["compiles"]:
        return eager
    # Compiling is slow, so it goes to each model's best setting, and in ranking to the runner-up too.
    dense = [setting for setting in eager if not setting.sparse]  # a compiled graph takes no sparse gradient
    best = {setting.model: setting for setting in reversed(dense)}
    promising = dict.fromkeys([*best.values(), *dense[: 2 if job["task"] == "rank" else 1]])
    works = {setting: works[setting] for setting in (next(iter(eager)), *promising)}
    for setting in [one._replace(compiled=True) for one in promising]:
        print(f"  compiling {setting}", file=sys.stderr)
        try:
            works[setting] = build(job, setting)
        except TorchDynamoException as error:  # torch cannot compile every model
            print(f"  it does not compile: {str(error).strip().splitlines()[0]}", file=sys.stderr)
    return race(works)


def fastest(job: dict[str, Any], choice: Path) -> Work:
    if not choice.exists():
        print(f"  finding the best settings of {', '.join(job['models'])}", file=sys.stderr)
        ranked = [{"setting": one, "seconds": seconds} for one, seconds in tune(job).items()]
        choice.write_text(json.dumps({"job": job, "ranked": ranked}))
        torch.compiler.reset()
    return build(job, Setting(*json.loads(choice.read_text())["ranked"][0]["setting"]))


def serve(job: dict[str, Any], choice: Path, tell: Callable[[object], None]) -> None:
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    with torch.inference_mode(job["task"] == "rank"):
        work = fastest(job, choice)
        tell(work.name)
        for seconds in sys.stdin:
            tell(work.trial(float(seconds)))


if __name__ == "__main__":
    replies = sys.stdout
    with redirect_stdout(sys.stderr):
        serve(
            json.loads(sys.argv[1]),
            Path(sys.argv[2]),
            lambda reply: print(json.dumps(reply), file=replies, flush=True),
        )
