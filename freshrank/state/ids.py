"""Stable numbers for text. They are stored, so these functions are part of the data format."""

from functools import lru_cache
from hashlib import blake2b

from freshrank.events import CLICK, HIDE, IMPRESSION, SKIP, Attributes

# Every code above HIDE_CODE is an engagement.
IMPRESSION_CODE, SKIP_CODE, HIDE_CODE, CLICK_CODE = 1, 2, 3, 4
_FIXED_CODES = {IMPRESSION: IMPRESSION_CODE, SKIP: SKIP_CODE, HIDE: HIDE_CODE, CLICK: CLICK_CODE}


@lru_cache(maxsize=1 << 17)
def stable_id(text: str) -> int:
    """A signed 64-bit id. It is never 0, which stands for nothing."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little", signed=True) or 1


def action_code(action: str) -> int:
    return _FIXED_CODES.get(action) or (stable_id(action) & 0x7FFFFFFF) | 8


def context_code(context: Attributes | None) -> int:
    """Equal for equal contexts, in whatever order their names came."""
    return stable_id(repr(sorted(context.items()))) & 0x7FFFFFFF if context else 0
