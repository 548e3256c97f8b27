"""What models take. Everything is request-major, and row 0 of any table is padding or unknown."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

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
        present = np.arange(count) < self.lengths[:, None]
        items, actions, ages = (_fit(a, count) * present for a in (self.items, self.actions, self.ages))
        return items, actions, time_buckets(ages) * present, present

    def at(self, *index: Any) -> Actions:
        return Actions(self.items[index], self.actions[index], time_buckets(self.ages[index]))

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
    return np.minimum(np.log2(1 + ages) + 1, TIME_BUCKETS - 1).astype(np.int32)


def _fit(array: np.ndarray, width: int) -> np.ndarray:
    if array.shape[1] >= width:
        return array[:, :width]
    fitted = np.zeros((len(array), width), array.dtype)
    fitted[:, : array.shape[1]] = array
    return fitted
