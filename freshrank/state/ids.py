"""Stable numbers for text. They are stored, so these functions are part of the data format."""

from collections.abc import Callable
from hashlib import blake2b

from freshrank.events import CLICK, HIDE, IMPRESSION, MAX_ID_LENGTH, SKIP, Attributes

# Every code above HIDE_CODE is an engagement.
IMPRESSION_CODE, SKIP_CODE, HIDE_CODE, CLICK_CODE = 1, 2, 3, 4
_REMEMBERED = 1 << 17
_FIXED_CODES = {IMPRESSION: IMPRESSION_CODE, SKIP: SKIP_CODE, HIDE: HIDE_CODE, CLICK: CLICK_CODE}


class _StableIds(dict[str, int]):
    """A hit here only reads, where `lru_cache` would also reorder its list."""

    def __missing__(self, text: str) -> int:
        found = int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little", signed=True) or 1
        if len(self) >= _REMEMBERED:
            self.clear()
        if len(text) <= MAX_ID_LENGTH:  # a context or a token can be far longer than an id
            self[text] = found
        return found


# A signed 64-bit id. It is never 0, which stands for nothing.
stable_id: Callable[[str], int] = _StableIds().__getitem__


def action_code(action: str) -> int:
    return _FIXED_CODES.get(action) or (stable_id(action) & 0x7FFFFFFF) | 8


def context_code(context: Attributes | None) -> int:
    """Equal for equal contexts, whatever the order of their names, and whether a 1 came as text or number."""
    if not context:
        return 0
    return stable_id(repr(sorted((name, str(value).lower()) for name, value in context.items()))) & 0x7FFFFFFF
