"""Request bodies, read within their limits, and JSON replies."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from freshrank.events import Invalid
from freshrank.serving.answers import Kind, Question, parse_question
from freshrank.serving.http.errors import Refusal
from freshrank.serving.http.paths import QUERY_FIELDS, check_fields

MAX_WRITE_BYTES = 16 * 2**20
MAX_QUERY_BYTES = 4 * 2**20
MAX_BATCH = 10_000
MAX_NESTING = 32
BODY_SECONDS = 30

_TOO_DEEP = "nested too deeply", f"the limit is {MAX_NESTING} levels"


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


async def read_body(request: Request, limit: int) -> bytes:
    chunks: list[bytes] = []
    size, declared = 0, int(request.headers.get("content-length", 0))
    if request.headers.get("content-encoding", "identity") != "identity":
        raise Refusal(415, "encoded body", "send it uncompressed")
    try:
        async with asyncio.timeout(BODY_SECONDS):
            stream = request.stream()
            while max(size, declared) <= limit:
                if not (chunk := await anext(stream, b"")):
                    return b"".join(chunks)
                chunks.append(chunk)
                size += len(chunk)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, "unfinished body", f"it must arrive within {BODY_SECONDS} seconds") from None
    raise Refusal(413, "body too large", f"the limit is {limit // 2**20} MiB")


def decode_batch(body: bytes) -> list[object]:
    records = _decode(body)
    if not isinstance(records, list):
        raise Invalid("not an array", "send a JSON array of records, even for one")
    if len(records) > MAX_BATCH:
        raise Refusal(413, "too many records", f"the limit is {MAX_BATCH} in a request")
    return records


def decode_question(kind: Kind, body: bytes) -> Question:
    fields, known = _decode(body), QUERY_FIELDS[kind]
    if not isinstance(fields, dict):
        raise Invalid("not an object", f"{kind} takes a JSON object with {', '.join(known)}")
    check_fields(fields, known, kind)
    return parse_question(kind, fields)


def _decode(body: bytes) -> Any:
    # msgspec would refuse a whole batch for one record's NaN, 1e999 or broken Unicode.
    # This reader lets those through, for the record's own checks to reject.
    try:
        value = json.loads(body.decode("utf-8-sig", "surrogateescape"))
    except RecursionError:
        raise Invalid(*_TOO_DEEP) from None
    except ValueError as error:
        raise Invalid("bad JSON", str(error)) from None
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, (dict, list))
        ]
        if not level:
            return value
    raise Invalid(*_TOO_DEEP)
