"""Holds a log's checked records in DuckDB, gives events their ids, and returns them in order."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from freshrank.events import Attributes, Event, Item, Profile
from freshrank.stream.logs.database import INSERT_ROWS, Database

# Items can carry long vectors, so fewer of them are held at a time.
INSERT_RECORDS = 5000


class Staged(Struct, omit_defaults=True, gc=False):
    """An event and where it came from. `part` counts the events of one row; JSON holds the attributes."""

    file: int
    line: int
    user: str
    item: str
    action: str
    time: float | None
    part: int = 0
    id: str | None = None
    request: str | None = None
    context: str | None = None
    category: str | None = None


_TYPES = {"file": "INTEGER", "line": "BIGINT", "time": "DOUBLE", "part": "INTEGER"}

# Ids are stored by whoever reads the log, so this recipe must never change. The context is left out
# so that a second run with other --context flags still counts each event once.
_ID = """
    CASE WHEN id IS NULL THEN md5(concat_ws(chr(31), "user", item, action, round(time * 1e6)::BIGINT,
                                            coalesce(occurrence, 1)))
         WHEN part IS NULL THEN id
         ELSE md5(concat_ws(chr(31), id, action)) END
"""
_CONTENT = '"user", item, action, time'


def store_events(database: Database, events: Iterable[Staged], now: float) -> None:
    """Makes the view `events`, and the table `repeats` of the rows that it leaves out."""
    columns = {name: _TYPES.get(name, "VARCHAR") for name in Staged.__struct_fields__}
    database.load("staged", columns, events, INSERT_ROWS)
    # Few rows have a twin, and hashing finds those few for far less than numbering every row would cost.
    database.run(f"""
        CREATE TABLE twins AS
        WITH keyed AS NOT MATERIALIZED (
            SELECT rowid AS place, *,
                   CASE WHEN id IS NULL THEN hash({_CONTENT}) ELSE hash("user", id, part) END AS key
            FROM staged
        ), numbered AS (
            SELECT *, row_number() OVER (PARTITION BY file, id, {_CONTENT} ORDER BY place) AS occurrence
            FROM keyed WHERE key IN (SELECT key FROM keyed GROUP BY key HAVING count(*) > 1)
        )
        SELECT place, occurrence,
               row_number() OVER (PARTITION BY "user", {_ID} ORDER BY place) > 1 AS is_repeat
        FROM numbered
    """)
    database.run(
        "CREATE VIEW repeats AS SELECT * FROM staged JOIN twins ON staged.rowid = place WHERE is_repeat"
    )
    database.run(f"""
        CREATE VIEW events AS
        SELECT staged.rowid AS place, "user", item, action, coalesce(time, {now!r}::DOUBLE) AS "at",
               {_ID} AS event_id, request, context, category
        FROM staged LEFT JOIN twins ON staged.rowid = twins.place WHERE is_repeat IS NOT true
    """)


def store_records(database: Database, key: str, records: Iterable[Item | Profile]) -> None:
    """Makes the view `items` or `users`, in which an id's last row wins."""
    rows = (
        {"id": getattr(record, key), "record": msgspec.json.encode(record).decode()} for record in records
    )
    database.load(f"{key}_rows", {"id": "VARCHAR", "record": "VARCHAR"}, rows, INSERT_RECORDS)
    database.run(f"""
        CREATE VIEW {key}s AS SELECT rowid AS place, * FROM {key}_rows
        WHERE rowid IN (SELECT max(rowid) FROM {key}_rows GROUP BY id)
    """)


def events(database: Database, batch: int) -> Iterator[list[Event]]:
    decode = msgspec.json.Decoder(Attributes).decode
    query = 'SELECT "user", item, action, "at", event_id, request, context FROM events ORDER BY "at", place'
    for rows in database.batches(query, batch):
        yield [
            Event(user, item, action, time, id_, request, context and decode(context))
            for user, item, action, time, id_, request, context in rows
        ]


def items(database: Database, batch: int) -> Iterator[list[Item]]:
    """The item file's entries, or else each item's latest category in the log."""
    for rows in database.batches("SELECT record FROM items ORDER BY place", batch):
        yield [msgspec.json.decode(record, type=Item) for (record,) in rows]
    in_log = """
        SELECT item, arg_max(category, ("at", place)) FROM events
        WHERE category IS NOT NULL GROUP BY item ORDER BY min(place)
    """
    for rows in database.batches(in_log, batch):
        yield [Item(item, msgspec.json.decode(category)) for item, category in rows]


def profiles(database: Database, batch: int) -> Iterator[list[Profile]]:
    for rows in database.batches("SELECT record FROM users ORDER BY place", batch):
        yield [msgspec.json.decode(record, type=Profile) for (record,) in rows]


def repeats(database: Database) -> Iterator[tuple[int, int, str, list[object]]]:
    """(file, line, reason, cells) for each row whose event an earlier row already gave."""
    query = f"SELECT file, line, id, {_CONTENT} FROM repeats WHERE part IS NULL ORDER BY place"
    for rows in database.batches(query, INSERT_RECORDS):
        for file, line, id_, *cells in rows:
            yield file, line, "repeated id" if id_ else "already in an earlier file", [*cells, id_]
