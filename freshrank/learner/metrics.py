"""Progressive metrics: every example is scored before the model trains on it."""

import numpy as np

from freshrank.state.table import Values

RECALL_AT = 50
_BINS, _LOGIT_RANGE = 4096, 12.0
_KEPT = 32_768


class Progress(Values):
    """Totals since the first event, and the latest examples themselves."""

    def __init__(self) -> None:
        super().__init__(
            histogram=np.zeros((2, _BINS)),
            sums=np.zeros(2),  # of the log loss, and of the predicted probability
            count=np.zeros(1, np.int64),
            users=np.zeros(_KEPT, np.int64),
            labels=np.zeros(_KEPT, np.bool_),
            logits=np.zeros(_KEPT, np.float32),
            recall=np.zeros(2),  # hits and trials, slowly fading
        )

    @property
    def count(self) -> int:
        return int(self["count"][0])

    def add(self, users: np.ndarray, labels: np.ndarray, logits: np.ndarray) -> None:
        logits = np.nan_to_num(logits).clip(-_LOGIT_RANGE, _LOGIT_RANGE)
        bins = ((logits / _LOGIT_RANGE + 1) / 2 * (_BINS - 1)).astype(int)
        np.add.at(self["histogram"], (labels.astype(int), bins), 1)
        self["sums"][:] += log_losses(labels, logits).sum(), (1 / (1 + np.exp(-logits))).sum()
        places = (self.count + np.arange(len(labels))) % _KEPT
        self["users"][places], self["labels"][places], self["logits"][places] = users, labels, logits
        self["count"][0] += len(labels)

    def add_recall(self, hit: bool) -> None:
        self["recall"][:] = self["recall"] * 0.998 + (hit, 1)

    def latest(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The users, labels and logits of up to `count` examples."""
        places = np.arange(max(0, self.count - min(count, _KEPT)), self.count) % _KEPT
        return self["users"][places], self["labels"][places], self["logits"][places]

    def recent_auc(self) -> float | None:
        return auc(*self.latest(_KEPT)[1:])

    def forget(self, user: int) -> None:
        self["users"][self["users"] == user] = 0

    def summary(self) -> dict[str, float | None]:
        """A metric is None until there is data that defines it."""
        negatives, positives = self["histogram"]
        pairs = negatives.sum() * positives.sum()
        wins = (positives * (negatives.cumsum() - negatives / 2)).sum()
        users, labels, logits = self.latest(_KEPT)
        return {
            "auc": _ratio(wins, pairs),
            "recent_auc": self.recent_auc(),
            "user_auc": auc(labels, logits, users),
            "log_loss": _ratio(self["sums"][0], self.count),
            "calibration": _ratio(self["sums"][1], positives.sum()),
            "recall": _ratio(*self["recall"]),
        }


def log_losses(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(labels, -logits, logits))


def auc(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None) -> float | None:
    """The area under the ROC curve; with `groups`, its mean over them, weighted by their sizes.

    >>> auc(np.array([False, True, False, True]), np.array([0.1, 0.4, 0.4, 0.8]))
    0.875
    """
    if not len(labels):
        return None
    _, areas, sizes = group_areas(labels, scores, np.zeros(len(labels), int) if groups is None else groups)
    return _ratio(float(areas @ sizes), sizes.sum())


def group_areas(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, ...]:
    """The groups that have both labels, the area of each, and its size."""
    order = np.argsort(scores)
    numbers = np.unique(groups[order], return_inverse=True)[1]
    order = order[np.argsort(numbers * len(order) + np.arange(len(order)))]  # `lexsort` is far slower
    labels, scores, groups = labels[order], scores[order], groups[order]
    starts_group = np.r_[True, groups[1:] != groups[:-1]]
    group, tie = (
        starts_group.cumsum() - 1,
        (starts_group | np.r_[True, scores[1:] != scores[:-1]]).cumsum() - 1,
    )
    ranks = np.arange(1, len(labels) + 1) - np.flatnonzero(starts_group)[group]
    ranks = (np.bincount(tie, ranks) / np.bincount(tie))[tie]
    sizes, positives, rank_sums = (
        np.bincount(group),
        np.bincount(group, labels),
        np.bincount(group, ranks * labels),
    )
    pairs = positives * (sizes - positives)
    areas = (rank_sums - positives * (positives + 1) / 2)[pairs > 0] / pairs[pairs > 0]
    return groups[starts_group][pairs > 0], areas, sizes[pairs > 0]


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None
