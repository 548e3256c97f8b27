"""What a log holds, measured before anything is trained on it."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from freshrank.events import HIDE, SKIP
from freshrank.stream.logs.cells import WRONG_ENCODING
from freshrank.stream.logs.database import Database
from freshrank.stream.logs.rejects import Rejects

YEAR = 365 * 86400.0
MAX_ACTIONS_SHOWN = 50

_REMEDIES = {
    WRONG_ENCODING: "add --encoding with the file's encoding, such as cp1252",
    "bad time": "if these are times, add --time-format with their pattern, such as '%d/%m/%Y %H:%M'",
    "repeated id": "if the id column does not identify events, add --column id=",
    "too many cells": "put quotes around cells that hold the delimiter",
    "rounded by a spreadsheet": "export the log again with that column formatted as text",
}


@dataclass(frozen=True)
class Summary:
    events: int
    users: int
    items: int
    rejected: dict[str, int]
    rejects_file: str | None
    first_time: float
    last_time: float
    outlying_times: int
    actions: dict[str, int]
    history_lengths: dict[str, int]  # min, median, p90, p99 and max
    catalog_items: int
    profiles: int
    columns: dict[str, dict[str, str]]  # file → field → column
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"first_time": iso(self.first_time), "last_time": iso(self.last_time)}


def iso(time: float) -> str:
    try:
        return (datetime(1970, 1, 1) + timedelta(seconds=time)).isoformat(timespec="seconds") + "Z"
    except OverflowError:
        return f"{time:.0f}"


def explain(rejects: Rejects) -> list[str]:
    """For each reason, commonest first: its count, its first row and, if there is one, the remedy."""
    return [
        f"{count:,} × {reason}, first at {rejects.first[reason]}"
        + "".join(f"; {remedy}" for ending, remedy in _REMEDIES.items() if reason.endswith(ending))
        for reason, count in rejects.counts.most_common()
    ]


def summarise(
    database: Database, rejects: Rejects, columns: dict[str, dict[str, str]], now: float
) -> Summary:
    [(events, items, categorised, first, last)] = database.run("""
        SELECT count(*), count(DISTINCT item), count(DISTINCT item) FILTER (category IS NOT NULL),
               min("at"), max("at") FROM events
    """)
    [(users, lengths)] = database.run("""
        SELECT count(*), quantile_disc(length, [0, 0.5, 0.9, 0.99, 1])
        FROM (SELECT count(*) AS length FROM events GROUP BY "user")
    """)
    actions = dict(
        database.run(
            f"SELECT action, count(*) FROM events GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MAX_ACTIONS_SHOWN}"
        )
    )
    [(catalog, profiles, described)] = database.run("""
        SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM users),
               (SELECT count(*) FROM items WHERE id IN (SELECT item FROM staged))
    """)
    outlying, example = _outlying(database, events, now)

    warnings = explain(rejects)
    if outlying:
        warnings.append(f"{outlying:,} times are in the future or far from the rest, such as {iso(example)}")
    if set(actions) <= {SKIP, HIDE}:
        rated = any("rating" in fields for fields in columns.values())
        warnings.append("no event is an engagement" + ("; lower --like-from" if rated else ""))
    if catalog and not described:
        warnings.append("no id in the item file occurs in the log; check --column items.item=NAME")
    if database.run("SELECT 1 FROM staged WHERE time IS NULL LIMIT 1"):
        warnings.append("no time column: events keep their order and are stamped now; see --column time=NAME")
    return Summary(
        events=events,
        users=users,
        items=items,
        rejected=dict(rejects.counts.most_common()),
        rejects_file=str(rejects.path) if rejects.path else None,
        first_time=first,
        last_time=last,
        outlying_times=outlying,
        actions=actions,
        history_lengths=dict(zip(("min", "median", "p90", "p99", "max"), lengths, strict=True)),
        catalog_items=catalog + categorised,
        profiles=profiles,
        columns=columns,
        warnings=warnings,
    )


def _outlying(database: Database, events: int, now: float) -> tuple[int, float]:
    """Times over a day ahead, or beyond the middle 80% by thrice its span and at least a year."""
    [((low, high),)] = database.run(
        'SELECT quantile_disc("at", [0.1, 0.9]) FROM events WHERE hash(place) % ? = 0',
        [events // 100_000 + 1],
    )
    margin = max(3 * (high - low), YEAR)
    [(count, example)] = database.run(
        'SELECT count(*), min("at") FROM events WHERE "at" NOT BETWEEN ? AND ?',
        [low - margin, min(high + margin, now + 86400)],
    )
    return count, example
