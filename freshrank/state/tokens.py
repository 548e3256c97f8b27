"""Attributes of any kind as tokens, so that no schema is needed. Stored models depend on these rules."""

import math
import re
from functools import lru_cache
from itertools import chain, islice, zip_longest

import msgspec
import numpy as np

from freshrank.events import Attributes, Scalar
from freshrank.state.ids import stable_id

_BANDS, _BAND_BITS = 6, 4
_SHORT_TEXT = 24


def token_ids(kind: str, attributes: Attributes | None, limit: int) -> list[int]:
    if not attributes:
        return []
    # Contexts and profiles come again with every event.
    packed = msgspec.msgpack.encode(attributes)
    return list((_token_ids if len(packed) < 1024 else _token_ids.__wrapped__)(kind, packed, limit))


@lru_cache(maxsize=1 << 14)
def _token_ids(kind: str, packed: bytes, limit: int) -> tuple[int, ...]:
    return tuple(stable_id(f"{kind}\0{token}") for token in tokens(msgspec.msgpack.decode(packed), limit))


def category_id(attributes: Attributes) -> int:
    """The id of an item's category, the first if it has several; 0 if it has none."""
    own = {name: value for name, value in attributes.items() if name == "category"}
    return next(iter(token_ids("item", own, 1)), 0)


def tokens(attributes: Attributes, limit: int) -> list[str]:
    """Up to `limit` tokens: the category's first, then one from each name in turn.

    >>> tokens({"price": 250, "tags": ["Red", "wool"], "category": "hats"}, 8)
    ['category=hats', 'price~15', 'tags=red', 'tags=wool']
    """
    names = sorted(attributes, key=lambda name: (name != "category", name))
    in_turn = chain.from_iterable(zip_longest(*(_tokens(name, attributes[name], limit) for name in names)))
    return list(islice(dict.fromkeys(filter(None, in_turn)), limit))


def _tokens(name: str, value: Scalar | list[Scalar], limit: int) -> list[str]:
    if not isinstance(value, list):
        if isinstance(value, str) and name != "category" and len(value) > _SHORT_TEXT and " " in value:
            return [f"{name}={word}" for word in re.findall(r"\w{3,}", value.lower())[:limit]]
        return [_token(name, value)]
    if (
        len(value) > 1
        and any(isinstance(v, float) for v in value)
        and not any(isinstance(v, str) for v in value)
    ):
        # A content vector: near vectors fall on the same side of most planes, so they share tokens.
        sides = (_planes(len(value)) @ np.array(value, float) > 0).reshape(_BANDS, _BAND_BITS)
        return [f"{name}#{band}={code}" for band, code in enumerate(sides @ (1 << np.arange(_BAND_BITS)))]
    return [_token(name, one) for one in value[:limit]]


def _token(name: str, value: Scalar) -> str:
    if isinstance(value, str | bool):
        return f"{name}={str(value).strip().lower()}"
    if value == int(value) and (abs(value) <= 100 or name == "category" or name.lower().endswith("id")):
        return f"{name}={int(value)}"
    if value == int(value) and 1800 <= value <= 2200:  # likely a year, which half octaves would lump together
        return f"{name}~{int(value) // 5 * 5}s"
    return f"{name}~{'-' * (value < 0)}{math.floor(2 * math.log2(abs(value)))}"


@lru_cache(maxsize=8)
def _planes(width: int) -> np.ndarray:
    # RandomState's stream is frozen across numpy releases; Generator's is not.
    return np.random.RandomState(width).standard_normal((_BANDS * _BAND_BITS, width))
