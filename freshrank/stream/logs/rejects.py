"""Counts unusable rows by reason and keeps them in a CSV file."""

import csv
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from freshrank.events import MAX_TEXT_LENGTH, FreshrankError


class Rejects:
    """The file is made at the first reject; without a path, in the system's temporary folder."""

    def __init__(self, path: Path | None) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self.path: Path | None = None
        self._wanted = path
        self._file: IO[str] | None = None
        self._writer: Any = None

    def add(self, file: str, line: int, reason: str, cells: Sequence[object]) -> None:
        if self._file is None:
            self._open()
        row = ",".join("" if cell is None else str(cell) for cell in cells)[:MAX_TEXT_LENGTH]
        self.counts[reason] += 1
        if reason not in self.first:
            self.first[reason] = f"{file} line {line}: {row[:120]!r}"
        self._writer.writerow((_inert(file), line, reason, _inert(row)))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _open(self) -> None:
        try:
            self.path = self._wanted or Path(tempfile.mkdtemp(prefix="freshrank-")) / "rejects.csv"
            self._file = self.path.open("w", encoding="utf-8", errors="backslashreplace", newline="")
        except OSError as error:
            raise FreshrankError(f"cannot write {self.path}: {error.strerror}; set --rejects FILE") from None
        self._writer = csv.writer(self._file, quoting=csv.QUOTE_NONNUMERIC)
        self._writer.writerow(("file", "line", "reason", "row"))


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1].isspace() else text
