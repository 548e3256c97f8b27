"""Every route of the API. The application and the OpenAPI document are both made from this table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from freshrank.serving.answers import Answer, Receipt, Scored
from freshrank.serving.http.access import Audience
from freshrank.serving.http.replies import Condition, Deleted, History, Index, Recent, StoredEvent, UserPage


@dataclass(frozen=True)
class Endpoint:
    """`reply` is an example of the reply, or its media type. `body` and `parameters` are examples too."""

    method: str
    path: str
    name: str
    summary: str
    reply: object
    detail: str = ""
    body: object = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    audience: Audience = Audience.CALLERS


def _query(kind: str, summary: str, detail: str, **body: Any) -> Endpoint:
    answer = Answer([Scored("hat", 0.62), Scored("scarf", 0.38)], 1000000042, "c58678de", None, "control")
    return Endpoint("POST", f"/v1/{kind}", kind, summary, answer, detail, body)


def _write(name: str, summary: str, *body: object) -> Endpoint:
    detail = "A 200 means that the accepted records are durable. A bad record does not stop its batch: "
    detail += "`rejected` names each by its index."
    return Endpoint("POST", f"/v1/{name}", name, summary, Receipt(len(body)), detail, list(body))


QUERIES = (
    _query(
        "recommend", "Recommend items", "The matches, in the ranker's order.",
        user="ann", k=2, exclude_categories=["shoes"], context={"surface": "home"},
    ),
    _query(
        "rank", "Rank given items", "Each item, known or not, by its probability of engagement if shown.",
        user="ann", items=["scarf", "hat"],
    ),
    _query(
        "match", "Find candidates", "From the whole catalog, without the ranker.", recent=["boots"], k=2
    ),
    _query("similar", "Find similar items", "`user` and `recent` are optional.", item="boots", k=2),
)  # fmt: skip

WRITES = (
    _write(
        "events", "Store events",
        {"user": "ann", "item": "boots"},
        {"user": "bo", "item": "hat", "action": "purchase", "id": "order-17", "context": {"surface": "app"}},
    ),
    _write(
        "items", "Add or replace catalog entries",
        {"item": "boots", "title": "Hiking boots", "category": "shoes", "price": 120},
        {"item": "hat", "title": "Wool hat", "category": ["winter", "hats"]},
        {"item": "scarf", "title": "Long scarf", "category": "winter"},
    ),
    _write("users", "Add or replace profiles", {"user": "ann", "region": "north"}),
    Endpoint(
        "DELETE", "/v1/items/{item}", "delete_item", "Delete an item", Deleted("sandals"),
        "It is no longer served, and loses its attributes. Putting it again brings it back.",
        parameters={"item": "sandals"},
    ),
    Endpoint(
        "DELETE", "/v1/users/{user}", "delete_user", "Delete a user", Deleted("cy"),
        "Removes the history, profile and learned row, and refuses events dated before now.",
        parameters={"user": "cy"},
    ),
)  # fmt: skip

USERS = (
    Endpoint(
        "GET", "/v1/users/{user}/history", "history", "Read a history",
        History([StoredEvent("ann", "boots", "click", 1767225600.0)]),
        "Oldest first; empty for an unknown user.", parameters={"user": "ann", "limit": 50},
    ),
    Endpoint(
        "GET", "/v1/users", "list_users", "List users", UserPage(["ann", "bo"], 1),
        "A page of one partition's ids. Pass its last id as `after` until a page is empty, for each "
        "partition from 0 to `partitions` − 1.", parameters={"partition": 0, "after": ""},
    ),
)  # fmt: skip

OPERATIONS = (
    Endpoint(
        "GET", "/v1/status", "status", "Read the figures", {"events": 20000, "auc": 0.74, "rejected": {}},
        "Counts, progressive metrics and the model version. A figure that no data defines yet is null.",
    ),
    Endpoint(
        "GET", "/v1/timeline", "timeline", "Read the last 15 minutes", Recent([], {"events": 20000}),
        "What the dashboard charts. Times are in seconds.", parameters={"since": 0},
    ),
    Endpoint("GET", "/metrics", "metrics", "Read the Prometheus metrics", "text/plain"),
    Endpoint(
        "GET", "/health", "health", "Check that it is alive", Condition("ok"),
        "While writes fail, `status` is `degraded` and `trouble` says why.", audience=Audience.PROBES,
    ),
    Endpoint(
        "GET", "/ready", "ready", "Check that it can answer", Condition("ready"),
        "503 until queries can be answered, and while writes fail.", audience=Audience.PROBES,
    ),
)  # fmt: skip

PAGES = (
    Endpoint(
        "GET", "/", "index", "List the routes", Index("freshrank", "0.1.0", ["POST /v1/recommend"]),
        "A client that accepts `text/html` gets the dashboard instead, which needs no key.",
    ),
    Endpoint("GET", "/docs", "docs", "Read these docs", "text/html", audience=Audience.VISITORS),
    Endpoint(
        "GET", "/openapi.json", "openapi", "Read the OpenAPI document", {"openapi": "3.1.0"},
        audience=Audience.VISITORS,
    ),
    Endpoint(
        "GET", "/static/{file}", "static", "Fetch a file of the dashboard", "*/*",
        parameters={"file": "icon.svg"}, audience=Audience.VISITORS,
    ),
)  # fmt: skip

GROUPS = {"Queries": QUERIES, "Writes": WRITES, "Users": USERS, "Operations": OPERATIONS, "Pages": PAGES}
ENDPOINTS = [endpoint for group in GROUPS.values() for endpoint in group]
