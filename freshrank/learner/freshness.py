"""How closely the published model follows the events."""

import time

from freshrank.state.table import Arrays


class Freshness:
    def __init__(self) -> None:
        self._oldest: float | None = None
        self._seconds: float | None = None
        self._refreshed = 0

    def learned(self, arrival: float) -> None:
        self._oldest = self._oldest or arrival

    def published(self, delta: Arrays) -> None:
        self._refreshed += sum(len(array) for path, array in delta.items() if path.endswith("/fingerprint"))
        if self._oldest and "ranker.dense/weights" in delta:
            self._seconds, self._oldest = max(0.0, time.time() - self._oldest), None

    def status(self) -> dict[str, float | None]:
        """The longest wait of an event for the latest delta, and the fingerprints sent since the start."""
        return {"freshness": self._seconds, "fingerprints_refreshed": self._refreshed}
