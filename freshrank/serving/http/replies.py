"""The bodies of the replies that are neither an answer nor a receipt."""

from typing import Any

from msgspec import Struct

from freshrank.events import Attributes
from freshrank.serving.http.timeline import Sample


class StoredEvent(Struct, omit_defaults=True, gc=False):
    user: str
    item: str
    action: str
    time: float
    id: str | None = None
    request: str | None = None
    context: Attributes | None = None


class History(Struct):
    events: list[StoredEvent]


class UserPage(Struct):
    users: list[str]
    partitions: int


class Deleted(Struct):
    deleted: str


class Recent(Struct):
    """`status` is as of the latest sample."""

    samples: list[Sample]
    status: dict[str, Any]


class Condition(Struct, omit_defaults=True):
    status: str
    trouble: str | None = None


class Index(Struct):
    name: str
    version: str
    routes: list[str]


class Failure(Struct):
    """`reason` is short and fixed, so it can be counted."""

    error: str
    reason: str
