"""Finds the files behind paths, globs, folders and standard input, and reads their lines."""

import glob
import gzip
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from freshrank.events import FreshrankError

SUFFIXES = (".csv", ".tsv", ".tab", ".dat", ".jsonl", ".ndjson", ".json", ".parquet")
MAX_LINE_LENGTH = 1 << 20


@dataclass(frozen=True)
class LogFile:
    """A file that can be read more than once, and what messages call it."""

    name: str
    path: Path

    def starts_with(self, magic: bytes | tuple[bytes, ...]) -> bool:
        with self.path.open("rb") as raw:
            return raw.read(8).startswith(magic)

    def text(self, encoding: str) -> Iterator[str]:
        """Its lines, a long one in pieces. Bytes that do not decode spoil only their own cell."""
        opener = gzip.open if self.starts_with(b"\x1f\x8b") else open
        try:
            with opener(self.path, "rt", encoding=encoding, errors="surrogateescape") as stream:
                line = stream.readline(MAX_LINE_LENGTH).removeprefix("\ufeff")
                while line:
                    yield line
                    line = stream.readline(MAX_LINE_LENGTH)
        except UnicodeError:
            raise FreshrankError(f"{self.name} is not {encoding} text: set --encoding") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise FreshrankError(f"{self.name} is a damaged gzip file: {error}") from None

    def lines(self, encoding: str) -> Iterator[tuple[int, str, str | None]]:
        """(line number, text, why the line is unusable)."""
        number = 0
        pieces = self.text(encoding)
        try:
            for number, line in enumerate(pieces, 1):
                if len(line) < MAX_LINE_LENGTH - 1 or line.endswith("\n"):
                    yield number, line, None
                else:
                    next((piece for piece in pieces if piece.endswith("\n")), None)
                    yield number, line[:200], "line too long"
        except EOFError:
            yield number + 1, "", "cut-off gzip file"


def find_files(paths: Sequence[str | Path], scratch: Path, without: Sequence[Path] = ()) -> list[LogFile]:
    """Each file once, in the order given; a folder's or a glob's files by name, less `without`."""
    skipped = {path.resolve() for path in without}
    found: dict[Path, LogFile] = {}
    for given in paths:
        path = Path(given).expanduser()
        if str(given) == "-" or path.is_fifo():
            files = [_spool(path, scratch)]
        elif path.is_file():
            files = [LogFile(str(given), path)]
        else:
            files = [LogFile(str(one), one) for one in _expand(path) if one.resolve() not in skipped]
        if not files and path.is_dir():
            raise FreshrankError(f"{given} holds no file ending in {', '.join(SUFFIXES)}, gzipped or not")
        if not files:
            raise FreshrankError(f"{given}: no such file")
        for file in files:
            found.setdefault(file.path.resolve(), file)
    return list(found.values())


def _expand(path: Path) -> Iterator[Path]:
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    for match in sorted(matches):
        if match.is_file():
            yield match
            continue
        for inner in sorted(match.rglob("*")):
            # Spark, macOS and Office leave their own files beside the data.
            hidden = any(part.startswith((".", "_", "~$")) for part in inner.relative_to(match).parts)
            if inner.is_file() and not hidden and inner.name.lower().removesuffix(".gz").endswith(SUFFIXES):
                yield inner


def _spool(pipe: Path, scratch: Path) -> LogFile:
    standard_input = str(pipe) == "-"
    copy = scratch / f"pipe-{pipe.name}"
    if not copy.exists():
        with copy.open("wb") as target:
            if standard_input:
                shutil.copyfileobj(sys.stdin.buffer, target)
            else:
                with pipe.open("rb") as source:
                    shutil.copyfileobj(source, target)
    return LogFile("standard input" if standard_input else str(pipe), copy)
