"""Steady traffic: events at a set rate, and queries on a schedule."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from benchmarks.world import Fields, World

EVENT_RATE = 500  # a second
_AT_ONCE = 10


@contextmanager
def streaming(world: World, send: Callable[[list[Fields]], object], rate: float) -> Iterator[None]:
    """Sends the world's events in the background. What a stall delays is sent as soon as it can be."""
    stop, start = threading.Event(), time.perf_counter()

    def stream() -> None:
        for due in count(start, _AT_ONCE / rate):
            if stop.wait(due - time.perf_counter()):
                return
            send(world.events(_AT_ONCE))

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(stream)
        try:
            yield
        finally:
            stop.set()
    sending.result()


def paced(call: Callable[[], object], rate: float, calls: int) -> list[float]:
    """Each call's seconds. One that an earlier call held up counts from when it was due.

    Otherwise a long stall would spoil only one sample, and never reach the 99th percentile.
    """
    start, times = time.perf_counter(), []
    for due in (start + number / rate for number in range(calls)):
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
            due = time.perf_counter()
        call()
        times.append(time.perf_counter() - due)
    return times
