"""Opens log files as one checked, ordered stream of events."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import duckdb

from freshrank.events import Event, FreshrankError, Item, Profile
from freshrank.stream.logs import catalog, store
from freshrank.stream.logs.columns import find_layout
from freshrank.stream.logs.database import Database
from freshrank.stream.logs.files import LogFile, find_files
from freshrank.stream.logs.formats import read_table
from freshrank.stream.logs.options import LogOptions
from freshrank.stream.logs.rejects import Rejects
from freshrank.stream.logs.rows import read_events
from freshrank.stream.logs.summary import Summary, explain, summarise
from freshrank.stream.logs.times import find_day_first

__all__ = ["Log", "LogOptions", "Summary", "open_log"]

Columns = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Log:
    """An open log. Each method may be called again and yields the same lists."""

    summary: Summary
    _database: Database

    def items(self, batch: int = 5000) -> Iterator[list[Item]]:
        return store.items(self._database, batch)

    def profiles(self, batch: int = 5000) -> Iterator[list[Profile]]:
        return store.profiles(self._database, batch)

    def events(self, batch: int = 5000) -> Iterator[list[Event]]:
        """In time order; equal times keep the order of the files and of their rows."""
        return store.events(self._database, batch)


@contextmanager
def open_log(paths: Sequence[str | Path], options: LogOptions | None = None) -> Iterator[Log]:
    """Reads and checks every row. A path is a file, a folder, a glob or `-` for standard input."""
    options = options or LogOptions()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="freshrank-log-")))
        database = stack.enter_context(closing(Database(scratch)))
        try:
            with closing(Rejects(options.rejects)) as rejects:
                summary = _load(paths, options, database, rejects)
        except OSError as error:
            raise FreshrankError(f"{error.filename or scratch}: {error.strerror}") from None
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = str(error).splitlines()[0]
            raise FreshrankError(f"no room to sort the log ({cause}); set TMPDIR to a larger disk") from None
        yield Log(summary, database)


def _load(paths: Sequence[str | Path], options: LogOptions, database: Database, rejects: Rejects) -> Summary:
    item_files = find_files([options.items] if options.items else [], database.folder)
    user_files = find_files([options.users] if options.users else [], database.folder)
    others = [file.path for file in item_files + user_files]
    files = find_files(paths, database.folder, others + ([options.rejects] if options.rejects else []))
    if options.rejects and options.rejects.resolve() in {
        p.resolve() for p in others + [f.path for f in files]
    }:
        raise FreshrankError(f"--rejects {options.rejects} would overwrite an input; name another file")

    now = time.time()
    columns: Columns = {}
    # The small files go first, so that a mistake in them is reported before the long read.
    store.store_records(database, "item", _records(item_files, "item", options, database, rejects, columns))
    store.store_records(database, "user", _records(user_files, "user", options, database, rejects, columns))
    _load_events(files, options, database, rejects, columns, now)
    if not database.run("SELECT 1 FROM staged LIMIT 1"):
        names = ", ".join(file.name for file in files[:3]) or "the log"
        raise FreshrankError(
            f"no usable row in {names}: {'; '.join(explain(rejects)[:3]) or 'it has no rows'}"
        )
    return summarise(database, rejects, columns, now)


def _records(
    files: list[LogFile],
    key: str,
    options: LogOptions,
    database: Database,
    rejects: Rejects,
    columns: Columns,
) -> Iterator[Item | Profile]:
    for file in files:
        table = read_table(file, options, database, pad=True)
        if not table.columns:
            raise FreshrankError(f"{file.name} has no rows; leave out --{key}s")
        fields = catalog.find_fields(table, key, options)
        columns[file.name] = {name: table.columns[at] for name, at in fields.items()}
        yield from catalog.read_records(table, key, fields, rejects)


def _load_events(
    files: list[LogFile],
    options: LogOptions,
    database: Database,
    rejects: Rejects,
    columns: Columns,
    now: float,
) -> None:
    logs = []
    for file in files:
        table = read_table(file, options, database)
        if table.columns:
            layout = find_layout(table, options)
            columns[file.name] = layout.describe(table.columns)
            logs.append((table, layout))
            table.forget_sample()

    @cache
    def day_first() -> bool:
        if options.day_first is not None:
            return options.day_first
        return find_day_first(
            (table.name, line, layout.time_text(cells))
            for table, layout in logs
            if "time" in layout.fields
            for line, cells, problem in table.rows()
            if not problem
        )

    events = (
        read_events(table, at, layout, options, day_first, rejects) for at, (table, layout) in enumerate(logs)
    )
    store.store_events(database, chain.from_iterable(events), now)
    for at, line, reason, cells in store.repeats(database):
        rejects.add(logs[at][0].name, line, reason, cells)
