"""The API's paths and fields, as both its server and its callers write them."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from freshrank.events import Invalid
from freshrank.serving.answers import Kind, Question

_ASKING = ("user", "recent", "time", "context", "explain")
_RULES = ("k", "offset", "exclude_seen", "exclude", "categories", "exclude_categories", "max_per_category")
QUERY_FIELDS: dict[Kind, tuple[str, ...]] = {
    "recommend": (*_ASKING, *_RULES),
    "rank": (*_ASKING, "items"),
    "match": (*_ASKING, *_RULES),
    "similar": ("item", *_ASKING, *_RULES),
}
EXPORT_FIELDS = tuple(name for name in (*_RULES, "time", "context") if name != "offset")


def check_fields(given: Mapping[str, Any], known: tuple[str, ...], taker: str) -> None:
    """A mistyped rule must not pass for no rule."""
    for name, value in given.items():
        if name not in known and value is not None:
            raise Invalid("unknown field", f"{name[:64]!a}; {taker} takes {', '.join(known)}")


def query_body(question: Question) -> dict[str, Any]:
    """Fields that are not in use stay out, so that a server of an earlier release takes the rest."""
    fields = {name: getattr(question, name) for name in QUERY_FIELDS[question.kind]}
    fields |= {"user": question.user or None, "explain": question.explain or None}
    return {name: value for name, value in fields.items() if value is not None}


def history_path(user: str) -> str:
    """Dots are escaped too, or a client would resolve the user `..` as a folder.

    >>> history_path("../a b")
    '/v1/users/%2E%2E%2Fa%20b/history'
    """
    return f"/v1/users/{quote(user, safe='').replace('.', '%2E')}/history"
