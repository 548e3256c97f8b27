"""Runs the seeds: here one after another, or side by side in processes of their own."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from freshrank.compare.measurements import Measurements
from freshrank.events import FreshrankError

Tell = Callable[[float], None]  # takes the share that is done
Job = Callable[[Tell], Measurements]
_shared: dict[str, Any] = {}  # in a child: each job's share, and whether to stop


def run_jobs(jobs: Sequence[Job], processes: int, tell: Tell) -> list[Measurements]:
    if min(processes, len(jobs)) == 1:
        return [job(_of_whole(tell, place, len(jobs))) for place, job in enumerate(jobs)]
    context = multiprocessing.get_context("spawn")  # a fork would copy the locks of torch's threads
    shares, stop = context.RawArray("d", len(jobs)), context.RawValue("b")
    with ProcessPoolExecutor(min(processes, len(jobs)), context, _start, (shares, stop)) as pool:
        try:
            futures = [pool.submit(_run, job, place) for place, job in enumerate(jobs)]
            pool.submit(int)  # the pool starts to watch a new process for its death only at the next submit
            while True:
                done, running = wait(futures, 0.5, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tell(sum(shares) / len(jobs))
                if not running:
                    return [future.result() for future in futures]
        except BrokenProcessPool:
            raise FreshrankError("a seed's process died, perhaps for lack of memory: try --jobs 1") from None
        finally:
            stop.value = 1


def _of_whole(tell: Tell, place: int, count: int) -> Tell:
    return lambda share: tell((place + share) / count)


def _start(shares: Any, stop: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and says when to stop
    _shared.update(shares=shares, stop=stop)


def _run(job: Job, place: int) -> Measurements:
    def tell(share: float) -> None:
        parent = multiprocessing.parent_process()
        if parent and not parent.is_alive():
            os._exit(1)  # an error would leave this process waiting for its next job
        if _shared["stop"].value:
            raise FreshrankError("the comparison was stopped")
        _shared["shares"][place] = share

    tell(0)
    return job(tell)
