"""What every file format is read into: named columns and numbered rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from freshrank.events import FreshrankError
from freshrank.stream.logs.cells import as_text
from freshrank.stream.logs.names import simplify

SAMPLE_ROWS = 1000
MAX_COLUMNS = 4096

# (line number, cells, why the row is unusable). Cells are text, or JSON's own types.
Row = tuple[int, list[Any], str | None]


@dataclass
class Table:
    name: str
    columns: list[str]
    rows: Callable[[], Iterator[Row]]
    has_header: bool = True
    delimiter: str | None = None

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise FreshrankError(f"{self.name} has over {MAX_COLUMNS} columns, which is the limit")

    @cached_property
    def _first_rows(self) -> list[list[Any]]:
        return [cells for _, cells, problem in islice(self.rows(), SAMPLE_ROWS) if not problem]

    def sample(self, column: int) -> list[str]:
        """The column's first cells that hold something, as text."""
        return [text for cells in self._first_rows if (text := as_text(cells[column]))]

    def forget_sample(self) -> None:
        """Frees the first rows: a log may have thousands of files."""
        self.__dict__.pop("_first_rows", None)

    def find(self, name: str) -> int | None:
        """The column with this name, in any case or spelling, or at this position from 1."""
        if name in self.columns:
            return self.columns.index(name)
        if name.isdecimal():
            return int(name) - 1 if 1 <= int(name) <= len(self.columns) else None
        wanted = simplify(name)
        return next((at for at, column in enumerate(self.columns) if simplify(column) == wanted), None)

    def mistake(self, cause: str, remedy: str) -> FreshrankError:
        """An error that shows the columns found."""
        shown = self.columns if self.has_header else next(iter(self._first_rows), [])
        found = ", ".join(f"{at}={str(name)[:40]!r}" for at, name in enumerate(shown[:40], 1))
        what = "columns found" if self.has_header else "no header found; the first row is"
        return FreshrankError(f"{self.name}: {cause} ({what}: {found}); {remedy}")
