"""Writes every user's recommendations to a file, from an engine or a server."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, structs

from freshrank.events import FreshrankError
from freshrank.serving.answers import Answer, Question, parse_question

_COLUMNS = {
    "user": "VARCHAR",
    "position": "INTEGER",
    "item": "VARCHAR",
    "score": "DOUBLE",
    "model_version": "BIGINT",
    "variant": "VARCHAR",
}
_USERS_AT_ONCE = 32
_FORMULA = re.compile(r"(?!-\d+\Z)(\s*[=+\-@＝＋－＠]|['\t\r\n])")
Row = tuple[str, int, str, float, int, str]


class Source(Protocol):
    def users(self, partition: int, after: str) -> tuple[list[str], int]: ...

    def answer(self, question: Question) -> Answer: ...


class Exported(Struct):
    users: int = 0
    rows: int = 0


class Export(NamedTuple):
    """A checked request: where to write, and what to ask for each user."""

    path: Path
    question: Question

    @classmethod
    def plan(cls, path: Path, rules: dict[str, Any]) -> "Export":
        if path.suffix.lower() not in (".csv", ".parquet") or path.is_dir():
            raise FreshrankError(f"cannot export to {path}: name a file that ends in .csv or .parquet")
        if not path.parent.is_dir():
            raise FreshrankError(f"cannot export to {path}: there is no folder {path.parent}")
        return cls(path, parse_question("recommend", rules | {"user": "each"}))

    def run(self, source: Source, threads: int = 1) -> Exported:
        """The file appears whole or not at all."""
        write, done = _write_csv if self.path.suffix.lower() == ".csv" else _write_parquet, Exported()
        with (
            tempfile.TemporaryDirectory(prefix=".freshrank-", dir=self.path.parent) as folder,
            ThreadPoolExecutor(threads, "export") as pool,
        ):
            unfinished = Path(folder, "unfinished").absolute()
            write(unfinished, self._rows(source, pool, done))
            with unfinished.open("rb+") as file:
                os.fsync(file.fileno())
            unfinished.replace(self.path)
        return done

    def _rows(self, source: Source, pool: ThreadPoolExecutor, done: Exported) -> Iterator[Row]:
        for users in _users(source):
            answers = pool.map(source.answer, [structs.replace(self.question, user=user) for user in users])
            for user, answer in zip(users, answers, strict=True):
                done.users += 1
                done.rows += len(answer.items)
                for position, scored in enumerate(answer.items, 1):
                    yield user, position, scored.item, scored.score, answer.model_version, answer.variant


def _users(source: Source) -> Iterator[list[str]]:
    partition, partitions, after = 0, 1, ""
    while partition < partitions:
        page, partitions = source.users(partition, after)
        partition, after = (partition, page[-1]) if page else (partition + 1, "")
        for start in range(0, len(page), _USERS_AT_ONCE):
            yield page[start : start + _USERS_AT_ONCE]


def _write_csv(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        # Quoted, or a spreadsheet that splits at semicolons would find a formula inside an id.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_COLUMNS)
        writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _as_text(cell: str) -> str:
    """An apostrophe before what a spreadsheet would run. Taking one off the front gives back any id.

    >>> print(*map(_as_text, ["=1+1", "-12", "-1+2", "'quoted", "a=b"]))
    '=1+1 -12 '-1+2 ''quoted a=b
    """
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _write_parquet(path: Path, rows: Iterable[Row]) -> None:
    import duckdb

    from freshrank.stream.logs.database import INSERT_ROWS, Database

    records = (dict(zip(_COLUMNS, row, strict=True)) for row in rows)
    with (
        tempfile.TemporaryDirectory(prefix="freshrank-") as folder,
        closing(Database(Path(folder))) as database,
    ):
        try:
            database.load("export", _COLUMNS, records, INSERT_ROWS)
            database.run("COPY export TO ? (FORMAT parquet)", [str(path)])
        except duckdb.IOException as error:
            raise FreshrankError(f"cannot write the export: {error}") from None
