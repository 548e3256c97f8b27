"""Adds lessons to the live counts, once the models have scored and learned them."""

from typing import NamedTuple

import numpy as np

from freshrank.learner.encoding import Encoded
from freshrank.learner.model import Model
from freshrank.models.numbers import USUAL_RATE
from freshrank.state import covisits
from freshrank.state.counters import HITS, LIFT, SHOWN, WON

_PAIRED = 20  # earlier actions that a new one is paired with
_FADE, _NEXT_FADE = 0.9, 0.3  # for each action in between
_BACKWARD = 0.5  # the earlier item also counts as following the later one


class Taught(NamedTuple):
    """A batch of lessons as arrays [lessons]."""

    rows: np.ndarray
    ids: np.ndarray
    engaged: np.ndarray
    labelled: np.ndarray
    picks: np.ndarray

    @property
    def visits(self) -> np.ndarray:
        """Each showing once: at its first engagement, or when it is known to have had none."""
        return (self.picks | (self.labelled & ~self.engaged)) & (self.rows > 0)


def count(model: Model, taught: Taught, encoded: Encoded, request_numbers: np.ndarray) -> None:
    amounts = np.zeros((len(taught.rows), 4), np.float32)
    amounts[:, HITS], amounts[:, SHOWN] = taught.picks, taught.labelled
    amounts[:, WON] = taught.labelled & taught.engaged
    amounts[:, LIFT] = taught.labelled * (taught.engaged - request_numbers[:, USUAL_RATE])
    repeats = taught.picks & (encoded.requests.items == taught.rows[:, None]).any(axis=1)
    model.counters.add(taught.rows, amounts, int(taught.visits.sum()), int(repeats.sum()))
    model.covisits.add(*_pairs(taught, encoded), model.counters.step)


def _pairs(taught: Taught, encoded: Encoded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Triggers, the items that followed them, and each pair's weights."""
    requests, visits = encoded.requests, taught.visits
    earlier = encoded.triggers[:, :_PAIRED]
    lesson, place = np.nonzero(visits[:, None] & (earlier != 0) & (earlier != taught.ids[:, None]))
    forward = np.zeros((len(lesson), 4), np.float32)
    nearness = _FADE**place
    forward[:, covisits.LATELY] = forward[:, covisits.ANY] = nearness
    forward[:, covisits.ENGAGED] = nearness * (taught.engaged[lesson] & requests.engaged[lesson, place])
    forward[:, covisits.NEXT] = _NEXT_FADE**place

    picked, member = np.nonzero(taught.picks[:, None] & (encoded.cohorts != 0))
    return (
        np.r_[earlier[lesson, place], taught.ids[lesson], encoded.cohorts[picked, member]],
        np.r_[taught.rows[lesson], requests.items[lesson, place], taught.rows[picked]],
        np.vstack([forward, forward * np.float32(_BACKWARD), np.ones((len(picked), 4), np.float32)]),
    )
