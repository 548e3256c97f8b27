"""What models take. Everything is request-major, and row 0 of any table is padding or unknown."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit

from freshrank.models.transfer import Array

TIME_BUCKETS = 26


class Actions(NamedTuple):
    """What is embedded of some actions, in arrays of one shape."""

    items: Array
    types: Array
    buckets: Array


@dataclass(frozen=True)
class _ByRequest:
    def take(self, which: np.ndarray) -> Self:
        arrays = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(None if array is None else array[which] for array in arrays))


@dataclass(frozen=True)
class Requests(_ByRequest):
    """Who asks, and their actions, latest first."""

    users: np.ndarray  # [requests] user rows
    tokens: np.ndarray  # [requests, tokens] rows of the context's and the profile's tokens
    lengths: np.ndarray  # [requests]
    items: np.ndarray  # [requests, actions] item rows
    actions: np.ndarray  # [requests, actions] action rows
    ages: np.ndarray  # [requests, actions] seconds before the request
    engaged: np.ndarray  # [requests, actions]
    same_context: np.ndarray  # [requests, actions]
    # What SIM's indexes know users and actions by. Other rankers are not given them.
    ids: np.ndarray | None = None  # [requests] the users' stable ids
    serials: np.ndarray | None = None  # [requests, actions]

    def latest(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The items, actions, time buckets and presence of exactly `count` places."""
        return _latest(self.items, self.actions, self.ages, self.lengths, count)

    def at(self, *index: Any) -> Actions:
        return Actions(self.items[index], self.actions[index], time_buckets(self.ages[index]))

    def picked(self, requests: np.ndarray, places: np.ndarray) -> Actions:
        """`at` of two arrays, several times as fast."""
        return Actions(*_picked(self.items, self.actions, self.ages, requests, places))

    def engaged_items(self, span: slice) -> np.ndarray:
        """The items of these places, with row 0 for every action that is no engagement."""
        present = np.arange(self.items.shape[1])[span] < self.lengths[:, None]
        return self.items[:, span] * (present & self.engaged[:, span])


@dataclass(frozen=True)
class Candidates(_ByRequest):
    items: np.ndarray  # [requests, candidates] item rows
    tokens: np.ndarray  # [requests, candidates, tokens] token rows
    numbers: np.ndarray  # [requests, candidates, CANDIDATE_NUMBERS]
    request_numbers: np.ndarray  # [requests, REQUEST_NUMBERS]

    def columns(self, which: np.ndarray) -> "Candidates":
        """Each request's candidates at the places `which` [requests, kept]."""
        place = np.arange(len(which))[:, None], which
        return Candidates(self.items[place], self.tokens[place], self.numbers[place], self.request_numbers)


def time_buckets(ages: np.ndarray) -> np.ndarray:
    """A bucket from 1 for each doubling of an age in seconds."""
    return _bucket(np.asarray(ages, np.float32).ravel()).reshape(ages.shape)


@njit(cache=True, nogil=True)
def _bucket(ages: np.ndarray) -> np.ndarray:
    """From the exponent's bits."""
    seconds = np.empty_like(ages)
    buckets = seconds.view(np.int32)
    for i in range(len(ages)):
        seconds[i] = ages[i] + np.float32(1)
    for i in range(len(ages)):
        buckets[i] = min((buckets[i] >> 23) - 126, TIME_BUCKETS - 1)
    return buckets


@njit(cache=True, nogil=True)
def _latest(
    items: np.ndarray, actions: np.ndarray, ages: np.ndarray, lengths: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    shape = len(lengths), count
    found, present = np.zeros((2, *shape), np.int32), np.zeros(shape, np.bool_)
    seconds = np.full(shape, -0.5, np.float32)  # which is in bucket 0
    for r, length in enumerate(lengths):
        for i in range(min(length, count, items.shape[1])):
            found[0, r, i], found[1, r, i] = items[r, i], actions[r, i]
            seconds[r, i], present[r, i] = ages[r, i], True
    return found[0], found[1], _bucket(seconds.ravel()).reshape(shape), present


@njit(cache=True, nogil=True)
def _picked(
    items: np.ndarray, actions: np.ndarray, ages: np.ndarray, requests: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found, seconds = np.empty((2, len(places)), np.int32), np.empty(len(places), np.float32)
    for i, place in enumerate(places):
        at = requests[i], place
        found[0, i], found[1, i], seconds[i] = items[at], actions[at], ages[at]
    return found[0], found[1], _bucket(seconds)
