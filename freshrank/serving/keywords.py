"""The fields of queries as Python keywords, for editors and type checkers."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypedDict

from freshrank.events import Scalar

Id = str | int


class _Moment(TypedDict, total=False):
    time: float | str | datetime | None
    context: Mapping[str, Any] | None


class Asking(_Moment, total=False):
    recent: Iterable[Id] | None
    explain: bool


class Rules(_Moment, total=False):
    exclude_seen: bool
    exclude: Iterable[Id] | None
    categories: Iterable[Scalar] | None
    exclude_categories: Iterable[Scalar] | None
    max_per_category: int | None


class Finding(Asking, Rules, total=False):
    offset: int | None
