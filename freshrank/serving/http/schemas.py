"""JSON Schemas of what a request may hold, with the limits that the parsers enforce."""

from typing import Any

import msgspec

from freshrank import events
from freshrank.serving import answers
from freshrank.serving.answers import Kind, Question
from freshrank.serving.http.bodies import MAX_BATCH
from freshrank.serving.http.paths import QUERY_FIELDS

Schema = dict[str, Any]

_ID = {"type": ["string", "number"], "minLength": 1, "maxLength": events.MAX_ID_LENGTH}
_TIME = {"type": ["number", "string"], "description": "Epoch seconds or ISO 8601; by default now"}
_SCALAR = {"type": ["string", "number", "boolean"], "maxLength": events.MAX_TEXT_LENGTH}


def _list(of: Schema, limit: int, description: str) -> Schema:
    return {"type": "array", "items": of, "maxItems": limit, "description": description}


def _note(schema: Schema, description: str) -> Schema:
    return schema | {"description": description}


def _whole(least: int, most: int, description: str) -> Schema:
    return {"type": "integer", "minimum": least, "maximum": most, "description": description}


_VALUE = {"anyOf": [_SCALAR, _list(_SCALAR, events.MAX_LIST_LENGTH, "A flat list")]}
_ATTRIBUTES = {"type": "object", "maxProperties": events.MAX_ATTRIBUTES, "additionalProperties": _VALUE}
_CONTEXT = _note(_ATTRIBUTES, "Names and values, such as the surface or the device")
_FLAG = {"type": "boolean"}

_QUERY_FIELDS = {
    "user": _note(_ID, "Left out for an anonymous visitor, who needs `recent`"),
    "item": _note(_ID, "The item that the others should resemble"),
    "items": _list(_ID, answers.MAX_CANDIDATES, "The items to rank"),
    "recent": _list(_ID, answers.MAX_RECENT, "Items that the visitor has just engaged with, oldest first"),
    "time": _TIME,
    "context": _CONTEXT,
    "explain": _note(_FLAG, f"Give the reasons, for at most {answers.MAX_EXPLAINED} items"),
    "k": _whole(0, answers.MAX_K, "Items to return"),
    "offset": _whole(0, answers.MAX_K, "Items to pass over; send it on every page, 0 on the first"),
    "exclude_seen": _note(_FLAG, "Leave out every item in the history, skipped ones too"),
    "exclude": _list(_ID, answers.MAX_EXCLUDED, "Items to leave out"),
    "categories": _list(_SCALAR, answers.MAX_CATEGORIES, "Keep to these categories"),
    "exclude_categories": _list(_SCALAR, answers.MAX_CATEGORIES, "Leave out these categories"),
    "max_per_category": _whole(1, answers.MAX_K, "Most items from one category"),
}

_RECORDS: dict[str, Schema] = {
    "events": {
        "type": "object",
        "required": ["user", "item"],
        "properties": {
            "user": _ID,
            "item": _ID,
            "action": {
                "type": "string",
                "maxLength": events.MAX_ACTION_LENGTH,
                "default": events.CLICK,
                "description": "`skip`, `hide`, `impression`, or any other name for an engagement",
            },
            "time": _TIME,
            "id": _note(_ID, "Makes a retry safe: a repeat has no second effect"),
            "request": _note(_ID, "The `request_id` of the answer that showed the item"),
            "context": _CONTEXT,
        },
    },
    "items": _note(_ATTRIBUTES, "Any other name is an attribute")
    | {
        "required": ["item"],
        "properties": {
            "item": _ID,
            "title": _note(_SCALAR, "Shown in explanations and on the dashboard"),
            "category": _note(_VALUE, "One category, or several"),
            "hidden": _note(_FLAG, "A hidden item is not offered"),
        },
    },
    "users": _note(_ATTRIBUTES, "Any other name is an attribute")
    | {"required": ["user"], "properties": {"user": _ID}},
}

_PATH_ID = _note(_ID | {"type": "string"}, "Percent-encoded")
PARAMETERS: dict[str, Schema] = {
    "user": _PATH_ID,
    "item": _PATH_ID,
    "file": {"type": "string"},
    "limit": {"type": "integer", "minimum": 1, "description": "Only the latest this many events"},
    "partition": {"type": "integer", "minimum": 0, "default": 0},
    "after": {"type": "string", "description": "The last id of the page before"},
    "since": {"type": "number", "minimum": 0, "description": "Only samples later than this epoch time"},
}


def _question(kind: Kind) -> Schema:
    defaults = {field.name: field.default for field in msgspec.structs.fields(Question)}
    defaults["k"] = answers.DEFAULT_K.get(kind)
    fields = {
        name: _QUERY_FIELDS[name] | ({"default": defaults[name]} if isinstance(defaults[name], int) else {})
        for name in QUERY_FIELDS[kind]
    }
    required = [name for name in ("item", "items") if name in fields]
    schema = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    return (
        schema if kind == "similar" else schema | {"anyOf": [{"required": [n]} for n in ("user", "recent")]}
    )


def body_schemas() -> dict[str, Schema]:
    """By the name of the route."""
    writes = {name: _list(record, MAX_BATCH, "Records, even for one") for name, record in _RECORDS.items()}
    return writes | {kind: _question(kind) for kind in QUERY_FIELDS}
