"""Decides which column of a log holds each field."""

import re
import shlex
from dataclasses import dataclass, field

from freshrank.events import CLICK
from freshrank.parsing import parse_action
from freshrank.stream.logs import names
from freshrank.stream.logs.cells import as_text, read_flag
from freshrank.stream.logs.options import LOG_FIELDS, LogOptions
from freshrank.stream.logs.table import Table
from freshrank.stream.logs.times import CLOCK, looks_like_times


@dataclass
class Layout:
    """Positions in a table's rows."""

    fields: dict[str, int] = field(default_factory=dict)
    flags: dict[int, str] = field(default_factory=dict)  # a 0/1 column and its action
    context: list[int] = field(default_factory=list)
    date: int | None = None  # set when the time column holds only a clock

    def time_text(self, cells: list) -> str:
        text = as_text(cells[self.fields["time"]])
        return text if self.date is None else f"{as_text(cells[self.date])} {text}".strip()

    def describe(self, columns: list[str]) -> dict[str, str]:
        """Each field with its column's name."""
        described = {name: columns[self.fields[name]] for name in LOG_FIELDS if name in self.fields}
        if self.date is not None:
            described["time"] = f"{columns[self.date]} + {described['time']}"
        if self.flags:
            described["action"] = ", ".join(f"{columns[at]} ({action})" for at, action in self.flags.items())
        if context := [*filter(None, [described.get("context")]), *(columns[at] for at in self.context)]:
            described["context"] = ", ".join(context)
        return described


def find_layout(table: Table, options: LogOptions) -> Layout:
    layout = Layout()
    given = {name: column for name, column in options.columns.items() if name in LOG_FIELDS}
    if options.items:
        given.pop("category", None)
    if "action" in given and table.find(given["action"]) is None and "," in given["action"]:
        positions = [named(table, name, "--column action=") for name in given.pop("action").split(",")]
        layout.flags = {at: _action_of(table.columns[at]) for at in positions}
    layout.fields = {
        name: named(table, column, f"--column {name}=") for name, column in given.items() if column
    }
    layout.context = [named(table, name, "--context ") for name in options.context]

    labelled = bool(layout.flags) or "action" in layout.fields or "rating" in layout.fields
    for name in LOG_FIELDS:
        settled = (labelled and name in ("action", "rating")) or (name == "category" and options.items)
        if name not in given and not settled:
            _recognise(table, layout, name)
    if missing := [name for name in ("user", "item") if name not in layout.fields]:
        remedy = "add " + " ".join(f"--column {name}={_placeholder(table)}" for name in missing)
        if len(table.columns) == 1 and table.delimiter:
            remedy = "set --delimiter, or " + remedy
        raise table.mistake(f"no {' or '.join(missing)} column", remedy)
    if layout.fields["user"] == layout.fields["item"]:
        raise table.mistake("the user and the item are the same column", "change --column")

    _find_flags(table, layout, search=not labelled and "action" not in given)
    _find_date(table, layout, search="time" not in given)
    outcomes = {*layout.flags, layout.fields.get("action"), layout.fields.get("rating")}
    for at in layout.context:
        if at in outcomes or names.is_outcome(table.columns[at]):
            cause = f"{table.columns[at]!r} is an outcome, not known when an item is ranked"
            raise table.mistake(cause, "take it out of --context")
    return layout


def named(table: Table, name: str, flag: str) -> int:
    at = table.find(name.strip())
    if at is None:
        raise table.mistake(f"no column {name!r}", f"change {flag}{shlex.quote(name)}")
    return at


def only(table: Table, name: str, found: list[int]) -> int:
    """The one candidate for a field; several are the user's to choose from."""
    if len(found) > 1:
        columns = [table.columns[at] for at in found]
        choices = columns if len(set(columns)) == len(columns) else [str(at + 1) for at in found]
        flags = " or ".join(f"--column {shlex.quote(f'{name}={choice}')}" for choice in choices)
        raise table.mistake(f"more than one column could be the {name}", f"add {flags}")
    return found[0]


def _placeholder(table: Table) -> str:
    return "NAME" if table.has_header else "POSITION"


def _free(table: Table, layout: Layout) -> list[str]:
    """The columns' names, blank where a column already has a job."""
    taken = {*layout.fields.values(), *layout.flags, *layout.context}
    return ["" if at in taken else column for at, column in enumerate(table.columns)]


def _recognise(table: Table, layout: Layout, name: str) -> None:
    found = names.matches(name, _free(table, layout))
    if name == "context":
        found = [at for at in found if all(text.startswith("{") for text in table.sample(at)[:1])]
    if found:
        # Nothing is lost by taking the first of several optional descriptions.
        layout.fields[name] = found[0] if name == "category" else only(table, name, found)


def _is_binary(table: Table, at: int) -> bool:
    flags = [read_flag(text) for text in table.sample(at)]
    return flags.count(None) < 0.3 * len(flags)


def _action_of(column: str) -> str:
    fallback = CLICK if column.isdecimal() else re.sub("^(is|has)_", "", "_".join(names.words(column)))
    return names.flag_action(column) or parse_action(fallback or CLICK)


def _find_flags(table: Table, layout: Layout, search: bool) -> None:
    at = layout.fields.get("action")
    if at is not None and all(read_flag(text) is not None for text in table.sample(at) or [""]):
        layout.flags = {layout.fields.pop("action"): names.flag_action(table.columns[at]) or CLICK}
    elif search and at is None:
        flags = {
            at: action
            for at, column in enumerate(_free(table, layout))
            if (action := names.flag_action(column)) and _is_binary(table, at)
        }
        # A rating beside a click column is more often the item's average than this user's opinion.
        if "rating" not in layout.fields or CLICK in flags.values():
            layout.flags = flags
            layout.fields.pop("rating", None)
    if len(clicks := [at for at, action in layout.flags.items() if action == CLICK]) > 1:
        only(table, "action", clicks)


def _find_date(table: Table, layout: Layout, search: bool) -> None:
    """Finds a time by its values when no name gave one, and the date that goes with a bare clock."""
    at = layout.fields.get("time")
    sample = [] if at is None else table.sample(at)
    is_clock = bool(sample) and all(":" in text and CLOCK.fullmatch(text) for text in sample[:20])
    if not is_clock and (at is not None or not search):
        return
    free = _free(table, layout)
    dated = [at for at, column in enumerate(free) if column and looks_like_times(table.sample(at))]
    timely = [at for at in dated if re.search("time|date|at$|ts$", names.simplify(free[at]))]
    if is_clock and dated:
        layout.date = (timely or dated)[0]
    elif timely:
        layout.fields["time"] = only(table, "time", timely)
    elif dated:
        flag = shlex.quote(f"time={table.columns[dated[0]]}")
        remedy = f"add --column {flag}, or --column time= to keep the rows' order"
        raise table.mistake(f"no time column, though column {dated[0] + 1} looks like one", remedy)
