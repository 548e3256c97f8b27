"""A variant's share of showings that were engaged with, and how sure that is."""

import numpy as np

from freshrank.state.table import Values

_GROUPS = 256
_Z = 1.96


class ClickRate(Values):
    """A user's showings are not independent, so the interval follows the spread between groups of users."""

    def __init__(self) -> None:
        super().__init__(shown=np.zeros(_GROUPS, np.int64), clicks=np.zeros(_GROUPS, np.int64))

    def add(self, user: int, engaged: bool) -> None:
        self["shown"][user % _GROUPS] += 1
        self["clicks"][user % _GROUPS] += engaged

    def clear(self) -> None:
        self["shown"][:] = self["clicks"][:] = 0

    def summary(self) -> dict[str, float | None]:
        """A rate needs some showing that was passed over, and an interval needs several users."""
        shown, clicks, groups = (
            int(self["shown"].sum()),
            int(self["clicks"].sum()),
            int(np.count_nonzero(self["shown"])),
        )
        rate = clicks / shown if clicks < shown else None
        low, high = self._interval(rate, shown, groups) if rate is not None and groups >= 5 else (None, None)
        return {"shown": shown, "clicks": clicks, "click_rate": rate, "low": low, "high": high}

    def _interval(self, rate: float, shown: int, groups: int) -> tuple[float, float]:
        """Wilson's 95% interval, for as many independent showings as would vary this much."""
        residuals = self["clicks"] - rate * self["shown"]
        variance = float(residuals @ residuals) / shown**2 * groups / (groups - 1)
        count = min(shown, rate * (1 - rate) / variance) if variance else groups
        z = _Z + (_Z**3 + _Z) / (4 * (groups - 1))  # Student's t, to first order
        centre, reach = (
            rate + z * z / (2 * count),
            z * np.sqrt((rate * (1 - rate) + z * z / (4 * count)) / count),
        )
        low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + z * z / count), 0, 1).tolist()
        return low, high
