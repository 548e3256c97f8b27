"""Metrics under resampled users and seeds. Every arm meets the same draws, so differences are paired."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from numba import njit

from freshrank.learner.metrics import group_areas, log_losses

DRAWS = 400
HIT_GROUP, HIT_TOP = 10, 3
LOWER_IS_BETTER = {"log_loss"}
_MOST_UNDEFINED, _LEAST_USERS = 0.05, 10


class Difference(Struct):
    """An arm's metric less the baseline's, with its 95% interval. If that holds 0, it is a tie."""

    value: float
    low: float
    high: float
    verdict: Literal["better", "worse", "tie"]


class Bootstrap:
    """A metric is an array [1 + DRAWS]: its value on the data as they are, then on each draw; or NaN."""

    def __init__(self, users: np.ndarray, seeds: int) -> None:
        random = np.random.default_rng(0)
        self._users = np.unique(users)
        self._weights = np.ones((len(self._users), 1 + DRAWS), np.uint8)
        for draw in range(1, 1 + DRAWS):
            drawn = random.integers(len(self._users), size=len(self._users))
            self._weights[:, draw] = np.bincount(drawn, minlength=len(self._users))
        if len(self._users) < _LEAST_USERS:
            self._weights[:, 1:] = 0  # their draws would be too alike, and any difference would look certain
        # Drawing n of n would understate the variance of a few seeds' mean by (n − 1) / n.
        size = max(1, seeds - 1)
        shares = random.multinomial(size, np.full(seeds, 1 / seeds), DRAWS) / size
        self._seed_shares = np.vstack([np.full(seeds, 1 / seeds), shares]).T

    def over_seeds(self, metrics: Sequence[np.ndarray]) -> np.ndarray:
        return (np.array(metrics) * self._seed_shares).sum(0)

    def ratio(self, users: np.ndarray, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        """Σ top / Σ bottom, where each term belongs to a user."""
        rows = np.searchsorted(self._users, users)
        tops, bottoms = (
            _weighted_sums(np.bincount(rows, terms).astype(float), self._weights) for terms in (top, bottom)
        )
        return _divide(tops, bottoms)

    def auc(self, users: np.ndarray, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        order = np.argsort(logits)
        rows = np.searchsorted(self._users, users[order])
        return _divide(*_wins_and_pairs(rows, labels[order], logits[order], self._weights))

    def metrics(self, users: np.ndarray, labels: np.ndarray, logits: np.ndarray) -> dict[str, np.ndarray]:
        """Of one seed's examples, given in the order in which they were scored."""
        owners, areas, sizes = group_areas(labels, logits, users)
        hitters, hits = _hits(users, labels, logits)
        return {
            "auc": self.auc(users, labels, logits),
            "user_auc": self.ratio(owners, areas * sizes, sizes),
            "log_loss": self.ratio(users, log_losses(labels, logits), np.ones(len(users))),
            "calibration": self.ratio(users, np.exp(-np.logaddexp(0, -logits)), labels),
            "hit_at_3": self.ratio(hitters, hits, np.full(len(hits), HIT_TOP)),
        }


def value(metric: np.ndarray) -> float | None:
    return None if np.isnan(metric[0]) else float(metric[0])


def difference(own: np.ndarray, baseline: np.ndarray, lower_is_better: bool = False) -> Difference | None:
    """None if the metric rests on so few users that draws often lack it."""
    gaps = own - baseline
    if np.isnan(gaps[0]) or np.isnan(gaps).mean() > _MOST_UNDEFINED:
        return None
    low, high = np.nanquantile(gaps[1:], [0.025, 0.975]).tolist()
    if low <= 0 <= high:
        return Difference(float(gaps[0]), low, high, "tie")
    return Difference(float(gaps[0]), low, high, "better" if (high < 0) == lower_is_better else "worse")


def _hits(users: np.ndarray, labels: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The user of each run of HIT_GROUP examples where order matters, and the engagements in its top."""
    order = np.argsort(users, kind="stable")
    users, labels, logits = users[order], labels[order], logits[order]
    starts = (np.arange(len(users)) - np.searchsorted(users, users)) % HIT_GROUP == 0
    group, firsts = starts.cumsum() - 1, np.flatnonzero(starts)
    top = np.arange(len(users)) - firsts[group] < HIT_TOP
    hits = np.bincount(group, labels[np.lexsort((-logits, group))] & top)
    sizes, engaged = np.bincount(group), np.bincount(group, labels)
    counted = (sizes > HIT_TOP) & (engaged > 0) & (engaged < sizes)
    return users[firsts[counted]], hits[counted]


def _divide(tops: np.ndarray, bottoms: np.ndarray) -> np.ndarray:
    return tops / np.where(bottoms > 0, bottoms, np.nan)


@njit(cache=True, nogil=True)
def _weighted_sums(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros(weights.shape[1])
    for row, term in enumerate(terms):
        for draw in range(len(sums)):
            sums[draw] += term * weights[row, draw]
    return sums


@njit(cache=True, nogil=True)
def _wins_and_pairs(
    rows: np.ndarray, labels: np.ndarray, logits: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One sweep up the sorted logits serves every draw."""
    draws = weights.shape[1]
    wins, negatives, positives, tied = np.zeros(draws), np.zeros(draws), np.zeros(draws), np.zeros((2, draws))
    for i, row in enumerate(rows):
        same, weight = tied[1 if labels[i] else 0], weights[row]
        for draw in range(draws):
            same[draw] += weight[draw]
        if i + 1 == len(rows) or logits[i + 1] != logits[i]:
            for draw in range(draws):
                wins[draw] += tied[1, draw] * (negatives[draw] + tied[0, draw] / 2)
                negatives[draw] += tied[0, draw]
                positives[draw] += tied[1, draw]
            tied[:] = 0
    return wins, negatives * positives
