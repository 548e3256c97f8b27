"""Intervals between refreshes: read from text, written as text, and fitted to a log."""

import math
import re

import numpy as np

from freshrank.config import DAY
from freshrank.events import FreshrankError

_UNITS = {"y": 365 * DAY, "d": DAY, "h": 3600.0, "m": 60.0, "s": 1.0}
_ROUND = "1s 3s 10s 30s 1m 3m 10m 30m 1h 3h 6h 12h 1d 3d 7d 14d 30d 90d 180d 1y 2y"
# A month's log gets a daily build, as in industry, and one every three days.
_USUAL_BUILDS, _RARE_BUILDS = 30, 8


def parse_interval(text: str) -> float:
    """
    >>> parse_interval("1.5h")
    5400.0
    """
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([ydhms])", text)
    if not found or float(found[1]) * _UNITS[found[2]] < 1:
        raise FreshrankError(f"bad interval {text!r}: write a second or more, such as 90s, 10m, 6h, 1d or 1y")
    return float(found[1]) * _UNITS[found[2]]


def interval_text(seconds: float) -> str:
    """Exact, in the largest unit that divides it.

    >>> interval_text(5400), interval_text(86400)
    ('90m', '1d')
    """
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "s")
    return f"{seconds / _UNITS[unit]:.12g}{unit}"


def rough_text(seconds: float) -> str:
    """
    >>> rough_text(130_000)
    '1.5d'
    """
    unit, size = unit_of(seconds)
    return f"{round(seconds / size, 1):g}{unit}"


def unit_of(seconds: float) -> tuple[str, float]:
    """The largest unit that fits, and its seconds."""
    return next(((unit, size) for unit, size in _UNITS.items() if seconds >= size), ("s", 1.0))


def usual_span(times: np.ndarray) -> float:
    """The seconds that a log covers, judged by its middle 90% so that stray times do not count."""
    low, high = np.quantile(times, [0.05, 0.95])
    return float(high - low) / 0.9


def fitted_intervals(span: float) -> tuple[float, float]:
    """The usual interval, and a longer one.

    >>> [interval_text(seconds) for seconds in fitted_intervals(30 * DAY)]
    ['1d', '3d']
    """
    choices = [parse_interval(text) for text in _ROUND.split()]

    def nearest(builds: int, among: list[float]) -> float:
        return min(among, key=lambda seconds: abs(math.log(seconds * builds / max(span, 1))))

    usual = nearest(_USUAL_BUILDS, choices[:-1])
    return usual, nearest(_RARE_BUILDS, [seconds for seconds in choices if seconds > usual])


class Schedule:
    """Says when stream time has passed a multiple of `interval`. With 0, that is always."""

    def __init__(self, interval: float) -> None:
        self._interval, self._next, self.last = interval, -math.inf, -math.inf

    def due(self, now: float) -> bool:
        if self._interval and now < self._next:
            return False
        self.last = now
        self._next = (now // self._interval + 1) * self._interval if self._interval else now
        return True
