"""Opens a file as a table, by what it holds and not by its name: Parquet, JSON or delimited text."""

import glob
import re
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import duckdb
import msgspec

from freshrank.events import FreshrankError
from freshrank.stream.logs.cells import WRONG_ENCODING
from freshrank.stream.logs.database import Database, quote
from freshrank.stream.logs.delimited import read_delimited
from freshrank.stream.logs.files import LogFile
from freshrank.stream.logs.options import LogOptions
from freshrank.stream.logs.table import MAX_COLUMNS, Row, Table

Lines = Callable[[], Iterator[tuple[int, str, str | None]]]


def read_table(file: LogFile, options: LogOptions, database: Database, pad: bool = False) -> Table:
    if file.starts_with(b"PAR1"):
        return _read_parquet(file, database)
    if file.starts_with((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FreshrankError(f"{file.name} is a workbook or a zip archive: save or unpack it as CSV")
    starts = (text[:200].strip() for _, text, _ in islice(file.lines(options.encoding), 20))
    head = "".join(start for start in starts if not start.startswith(("#", "//", "```")))
    if head.startswith("{"):
        return _read_objects(file.name, lambda: file.lines(options.encoding))
    if head.replace(" ", "").startswith(("[{", "[]")):
        return _read_objects(file.name, _array_entries(file, options.encoding, database))
    return read_delimited(file, options, pad)


def _fetch(file: LogFile, database: Database, query: str, path: Path) -> Iterator[tuple]:
    try:
        for rows in database.batches(query, 2000, [glob.escape(str(path.resolve()))]):
            yield from rows
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].replace(str(path.resolve()), file.name)
        raise FreshrankError(f"{file.name} is damaged or cut off: {cause}") from None


def _read_parquet(file: LogFile, database: Database) -> Table:
    schema = list(_fetch(file, database, "DESCRIBE FROM read_parquet(?)", file.path))
    cells = ", ".join(_as_cell(quote(name), kind) for name, kind, *_ in schema)

    def rows() -> Iterator[Row]:
        fetched = _fetch(file, database, f"SELECT {cells} FROM read_parquet(?)", file.path)
        return ((number, list(row), None) for number, row in enumerate(fetched, 1))

    return Table(file.name, [name for name, *_ in schema], rows, delimiter=",")


def _as_cell(column: str, kind: str) -> str:
    """As text, ids, times and numbers take the same path as a CSV file's. Plain lists stay lists."""
    if re.fullmatch(r"(VARCHAR|FLOAT|DOUBLE|[A-Z]*INT(EGER)?)\[\d*\]", kind):
        return column
    return f"to_json({column})::VARCHAR" if re.match(r"STRUCT|MAP|.*\]", kind) else f"{column}::VARCHAR"


def _array_entries(file: LogFile, encoding: str, database: Database) -> Lines:
    """DuckDB streams an array larger than memory, but reads only plain UTF-8."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=database.folder, delete=False) as copy:
        try:
            copy.writelines(file.text(encoding))
        except UnicodeError:
            raise FreshrankError(f"{file.name} is not {encoding} text: set --encoding") from None
        except EOFError:
            raise FreshrankError(f"{file.name} is a cut-off gzip file") from None

    def entries() -> Iterator[tuple[int, str, None]]:
        fetched = _fetch(file, database, "FROM read_json_objects(?, format = 'array')", Path(copy.name))
        return ((number, text or "null", None) for number, (text,) in enumerate(fetched, 1))

    return entries


def _read_objects(name: str, lines: Lines) -> Table:
    def objects() -> Iterator[tuple[int, dict | str, str | None]]:
        for number, text, problem in lines():
            if problem:
                yield number, text, problem
            elif text.strip():
                try:
                    value = msgspec.json.decode(text)
                except UnicodeError:
                    yield number, text.strip(), WRONG_ENCODING
                except (msgspec.MsgspecError, RecursionError):
                    yield number, text.strip(), "bad JSON"
                else:
                    is_object = isinstance(value, dict)
                    yield (number, value, None) if is_object else (number, text.strip(), "not an object")

    # An optional field may first appear anywhere, so every object's names count.
    columns: dict[str, object] = {}
    problems = set()
    for _, value, problem in objects():
        if isinstance(value, dict):
            columns.update(value)
        else:
            problems.add(problem)
        if len(columns) > MAX_COLUMNS:
            break
    if WRONG_ENCODING in problems and not columns:
        raise FreshrankError(f"{name} is in another encoding: set --encoding")
    if problems and not columns:
        raise FreshrankError(f"{name}: expected one JSON object on each line, or one array of objects")

    def rows() -> Iterator[Row]:
        for number, value, problem in objects():
            yield number, list(map(value.get, columns)) if isinstance(value, dict) else [value], problem

    return Table(name, list(columns), rows)
