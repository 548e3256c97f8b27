"""Turns a log's rows into checked events."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from freshrank.events import CLICK, HIDE, SKIP, Invalid
from freshrank.parsing import parse_action, parse_attributes
from freshrank.stream.logs.attributes import attribute_reader
from freshrank.stream.logs.cells import as_text, decoded, read_flag, read_id, read_number
from freshrank.stream.logs.columns import Layout
from freshrank.stream.logs.options import LogOptions
from freshrank.stream.logs.rejects import Rejects
from freshrank.stream.logs.store import Staged
from freshrank.stream.logs.table import Table
from freshrank.stream.logs.times import time_reader

Cells = list[Any]

_RATING_ACTIONS = ("rate", "rated", "rating", "review")
# Actions, ratings and flags take few values, each very often.
_action = lru_cache(maxsize=1024)(parse_action)
_number = lru_cache(maxsize=1024)(read_number)
_flag = lru_cache(maxsize=1024)(read_flag)


def read_events(
    table: Table,
    file: int,
    layout: Layout,
    options: LogOptions,
    day_first: Callable[[], bool],
    rejects: Rejects,
) -> Iterator[Staged]:
    fields = layout.fields
    user_at, item_at = fields["user"], fields["item"]
    time_at, id_at, request_at = fields.get("time"), fields.get("id"), fields.get("request")
    quantity_at, category_at = fields.get("quantity"), fields.get("category")
    sample = table.sample(time_at) if time_at is not None and layout.date is None else []
    read_time = time_reader(table.name, sample, options.time_format, day_first)
    read_actions = _flag_reader(layout.flags) if layout.flags else _action_reader(layout, options.like_from)
    read_context = _context_reader(table, layout)
    read_category = None if category_at is None else attribute_reader(table, category_at, is_category=True)
    table.forget_sample()

    for line, cells, problem in table.rows():
        try:
            if problem:
                raise Invalid(problem)
            user, item = read_id(cells[user_at], "user"), read_id(cells[item_at], "item")
            time = None if time_at is None else read_time(layout.time_text(cells))
            if quantity_at is not None and (_number(as_text(cells[quantity_at])) or 0) < 0:
                raise Invalid("negative quantity")
            actions = read_actions(cells)
            id_ = None if id_at is None else _optional_id(cells[id_at], "id")
            request = None if request_at is None else _optional_id(cells[request_at], "request")
            context = read_context(cells) if read_context else None
            category = None
            if read_category and category_at is not None:
                category = _encoded({"category": read_category(cells[category_at])}, "category")
        except Invalid as error:
            rejects.add(table.name, line, error.reason, cells)
            continue
        for part, action in enumerate(actions):
            yield Staged(file, line, user, item, action, time, part, id_, request, context, category)


def _optional_id(cell: object, field: str) -> str | None:
    return read_id(cell, field) if as_text(cell) else None


def _encoded(values: dict[str, object], field: str) -> str | None:
    attributes = parse_attributes(values, field)
    return msgspec.json.encode(attributes).decode() if attributes else None


def _action_reader(layout: Layout, like_from: float) -> Callable[[Cells], list[str]]:
    action_at, rating_at = layout.fields.get("action"), layout.fields.get("rating")

    def read(cells: Cells) -> list[str]:
        action = None
        if action_at is not None and (text := as_text(cells[action_at])):
            cell = cells[action_at]
            action = _action(decoded(text)) if isinstance(cell, str) else parse_action(cell)
        if rating_at is None or (action and action not in _RATING_ACTIONS):
            return [action or CLICK]
        text = as_text(cells[rating_at])
        if not text and action_at is not None:
            return [action or CLICK]
        if (rating := _number(text)) is None:
            raise Invalid("bad rating" if text else "missing rating")
        return [CLICK if rating >= like_from else SKIP]

    return read


def _flag_reader(flags: dict[int, str]) -> Callable[[Cells], list[str]]:
    """A click or a skip, then each other action that is set. A lone column gives one event a row."""
    has_click = CLICK in flags.values()

    def read(cells: Cells) -> list[str]:
        actions = []
        for at, action in flags.items():
            text = as_text(cells[at])
            if not text and action == CLICK:
                raise Invalid("missing label")
            if (flag := _flag(text or "0")) is None:
                raise Invalid("bad label")
            if flag and action not in actions:
                actions.append(action)
        if len(flags) == 1:
            return actions or [CLICK if HIDE in flags.values() else SKIP]
        clicked = CLICK in actions if has_click else any(action != HIDE for action in actions)
        return [CLICK if clicked else SKIP, *(action for action in actions if action != CLICK)]

    return read


def _context_reader(table: Table, layout: Layout) -> Callable[[Cells], str | None] | None:
    readers = [(table.columns[at], at, attribute_reader(table, at)) for at in layout.context]
    object_at = layout.fields.get("context")

    def read(cells: Cells) -> str | None:
        values = {name: read_cell(cells[at]) for name, at, read_cell in readers}
        if object_at is not None and as_text(given := cells[object_at]):
            try:
                given = msgspec.json.decode(given) if isinstance(given, str) else given
            except (msgspec.MsgspecError, UnicodeError, RecursionError):
                raise Invalid("bad context") from None
            values = {**parse_attributes(given, "context"), **values}
        return _encoded(values, "context")

    return read if readers or object_at is not None else None
