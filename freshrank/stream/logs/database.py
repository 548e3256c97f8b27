"""A scratch DuckDB database, which spills to disk so that a log may be larger than memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import msgspec

MEMORY_LIMIT = "800MB"
# Each thread needs its own buffers, so on a large machine the default would not fit in the limit.
THREADS = 2
INSERT_ROWS = 122_880  # DuckDB's row group


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._connection = duckdb.connect(
            folder / "log.duckdb",
            config={"memory_limit": MEMORY_LIMIT, "threads": THREADS, "autoinstall_known_extensions": False},
        )
        self._connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")

    def run(self, query: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self._connection.execute(query, parameters).fetchall()

    def batches(self, query: str, size: int, parameters: Sequence[object] = ()) -> Iterator[list[tuple]]:
        cursor = self._connection.cursor()
        cursor.execute("SET enable_progress_bar = false").execute(query, parameters)
        while rows := cursor.fetchmany(size):
            yield rows
        cursor.close()

    def load(self, table: str, columns: dict[str, str], records: Iterable[object], size: int) -> None:
        """Makes a table of records, in their order. They go in as JSON, far faster than as parameters."""
        self.run(f"CREATE TABLE {table} ({', '.join(f'{quote(n)} {kind}' for n, kind in columns.items())})")
        spool, remaining, encoder = self.folder / "spool.jsonl", iter(records), msgspec.json.Encoder()
        while chunk := list(islice(remaining, size)):
            spool.write_bytes(encoder.encode_lines(chunk))
            self.run(
                f"INSERT INTO {table} FROM read_json(?, columns = ?, format = 'newline_delimited')",
                [str(spool), columns],
            )

    def close(self) -> None:
        self._connection.close()
