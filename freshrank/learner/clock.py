"""The stream's own time, which no single event can move."""

import numpy as np

from freshrank.state.table import Values

_LATEST = 255


class StreamClock(Values):
    def __init__(self) -> None:
        super().__init__(times=np.full(_LATEST, np.nan), watermark=np.full(1, -np.inf))

    @property
    def now(self) -> float:
        """The lower median of the latest events' times."""
        times = np.sort(self["times"][~np.isnan(self["times"])])
        return float(times[(len(times) - 1) // 2]) if len(times) > 2 else -np.inf

    @property
    def watermark(self) -> float:
        """The highest that `now` has been. Lateness is measured from here."""
        return float(self["watermark"][0])

    def observe(self, times: list[float], arrival: float) -> None:
        self["times"][:] = np.r_[self["times"], times][-_LATEST:]
        if not np.isnan(self["times"][0]):
            # A producer whose clock runs ahead must not make every honest event late.
            self["watermark"][0] = max(self.watermark, min(self.now, arrival))
