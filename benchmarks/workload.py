"""The sizes and the stopwatch that both sides of a benchmark share. It needs only the standard library."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

CATALOG = 10_000
CANDIDATES = 1_000
LONG_HISTORY = 1_024
SHORT_HISTORY = 48
TOP_K = 48
DIM = 32
THREADS = 1


def median_ms(call: Callable[[], object], seconds: float) -> float:
    """The median time of `call`, run for `seconds` and at least three times after a warm-up."""
    for _ in range(2):
        call()
    times: list[float] = []
    deadline = perf_counter() + seconds
    while len(times) < 3 or perf_counter() < deadline:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return 1_000 * median(times)
