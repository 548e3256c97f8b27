"""The last minutes of a server's figures, kept so that charts do not start empty."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

KEPT_SECONDS = 900
WATCHED_SECONDS = 1.5  # between samples, at least, however many dashboards ask
UNWATCHED_SECONDS = 10
_LEVELS = ("lag", "freshness", "auc", "recent_auc", "recall")


class Sample(Struct):
    """Rates and latencies cover the time since the sample before. A figure that nothing defines is null."""

    time: float
    events_per_second: float | None
    fingerprints_per_second: float | None
    rejected_per_second: float | None
    latency_p50: float | None
    latency_p99: float | None
    lag: float | None
    freshness: float | None
    auc: float | None
    recent_auc: float | None
    recall: float | None


class Timeline:
    """For one thread. It empties `latencies`, to which another appends the seconds of each query."""

    def __init__(self, latencies: deque[float]) -> None:
        self.status: dict[str, Any] = {}
        self._latencies = latencies
        self._samples: deque[Sample] = deque()
        self._totals: Sequence[float | None] = (None,) * 3
        # Times never go back, even when the system's clock does.
        self._epoch = time.time() - time.monotonic()

    @property
    def due(self) -> bool:
        return not self._samples or self._now() - self._samples[-1].time >= WATCHED_SECONDS

    def add(self, status: dict[str, Any]) -> None:
        now = self._now()
        elapsed = now - self._samples[-1].time if self._samples else 0
        rejected = sum((status.get("rejected") or {}).values())
        totals = status.get("events"), status.get("fingerprints_refreshed"), rejected
        rates = [_rate(before, after, elapsed) for before, after in zip(self._totals, totals, strict=True)]
        seconds = sorted(self._latencies.popleft() for _ in range(len(self._latencies)))
        latencies = [seconds[int(share * len(seconds))] if seconds else None for share in (0.5, 0.99)]
        self.status, self._totals = status, totals
        self._samples.append(Sample(now, *rates, *latencies, *map(status.get, _LEVELS)))
        while now - self._samples[0].time > KEPT_SECONDS:
            self._samples.popleft()

    def after(self, moment: float) -> list[Sample]:
        return [sample for sample in self._samples if sample.time > moment]

    def _now(self) -> float:
        return self._epoch + time.monotonic()


def _rate(before: float | None, after: float | None, seconds: float) -> float | None:
    """A total falls when the learner restarts from its checkpoint, which is no rate."""
    return None if before is None or after is None or after < before else (after - before) / seconds
