"""The OpenAPI document, made from the table of routes and the structs that they answer with."""

from importlib.metadata import version
from typing import Any

import msgspec

from freshrank.serving.http import bodies
from freshrank.serving.http.access import Audience
from freshrank.serving.http.connections import MAX_HEAD_BYTES
from freshrank.serving.http.endpoints import ENDPOINTS, GROUPS, Endpoint
from freshrank.serving.http.replies import Failure
from freshrank.serving.http.schemas import PARAMETERS, Schema, body_schemas

_JSON = "application/json"
_ERRORS = {
    400: f"Bad JSON, an unknown field, a bad value, or more than {bodies.MAX_NESTING} levels of nesting. "
    "Also a write in which a record broke a limit and none was stored; the body then holds the receipt too",
    401: "The API key is missing or wrong",
    403: "The server has no key, and the request came from another site's page or by a foreign host name",
    404: "No such route or file",
    408: f"The body did not arrive within {bodies.BODY_SECONDS} seconds",
    413: f"More than {bodies.MAX_WRITE_BYTES // 2**20} MiB or {bodies.MAX_BATCH:,} records in a write, "
    f"or {bodies.MAX_QUERY_BYTES // 2**20} MiB in a query",
    415: "The body is compressed",
    429: "Too many requests are in progress. Try again after `Retry-After` seconds",
    431: f"More than {MAX_HEAD_BYTES // 2**10} KiB of URL and headers",
    500: "A failure that the server's log explains",
    503: "No model yet, too many connections, a full disk, a learner too far behind, or the user's worker is "
    "changing or unreachable. Try again after `Retry-After` seconds",
}
_DESCRIPTION = (
    "A self-hosted recommender that learns while it serves. Bodies are JSON in UTF-8. A null field is "
    "absent, and a number given as an id is read as its text. A server that has an API key wants "
    "it as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
)


def document() -> dict[str, Any]:
    kinds = [Failure, *{type(endpoint.reply): None for endpoint in ENDPOINTS}]
    references, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    replies, requests = dict(zip(kinds, references, strict=True)), body_schemas()
    paths: dict[str, dict[str, Any]] = {}
    for tag, group in GROUPS.items():
        for endpoint in group:
            operation = _operation(endpoint, requests.get(endpoint.name), replies[type(endpoint.reply)])
            paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation | {"tags": [tag]}
    return {
        "openapi": "3.1.0",
        "info": {"title": "freshrank", "version": version("freshrank"), "description": _DESCRIPTION},
        "tags": [{"name": tag} for tag in GROUPS],
        "paths": paths,
        "security": [{"bearer": []}, {"header": []}, {}],
        "components": {
            "schemas": components,
            "responses": {
                str(status): {"description": text, "content": {_JSON: {"schema": replies[Failure]}}}
                for status, text in _ERRORS.items()
            },
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
        },
    }


def _operation(endpoint: Endpoint, request: Schema | None, reply: Schema) -> dict[str, Any]:
    example = endpoint.reply
    content = {example: {}} if isinstance(example, str) else _json(reply, example)
    errors = {str(status): {"$ref": f"#/components/responses/{status}"} for status in _statuses(endpoint)}
    operation: dict[str, Any] = {
        "operationId": endpoint.name,
        "summary": endpoint.summary,
        "description": endpoint.detail,
        "parameters": [_parameter(endpoint, name) for name in endpoint.parameters],
        "responses": {"200": {"description": "Done", "content": content}} | errors,
    }
    if request:
        operation["requestBody"] = {"required": True, "content": _json(request, endpoint.body)}
    if endpoint.audience is not Audience.CALLERS:
        operation["security"] = []
    return operation


def _json(schema: Schema, example: object) -> dict[str, Any]:
    return {_JSON: {"schema": schema, "example": msgspec.to_builtins(example)}}


def _parameter(endpoint: Endpoint, name: str) -> dict[str, Any]:
    in_path = f"{{{name}}}" in endpoint.path
    return {
        "name": name,
        "in": "path" if in_path else "query",
        "required": in_path,
        "schema": PARAMETERS[name],
        "example": endpoint.parameters[name],
    }


def _statuses(endpoint: Endpoint) -> list[int]:
    statuses = {403, 431, 503}
    if endpoint.audience is Audience.CALLERS:
        statuses |= {401, 429, 500}
    if endpoint.parameters:
        statuses.add(400 if endpoint.audience is Audience.CALLERS else 404)
    if endpoint.body:
        statuses |= {400, 408, 413, 415}
    return sorted(statuses)
