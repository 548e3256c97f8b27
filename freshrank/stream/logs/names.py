"""The column names that are recognised, compared without case, spaces or punctuation."""

import re

from freshrank.events import CLICK, HIDE


def simplify(name: str) -> str:
    """
    >>> simplify(" User ID"), simplify("item_id:token")
    ('userid', 'itemid')
    """
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def words(name: str) -> list[str]:
    """
    >>> words("authorId"), words("play_time_ms")
    (['author', 'id'], ['play', 'time', 'ms'])
    """
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


_USERS = "user|customer|cust|visitor|member|client|account|reviewer|buyer|shopper|viewer|listener|reader"
_ITEMS = "item|product|movie|video|article|book|track|song|content|game|listing|anime|recipe|business"
_ID = "(id|no|number|key|code|uuid)"

# A field's patterns, best first. Two columns that match the same pattern are ambiguous.
PATTERNS = {
    "user": (f"user|uid|({_USERS}){_ID}", _USERS, "username|distinctid|userpseudoid", "sessionid"),
    "item": (f"item|iid|({_ITEMS}|stock){_ID}|postid|sku(id)?|asin|isbn", f"{_ITEMS}|parentasin"),
    "action": ("action(type|name)?|event(type|name)|(behaviou?r|interaction|activity)type",
               "event|behaviou?r|interaction|activity"),
    "time": ("(event|unix|epoch)?(timestamp|ts|datetime|time)(s|ms|us|ns|millis|micros|utc)?|epoch",
             "(event)?date|(created|occurred)(at)?|when"),
    "id": ("event(id|uuid)", "id"),
    "request": ("request(id)?",),
    "context": ("context",),
    "rating": ("ratings?|stars|starrating|overall", "(book|movie|product|review|user)(rating|score)|score"),
    "quantity": ("quantity|qty",),
    "category": ("(item|product)?categor(y|ies)", "genres?", "cat(egory|e)?(id|code|name)", "tags?"),
}  # fmt: skip

# The action that a 0/1 column stands for. The list is closed, since `is_mobile` is no action.
_FLAGS = {
    CLICK: "click(ed)?|clk|label|target|y|engaged",
    HIDE: "hated?|disliked?|hide|hidden|notinterested",
    "like": "liked?",
    "follow": "follow(ed)?",
    "comment": "comment(ed)?",
    "forward": "forward(ed)?",
    "share": "shared?",
    "save": "saved?",
    "favorite": "fav|favou?rited?",
    "long_view": "longview",
    "profile_enter": "profileenter",
    "finish": "finish(ed)?",
    "cart": "cart|add(ed)?tocart",
    "purchase": "purchased?|buy|bought",
    "conversion": "conversion|converted",
}


def matches(field: str, columns: list[str]) -> list[int]:
    """The columns that fit a field best."""
    names = [simplify(column) for column in columns]
    for pattern in PATTERNS[field]:
        if found := [at for at, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return found
    return []


def flag_action(column: str) -> str | None:
    """
    >>> flag_action("is_hate"), flag_action("Clicked"), flag_action("is_rand")
    ('hide', 'click', None)
    """
    name = simplify(column)
    found = (action for action, stem in _FLAGS.items() if re.fullmatch(f"(is|has|was|did)?({stem})", name))
    return next(found, None)


def is_outcome(column: str) -> bool:
    """Whether the column measures what the user did after the item was shown."""
    pattern = "(play|watch|stay|dwell|view|read|listen)(ed|ing)?(time|duration|ratio|seconds|ms)|timewatched"
    return bool(re.search(pattern, simplify(column)))


def is_known(column: str) -> bool:
    return any(matches(field, [column]) for field in PATTERNS)
