"""How to read a log. Kept apart from the reader so that a command's help loads no DuckDB."""

import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from freshrank.events import FreshrankError

EVENT_FIELDS = ("user", "item", "action", "time", "id", "request", "context")
LOG_FIELDS = (*EVENT_FIELDS, "category", "rating", "quantity")
FIELDS = (*LOG_FIELDS, "items.item", "items.category", "users.user")


@dataclass(frozen=True)
class LogOptions:
    """The flags of a command that reads logs. `None` leaves the choice to the file's content."""

    items: Path | None = None
    users: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    context: tuple[str, ...] = ()
    delimiter: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    like_from: float = 4.0
    time_format: str | None = None
    day_first: bool | None = None
    rejects: Path | None = None

    def __post_init__(self) -> None:
        for name in self.columns:
            if name not in FIELDS:
                raise FreshrankError(f"--column: {name!r} is not a field; the fields are {', '.join(FIELDS)}")
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n]+', self.delimiter):
            raise FreshrankError("--delimiter cannot be empty or hold a quote or a line break")
        if not math.isfinite(self.like_from):
            raise FreshrankError("--like-from must be a finite number")
        if self.time_format not in (None, "epoch", "excel") and "%" not in str(self.time_format):
            raise FreshrankError("--time-format takes epoch, excel or a pattern such as '%d/%m/%Y %H:%M'")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise FreshrankError(f"--encoding {self.encoding} is unknown; try cp1252 or utf-16") from None
