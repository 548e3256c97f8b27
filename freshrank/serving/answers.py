"""Queries and answers as every interface gives and gets them. Importing this loads no model."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any, Literal

from msgspec import Struct, field

from freshrank.events import Attributes, Invalid, Rejection, Scalar
from freshrank.parsing import parse_attributes, parse_id, parse_ids, parse_time

MAX_K = 10_000  # and of offset + k
MAX_CANDIDATES = 10_000
MAX_EXCLUDED = 10_000
MAX_RECENT = 1_000
MAX_CATEGORIES = 1_000
MAX_EXPLAINED = 200
Kind = Literal["match", "rank", "recommend", "similar"]
DEFAULT_K: dict[Kind, int] = {"match": 200, "recommend": 10, "similar": 10}


class Question(Struct):
    """`user` is "" for an anonymous visitor. `offset` is None unless the caller is paging."""

    kind: Kind
    user: str
    k: int = 0
    items: list[str] = []
    exclude_seen: bool = True
    time: float | None = None
    context: Attributes | None = None
    item: str | None = None
    recent: list[str] | None = None
    exclude: list[str] | None = None
    categories: list[Scalar] | None = None
    exclude_categories: list[Scalar] | None = None
    max_per_category: int | None = None
    offset: int | None = None
    explain: bool = False


class Attended(Struct):
    """A past action, and the share of the ranker's attention that it got."""

    item: str
    action: str
    weight: float


class Explanation(Struct):
    """`source` found the item. If that was an interest, `interest` is its place in `Answer.interests`."""

    source: str
    interest: int | None
    attended: list[Attended]


class Scored(Struct, gc=False, omit_defaults=True, repr_omit_defaults=True):
    item: str
    score: float
    explanation: Explanation | None = None


class Interest(Struct):
    """The items of the history that lie nearest to this interest, and those of the catalog."""

    actions: list[str]
    items: list[str]


class Details(Struct):
    title: str | None
    categories: list[str]


class Answer(Struct, omit_defaults=True, repr_omit_defaults=True):
    """`fallback` is "trending" when nothing is known of the user, or of the item for `similar`.

    `interests` and `catalog` come with `explain`. Only a server from before variants names none.
    """

    items: list[Scored]
    model_version: int
    request_id: str
    fallback: str | None = field(default_factory=lambda: None)  # unlike a default, it is never omitted
    variant: str = ""
    interests: list[Interest] | None = None
    catalog: dict[str, Details] | None = None


class Receipt(Struct):
    """What became of a call's records: each was accepted, was a repeat, or is among the rejected."""

    accepted: int = 0
    repeated: int = 0
    rejected: list[Rejection] = []


def parse_question(kind: Kind, fields: Mapping[str, Any]) -> Question:
    """A checked question from a call's arguments or a request's body. A null field is absent."""
    given = {name: value for name, value in fields.items() if value is not None}
    anonymous = "user" not in given and (kind == "similar" or "recent" in given)
    question = Question(kind, "" if anonymous else parse_id(given.get("user"), "user"))
    if kind == "rank":
        question.items = _ids(given.get("items"), "items", MAX_CANDIDATES)
    else:
        _parse_rules(question, given)
    if kind == "similar":
        question.item = parse_id(given.get("item"), "item")
    if "recent" in given:
        question.recent = _ids(given["recent"], "recent", MAX_RECENT)
    if "time" in given:
        question.time = parse_time(given["time"])
    if "context" in given:
        question.context = parse_attributes(given["context"], "context") or None
    question.explain = _flag(given.get("explain", False), "explain")
    if question.explain and max(question.k, len(question.items)) > MAX_EXPLAINED:
        raise Invalid("too many to explain", f"the limit is {MAX_EXPLAINED} items")
    return question


def _parse_rules(question: Question, given: Mapping[str, Any]) -> None:
    question.k = _whole(given.get("k", DEFAULT_K[question.kind]), "k", 0, MAX_K)
    question.exclude_seen = _flag(given.get("exclude_seen", True), "exclude_seen")
    if "offset" in given:
        question.offset = _whole(given["offset"], "offset", 0, MAX_K - question.k)
    if "max_per_category" in given:
        question.max_per_category = _whole(given["max_per_category"], "max_per_category", 1, MAX_K)
    if "exclude" in given:
        question.exclude = _ids(given["exclude"], "exclude", MAX_EXCLUDED) or None
    for name in "categories", "exclude_categories":
        if name in given:
            values = _listed(given[name], name, MAX_CATEGORIES)
            # Checked as an item's categories are, which would drop a null and so widen the filter.
            checked = parse_attributes({name: values}, name)[name]
            if not isinstance(checked, list) or len(checked) < len(values):
                raise Invalid(f"bad {name}", "expected text or numbers, not null")
            setattr(question, name, checked or None)


def _whole(value: object, name: str, least: int, most: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        raise Invalid(f"bad {name}", f"expected a whole number from {least} to {most}")
    return int(value)


def _flag(value: object, name: str) -> bool:
    if value not in (True, False):
        raise Invalid(f"bad {name}", "expected true or false")
    return bool(value)


def _ids(value: object, name: str, limit: int) -> list[str]:
    return parse_ids(_listed(value, name, limit), "item")


def _listed(value: object, name: str, limit: int) -> list[Any]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise Invalid(f"bad {name}", "expected a list, even for one")
    values = list(islice(value, limit + 1))
    if len(values) > limit:
        what = "categories" if name.endswith("categories") else "items"
        raise Invalid(f"too many {what}", f"the limit is {limit} in {name}")
    return values
