"""Joins separate requests into one batch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import TypeVar

import numpy as np

from freshrank.models.inputs import Candidates, Requests

Inputs = TypeVar("Inputs", Requests, Candidates)
_FEW = 256  # candidates


def of_like_size(slates: Sequence[Candidates]) -> list[list[int]]:
    """Places in `slates`, in groups within which padding at most quadruples a long slate."""
    groups = defaultdict(list)
    for place, slate in enumerate(slates):
        groups[(max(slate.items.shape[1], _FEW) - 1).bit_length() + 1 >> 1].append(place)
    return list(groups.values())


def joined(parts: Sequence[Inputs]) -> Inputs:
    columns = ([getattr(part, field.name) for part in parts] for field in fields(parts[0]))
    arrays: list = [None if arrays[0] is None else _stacked(arrays) for arrays in columns]
    return type(parts[0])(*arrays)


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """One after another on the first axis, and padded with zeros on the rest."""
    widths = map(max, zip(*(array.shape[1:] for array in arrays), strict=True))
    stacked, start = np.zeros((sum(map(len, arrays)), *widths), arrays[0].dtype), 0
    for array in arrays:
        stacked[start:][tuple(map(slice, array.shape))] = array
        start += len(array)
    return stacked
