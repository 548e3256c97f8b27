"""Live counts per item, and what is trending.

Counts decay by the number of events that have passed, not by their times, so no timestamp can
flatten them, and a replay at any speed gives the same counts.
"""

import numpy as np
from numba import njit

from freshrank.state.table import Table, Values, distinct

HALF_LIVES = np.array([300.0, 3_000.0, 30_000.0, 300_000.0])
SPANS = len(HALF_LIVES)
# What is counted: engagements as they arrive; then, once a showing's label is known, the showing,
# its label, and the label less the user's usual rate.
HITS, SHOWN, WON, LIFT = range(4)
TRENDING = 256
NEWEST = 256


class Counters:
    def __init__(self) -> None:
        self.items = Table(counts=(np.float32, 4, SPANS), stamp=(np.float64,), born=(np.float64,))
        self.overall = Values(
            step=np.zeros(1),
            counts=np.zeros((4, SPANS)),
            repeats=np.zeros(2),  # engagements with an item already in the history, and all engagements
            trending=np.zeros((SPANS, TRENDING), np.int32),
            shares=np.zeros((SPANS, TRENDING), np.float32),
            newest=np.zeros(NEWEST, np.int32),
        )

    @property
    def step(self) -> float:
        return float(self.overall["step"][0])

    def start(self, rows: np.ndarray) -> None:
        self.items.reset(rows)
        self.items["born"][rows] = self.items["stamp"][rows] = self.step
        newest = self.overall["newest"]
        newest[:] = np.r_[rows[::-1], newest][:NEWEST]
        self.overall.touch()

    def forget(self, rows: np.ndarray) -> None:
        self.items.reset(rows)
        for name in "trending", "newest":
            self.overall[name][np.isin(self.overall[name], rows)] = 0
        self.overall.touch()

    def add(self, rows: np.ndarray, amounts: np.ndarray, events: int, repeats: int) -> None:
        """Let `events` pass, then add `amounts` [len(rows), 4] to the rows' counts."""
        overall, counts, stamps = self.overall, self.items["counts"], self.items["stamp"]
        overall["step"][0] += events
        fade = 0.5 ** (events / HALF_LIVES)
        overall["counts"][:] = overall["counts"] * fade + amounts.sum(axis=0)[:, None]
        overall["repeats"][:] = overall["repeats"] * fade[2] + (repeats, amounts[:, HITS].sum())
        rows, amounts = rows[rows > 0], amounts[rows > 0]
        _add(counts, stamps, self.step, rows, amounts)
        self.items.touch(rows)
        # All counts fade alike, so only an item that was just counted can enter a list.
        for span in range(SPANS):
            rivals = distinct(overall["trending"][span], rows)
            hits = counts[rivals, HITS, span] * 0.5 ** ((self.step - stamps[rivals]) / HALF_LIVES[span])
            best = np.argsort(-hits, kind="stable")[: min(TRENDING, np.count_nonzero(hits))]
            overall["trending"][span] = overall["shares"][span] = 0
            overall["trending"][span, : len(best)] = rivals[best]
            overall["shares"][span, : len(best)] = hits[best] / (overall["counts"][HITS, span] + 1)
        overall.touch()


@njit(cache=True, nogil=True)
def _add(counts: np.ndarray, stamps: np.ndarray, step: float, rows: np.ndarray, amounts: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for span in range(SPANS):
            fade = 0.5 ** ((step - stamps[row]) / HALF_LIVES[span])
            for kind in range(4):
                counts[row, kind, span] = counts[row, kind, span] * fade + amounts[i, kind]
        stamps[row] = step
