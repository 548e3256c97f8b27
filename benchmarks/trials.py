"""The stopwatch. Both environments import it, so it needs only the standard library."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from time import perf_counter
from typing import Any, Protocol


class Side(Protocol):
    name: str

    def trial(self, seconds: float) -> list[float]:
        """The seconds of each call, over about this long and at least one call."""


@dataclass
class Work:
    """Only `call` is timed. Making its next input is not."""

    name: str
    call: Callable[[Any], object]
    inputs: Iterator[Any] = field(default_factory=lambda: repeat(None))

    def trial(self, seconds: float) -> list[float]:
        times, deadline = [], perf_counter() + seconds
        while not times or perf_counter() < deadline:
            given = next(self.inputs)
            start = perf_counter()
            self.call(given)
            times.append(perf_counter() - start)
        return times


def alternate(
    sides: list[Side], rounds: int, seconds: float, summary: Callable[[list[float]], float]
) -> list[list[float]]:
    """[sides, rounds] of seconds a call, after a warm-up.

    A host's speed drifts, so the sides take short turns, and every other round goes in reverse.
    """
    for side in sides:
        side.trial(seconds)
    found: list[list[float]] = [[] for _ in sides]
    turns = list(zip(sides, found, strict=True))
    for _ in range(rounds):
        for side, times in turns:
            times.append(summary(side.trial(seconds)))
        turns.reverse()
    return found
