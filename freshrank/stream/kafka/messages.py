"""Records as Kafka messages. An event is its plain JSON object, so any producer can write one."""

import time
from typing import Any

import msgspec
from confluent_kafka import Message

from freshrank.events import (
    MAX_TEXT_LENGTH,
    Deletion,
    Event,
    Invalid,
    Item,
    Profile,
    Record,
    Rejection,
    UserRecord,
)
from freshrank.parsing import parse_event, parse_id, parse_item, parse_profile, parse_time
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.sender import MAX_MESSAGE_BYTES, Letter, locate

FORMAT = 1
KIND, VERSION, MOVED_FROM = "freshrank-kind", "freshrank-format", "freshrank-moved-from"


def letter_of(record: Record, cluster: Cluster) -> Letter:
    fields: dict[str, Any]
    if isinstance(record, Item):
        fields = record.attributes | {"item": record.item} | ({"hidden": True} if record.hidden else {})
        return Letter(cluster.items, record.item, encode(fields))
    if isinstance(record, Profile):
        fields = record.attributes | {"user": record.user}
    else:
        fields = {name: value for name, value in msgspec.structs.asdict(record).items() if value is not None}
    if isinstance(record, Event):
        return Letter(cluster.events, record.user, encode(fields))
    kind = "profile" if isinstance(record, Profile) else "deletion"
    return Letter(cluster.events, record.user, encode(fields), {KIND: kind, VERSION: str(FORMAT)})


def read_record(message: Message) -> tuple[UserRecord, float]:
    """A message of the events topic. What is missing comes from the message, so every reader agrees."""
    headers, fields, kind = headers_of(message), decode(message.value()), b"event"
    milliseconds = message.timestamp()[1]
    arrival = milliseconds / 1000 if milliseconds > 0 else time.time()
    if headers:
        check_format(headers.get(VERSION))
        kind = headers.get(KIND, kind)
    if kind == b"event":
        event = parse_event(fields, arrival)
        event.id = event.id or f"kafka-{message.partition()}-{message.offset()}"
        return event, arrival
    if kind == b"profile":
        return parse_profile(fields), arrival
    if kind == b"deletion":
        when = arrival if fields.get("time") is None else parse_time(fields["time"])
        return Deletion(parse_id(fields.get("user"), "user"), when), arrival
    raise Invalid("unknown kind")


def read_item(message: Message) -> Item:
    """A null value, as Kafka's connectors write for a deleted row, withdraws the item that the key names."""
    if message.value() is None:
        try:
            return Item(parse_id((message.key() or b"").decode() or None, "item"), {}, hidden=True)
        except UnicodeDecodeError:
            raise Invalid("bad item", "the key is not UTF-8") from None
    return parse_item(decode(message.value()))


def moved(record: UserRecord, message: Message, cluster: Cluster) -> Letter:
    """A copy for the user's own partition. It keeps the id and the arrival, so a second copy is a repeat."""
    letter = letter_of(record, cluster)
    headers = (letter.headers or {}) | {MOVED_FROM: _origin(message)}
    return letter._replace(headers=headers, timestamp=max(0, message.timestamp()[1]))


def is_copy(message: Message) -> bool:
    return MOVED_FROM in headers_of(message)


def dead_letter(message: Message, error: Invalid, cluster: Cluster) -> Letter:
    """Keyed by its origin, which tells the copies apart if a restarted reader writes it again."""
    text = (message.value() or b"")[:MAX_TEXT_LENGTH].decode(errors="backslashreplace")
    return rejected(Rejection(0, error.reason, text), _origin(message), cluster)


def rejected(rejection: Rejection, origin: str, cluster: Cluster) -> Letter:
    fields = {"format": FORMAT, "reason": rejection.reason, "origin": origin, "record": rejection.record}
    return Letter(cluster.dead_letters, origin, encode(fields))


def encode(value: object) -> bytes:
    data = msgspec.json.encode(value)
    if len(data) > MAX_MESSAGE_BYTES:
        raise Invalid("too large", f"the limit is {MAX_MESSAGE_BYTES:,} bytes in a message")
    return data


def decode(data: bytes | None) -> dict[str, Any]:
    try:
        fields = msgspec.json.decode(data or b"")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Invalid("not JSON") from None
    if not isinstance(fields, dict):
        raise Invalid("not an object")
    return fields


def check_format(version: object) -> None:
    """A message without a version is of the first."""
    if version not in (None, FORMAT, str(FORMAT).encode()):
        raise Invalid("unknown format", f"this freshrank reads format {FORMAT}")


def headers_of(message: Message) -> dict[str, Any]:
    try:
        return dict(message.headers() or ())
    except (UnicodeDecodeError, SystemError):  # how the client reports a name that is not UTF-8
        return {}


def _origin(message: Message) -> str:
    place, offset = locate(message)
    return f"{place}/{offset}"
