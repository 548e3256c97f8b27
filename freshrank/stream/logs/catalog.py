"""Turns the rows of an item file or a user file into checked items or profiles."""

from collections.abc import Iterator

from freshrank.events import Invalid, Item, Profile
from freshrank.parsing import parse_item, parse_profile
from freshrank.stream.logs import names
from freshrank.stream.logs.attributes import attribute_reader
from freshrank.stream.logs.cells import as_text, decoded, read_flag, read_id
from freshrank.stream.logs.columns import named, only
from freshrank.stream.logs.options import LogOptions
from freshrank.stream.logs.rejects import Rejects
from freshrank.stream.logs.table import Table


def find_fields(table: Table, key: str, options: LogOptions) -> dict[str, int]:
    """Where the id is, and an item's category. `key` is `item` or `user`."""
    columns = options.columns
    fields: dict[str, int] = {}
    # A position in the log says nothing about this file, but a name does.
    in_log = columns.get(key, "")
    if given := columns.get(f"{key}s.{key}"):
        fields[key] = named(table, given, f"--column {key}s.{key}=")
    elif in_log and not in_log.isdecimal() and (at := table.find(in_log)) is not None:
        fields[key] = at
    elif found := names.matches(key, table.columns) or names.matches("id", table.columns):
        # Such a file often lists other ids too, after its own.
        fields[key] = 0 if found[0] == 0 else only(table, f"{key}s.{key}", found)
    elif not table.has_header:
        fields[key] = 0
    else:
        raise table.mistake(f"no {key} column", f"add --column {key}s.{key}=NAME")
    if key == "item":
        given = columns.get("items.category", columns.get("category"))
        if given:
            fields["category"] = named(table, given, "--column category=")
        elif given is None and (found := names.matches("category", table.columns)):
            fields["category"] = found[0]
    return fields


def read_records(
    table: Table, key: str, fields: dict[str, int], rejects: Rejects
) -> Iterator[Item | Profile]:
    readers = {}
    hidden_at = table.find("hidden") if key == "item" else None
    for at, column in enumerate(table.columns):
        if at == fields.get("category"):
            readers["category"] = at, attribute_reader(table, at, is_category=True)
        elif column and at not in (fields[key], hidden_at):
            name = column if table.has_header else f"column{column}"
            readers.setdefault(name, (at, attribute_reader(table, at)))

    for line, cells, problem in table.rows():
        try:
            if problem:
                raise Invalid(problem)
            values = {decoded(name): read(cells[at]) for name, (at, read) in readers.items()}
            values[key] = read_id(cells[fields[key]], key)
            if hidden_at is not None and (text := as_text(cells[hidden_at])):
                flag = read_flag(text)
                values["hidden"] = text if flag is None else flag
            yield parse_item(values) if key == "item" else parse_profile(values)
        except Invalid as error:
            rejects.add(table.name, line, f"{key}s file: {error.reason}", cells)
