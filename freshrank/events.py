"""The records that enter freshrank, their limits, and the errors that it raises."""

from msgspec import Struct

CLICK, SKIP, HIDE, IMPRESSION = "click", "skip", "hide", "impression"


MAX_ID_LENGTH = 256
MAX_ACTION_LENGTH = 64
MAX_ATTRIBUTES = 128
MAX_ACTION_NAMES = 256  # in use at once
MAX_ATTRIBUTE_NAMES = 1024  # of items, of users and of contexts, each
MAX_TEXT_LENGTH = 8192
MAX_LIST_LENGTH = 4096
# Epoch seconds stay below this until the year 5138, so a larger number is in a finer unit.
MAX_EPOCH_SECONDS = 1e11

Scalar = str | int | float | bool
Attributes = dict[str, Scalar | list[Scalar]]


class FreshrankError(Exception):
    """A mistake that the user can mend; its text is one line that says how."""


class Invalid(FreshrankError, ValueError):
    """A record or query that cannot be used. `reason` is short and fixed, so it can be counted."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason


class Unavailable(FreshrankError):
    """A passing condition: the same call may succeed when tried again."""


class Event(Struct, tag=True, omit_defaults=True, gc=False):
    user: str
    item: str
    action: str
    time: float
    id: str | None = None
    request: str | None = None
    context: Attributes | None = None


class Item(Struct, tag=True):
    """A catalog entry. It replaces any earlier one; `category` is among the attributes."""

    item: str
    attributes: Attributes
    hidden: bool = False


class Profile(Struct, tag=True):
    user: str
    attributes: Attributes


class Deletion(Struct, tag=True):
    user: str
    time: float


UserRecord = Event | Profile | Deletion
Record = UserRecord | Item


class Rejection(Struct):
    """An input that was refused: its index in the call, why, and the start of its text."""

    index: int
    reason: str
    record: str
