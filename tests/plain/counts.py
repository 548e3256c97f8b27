"""Decayed counts and AUC, by their definitions."""

from collections import defaultdict

import numpy as np


class Decayed:
    """Keeps every addition, and fades each when asked."""

    def __init__(self):
        self.added = defaultdict(list)

    def add(self, key, step, amount):
        self.added[key].append((step, np.asarray(amount, float)))

    def at(self, key, now, half_lives):
        return sum(amount * 0.5 ** ((now - step) / half_lives) for step, amount in self.added[key])


def pairwise_auc(labels, scores):
    positives = [score for label, score in zip(labels, scores, strict=True) if label]
    negatives = [score for label, score in zip(labels, scores, strict=True) if not label]
    wins = [(p > n) + (p == n) / 2 for p in positives for n in negatives]
    return sum(wins) / len(wins) if wins else None
