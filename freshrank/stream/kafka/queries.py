"""Queries and answers as Kafka messages. An answer carries its query's id, as its key and in its body."""

from typing import Any, get_args

import msgspec

from freshrank.events import FreshrankError, Invalid, Unavailable
from freshrank.serving.answers import Answer, Kind, Question, parse_question
from freshrank.serving.http.errors import describe
from freshrank.serving.http.paths import query_body
from freshrank.stream.kafka.messages import FORMAT, check_format, decode, encode


def encode_query(query_id: str, question: Question) -> bytes:
    return encode({"format": FORMAT, "id": query_id, "kind": question.kind, **query_body(question)})


def kind_of(fields: dict[str, Any]) -> Any:
    return "recommend" if fields.get("kind") is None else fields["kind"]


def read_query(fields: dict[str, Any]) -> Question:
    check_format(fields.get("format"))
    if kind_of(fields) not in get_args(Kind):
        raise Invalid("bad kind", "expected match, rank, recommend or similar")
    return parse_question(kind_of(fields), fields)


def encode_answer(query_id: str, answer: Answer | FreshrankError) -> bytes:
    """An error is told as the HTTP API tells it."""
    fields = msgspec.to_builtins(answer) if isinstance(answer, Answer) else describe(answer)[0]
    return encode({"format": FORMAT, "id": query_id, **fields})


def read_answer(data: bytes | None) -> Answer:
    fields = decode(data)
    check_format(fields.get("format"))
    if "error" in fields:
        raise (Unavailable if fields.get("reason") == "unavailable" else FreshrankError)(fields["error"])
    return msgspec.convert(fields, Answer)
