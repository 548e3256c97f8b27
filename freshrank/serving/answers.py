"""Queries and answers as every interface gives and gets them. Importing this loads no model."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Literal

from msgspec import Struct

from freshrank.events import Attributes, Invalid, Rejection, parse_attributes, parse_id, parse_ids, parse_time

MAX_K = 10_000
MAX_CANDIDATES = 10_000
Kind = Literal["match", "rank", "recommend"]
DEFAULT_K: dict[Kind, int] = {"match": 200, "recommend": 10}


class Question(Struct):
    kind: Kind
    user: str
    k: int = 0
    items: list[str] = []
    exclude_seen: bool = True
    time: float | None = None
    context: Attributes | None = None


class Scored(Struct, gc=False):
    item: str
    score: float


class Answer(Struct):
    """`fallback` is "trending" when nothing is known of the user, and otherwise None."""

    items: list[Scored]
    model_version: int
    request_id: str
    fallback: str | None = None


class Receipt(Struct):
    """What became of a call's records: each was accepted, was a repeat, or is among the rejected."""

    accepted: int = 0
    repeated: int = 0
    rejected: list[Rejection] = []


def parse_question(kind: Kind, fields: Mapping[str, Any]) -> Question:
    """A checked question from a call's arguments or a request's body. A null field is absent."""
    given = {name: value for name, value in fields.items() if value is not None}
    question = Question(kind, parse_id(given.get("user"), "user"))
    if kind == "rank":
        question.items = _items(given.get("items"))
    else:
        k, question.exclude_seen = given.get("k", DEFAULT_K[kind]), given.get("exclude_seen", True)
        if not isinstance(k, Integral) or isinstance(k, bool) or not 0 <= int(k) <= MAX_K:
            raise Invalid("bad k", f"expected a whole number from 0 to {MAX_K}")
        if question.exclude_seen not in (True, False):
            raise Invalid("bad exclude_seen", "expected true or false")
        question.k, question.exclude_seen = int(k), bool(question.exclude_seen)
    if "time" in given:
        question.time = parse_time(given["time"])
    if "context" in given:
        question.context = parse_attributes(given["context"], "context") or None
    return question


def _items(value: object) -> list[str]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise Invalid("bad items", "expected a list of ids")
    items = list(value)
    if len(items) > MAX_CANDIDATES:
        raise Invalid("too many items", f"the limit is {MAX_CANDIDATES}")
    return parse_ids(items, "item")
