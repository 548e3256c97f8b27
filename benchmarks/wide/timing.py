"""Times one case: its first call apart from those that follow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from statistics import median
from typing import Any

from benchmarks.trials import Work

_REPEAT_SECONDS, _TOO_SLOW_TO_REPEAT = 0.1, 2.0


@dataclass
class Timing:
    case: str
    size: int  # of candidates, events or answers
    first_ms: float
    later_ms: float | None = None

    @property
    def ms(self) -> float:
        return self.first_ms if self.later_ms is None else self.later_ms


def once(case: str, call: Callable[[], object], size: int = 1) -> Timing:
    return Timing(case, size, 1000 * Work(case, lambda _: call()).trial(0)[0])


def timed(
    case: str, call: Callable[[Any], object], inputs: Iterator[Any] | None = None, size: int = 1
) -> Timing:
    work = Work(case, call, inputs or repeat(None))
    (first,) = work.trial(0)
    later = 1000 * median(work.trial(_REPEAT_SECONDS)) if first < _TOO_SLOW_TO_REPEAT else None
    return Timing(case, size, 1000 * first, later)
