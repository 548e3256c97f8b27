"""The one place where records and their values are checked."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from numbers import Integral, Real
from typing import Any, TypeVar

from freshrank.events import (
    CLICK,
    IMPRESSION,
    MAX_ACTION_LENGTH,
    MAX_ATTRIBUTES,
    MAX_EPOCH_SECONDS,
    MAX_ID_LENGTH,
    MAX_LIST_LENGTH,
    MAX_TEXT_LENGTH,
    SKIP,
    Attributes,
    Event,
    Invalid,
    Item,
    Profile,
    Rejection,
    Scalar,
)

_USUAL_ACTIONS = CLICK, SKIP, IMPRESSION


def parse_id(value: object, field: str) -> str:
    """An id as text.

    >>> parse_id("007", "user"), parse_id(17850.0, "user")
    ('007', '17850')
    """
    if type(value) is str and value.isascii() and 0 < len(value) <= MAX_ID_LENGTH and not value.isspace():
        return value  # nearly every id, so it is spared the calls below
    if isinstance(value, str):
        text = value
    elif value is None:
        text = ""
    elif isinstance(value, Real) and not isinstance(value, bool):
        text = str(_number(value, f"bad {field}")).removesuffix(".0")
    else:
        raise Invalid(f"bad {field}", "expected text or a number")
    if not text or text.isspace():
        raise Invalid(f"missing {field}")
    if len(text) > MAX_ID_LENGTH:
        raise Invalid(f"{field} too long", f"the limit is {MAX_ID_LENGTH} characters")
    return _text(text, f"bad {field}")


def parse_ids(values: list[Any], field: str) -> list[str]:
    """`parse_id` of each. A long list of plain text is checked as a whole, which is far quicker."""
    if set(map(type, values)) == {str} and all(map(str.strip, values)) and "".join(values).isascii():
        parse_id(max(values, key=len), field)
        return values
    return [parse_id(value, field) for value in values]


def parse_time(value: object) -> float:
    """Epoch seconds from an epoch number or ISO 8601. A time without a zone is in UTC.

    >>> parse_time("1970-01-02T00:00:00"), parse_time(1_700_000_000_000)
    (86400.0, 1700000000.0)
    """
    if (type(value) is float or type(value) is int) and -MAX_EPOCH_SECONDS < value < MAX_EPOCH_SECONDS:
        return float(value)
    try:
        if isinstance(value, str):
            try:
                value = float(value)
            except ValueError:
                value = datetime.fromisoformat(str(value).strip().upper())
        if isinstance(value, datetime):
            seconds = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
            # A later date, once written as a number, would be read back as milliseconds.
            if seconds < MAX_EPOCH_SECONDS:
                return seconds
        elif isinstance(value, float | Real) and not isinstance(value, bool):
            seconds = float(value)
            for _ in ("seconds", "milliseconds", "microseconds", "nanoseconds"):
                if abs(seconds) < MAX_EPOCH_SECONDS:
                    return seconds
                seconds /= 1000
    except (ValueError, OverflowError):
        pass
    raise Invalid("bad time", "expected epoch seconds or ISO 8601")


def parse_attributes(value: object, field: str, without: tuple[str, ...] = ()) -> Attributes:
    """Names with a text, number, boolean or a flat list of those. Nulls are dropped."""
    reason = f"bad {field}"
    if not isinstance(value, dict | Mapping):
        raise Invalid(reason, "expected an object")
    if len(value) > MAX_ATTRIBUTES:
        raise Invalid(reason, f"the limit is {MAX_ATTRIBUTES} names")
    attributes: Attributes = {}
    for name, entry in value.items():
        if name in without or _is_null(entry):
            continue
        if hasattr(entry, "tolist"):
            entry = entry.tolist()
        if not isinstance(entry, list | tuple):
            attributes[parse_id(name, "name")] = _scalar(entry, reason)
        elif len(entry) <= MAX_LIST_LENGTH:
            attributes[parse_id(name, "name")] = [_scalar(one, reason) for one in entry if not _is_null(one)]
        else:
            raise Invalid(reason, f"the limit is {MAX_LIST_LENGTH} values in a list")
    return attributes


def parse_event(value: object, now: float) -> Event:
    """A checked event; one without a time is stamped `now`."""
    if isinstance(value, Event):
        return value
    get = (value if type(value) is dict else _object(value)).get
    action, time, id_ = get("action"), get("time"), get("id")
    request, context = get("request"), get("context")
    return Event(
        parse_id(get("user"), "user"),
        parse_id(get("item"), "item"),
        CLICK if action is None else parse_action(action),
        now if time is None else parse_time(time),
        None if id_ is None or id_ == "" else parse_id(id_, "id"),
        None if request is None or request == "" else parse_id(request, "request"),
        None if context is None else parse_attributes(context, "context") or None,
    )


def parse_action(value: object) -> str:
    if type(value) is str and value in _USUAL_ACTIONS:
        return value
    action = parse_id(value, "action").strip().lower()
    if len(action) > MAX_ACTION_LENGTH:
        raise Invalid("action too long", f"the limit is {MAX_ACTION_LENGTH} characters")
    return action


def parse_item(value: object) -> Item:
    if isinstance(value, Item):
        return value
    fields = _object(value)
    hidden = fields.get("hidden")
    if hidden not in (None, True, False):
        raise Invalid("bad hidden", "expected true or false")
    attributes = parse_attributes(fields, "attribute", without=("item", "hidden"))
    return Item(parse_id(fields.get("item"), "item"), attributes, bool(hidden))


def parse_profile(value: object) -> Profile:
    if isinstance(value, Profile):
        return value
    fields = _object(value)
    return Profile(parse_id(fields.get("user"), "user"), parse_attributes(fields, "attribute", ("user",)))


Parsed = TypeVar("Parsed")


def parse_each(
    values: Iterable[object],
    parse: Callable[[object], Parsed],
    screen: Callable[[list[Parsed]], dict[int, str]] = lambda _: {},
) -> tuple[list[Parsed], list[Rejection]]:
    """The usable records, and a rejection for each of the rest.

    `screen` sees all the parsed records together, and gives the place and the reason of each that it refuses.
    """
    given, records, reasons = list(values), {}, {}
    for index, value in enumerate(given):
        try:
            records[index] = parse(value)
        except Invalid as error:
            reasons[index] = error.reason
    indexes = list(records)
    for place, reason in screen(list(records.values())).items():
        reasons[indexes[place]] = reason
        del records[indexes[place]]
    rejections = [Rejection(i, reasons[i], ascii(given[i])[:MAX_TEXT_LENGTH]) for i in sorted(reasons)]
    return list(records.values()), rejections


def _object(value: object) -> Mapping[str, Any]:
    if not isinstance(value, dict | Mapping):
        raise Invalid("not an object")
    return value


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _scalar(value: object, reason: str) -> Scalar:
    if isinstance(value, str):
        if len(value) > MAX_TEXT_LENGTH:
            raise Invalid(reason, f"the limit is {MAX_TEXT_LENGTH} characters in a value")
        return _text(value, reason)
    if isinstance(value, bool) or (type(value) is int and abs(value) < 2**63):
        return value
    if isinstance(value, Real):
        number = _number(value, reason)
        return number if abs(number) < 2**63 else float(number)
    raise Invalid(reason, "expected text, a number, a boolean or a flat list of those")


def _number(value: Real, reason: str) -> int | float:
    number = int(value) if isinstance(value, Integral) else float(value)
    if not abs(number) < 1e200:
        raise Invalid(reason, "the number is too large or not finite")
    return number


def _text(text: str, reason: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise Invalid(reason, "not valid Unicode") from None
    return str(text)
