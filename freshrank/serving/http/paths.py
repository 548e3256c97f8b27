"""The API's paths and fields, as both its server and its callers write them."""

from urllib.parse import quote

_FINDING = ("user", "k", "exclude_seen", "time", "context")
QUERY_FIELDS = {"match": _FINDING, "recommend": _FINDING, "rank": ("user", "items", "time", "context")}


def history_path(user: str) -> str:
    """Dots are escaped too, or a client would resolve the user `..` as a folder.

    >>> history_path("../a b")
    '/v1/users/%2E%2E%2Fa%20b/history'
    """
    return f"/v1/users/{quote(user, safe='').replace('.', '%2E')}/history"
