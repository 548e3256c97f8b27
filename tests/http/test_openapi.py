import re

import pytest

from freshrank import Engine
from freshrank.config import Settings
from freshrank.serving.http.app import create_app
from freshrank.serving.http.openapi import document
from tests.http.servers import client, in_thread

JSON = "application/json"
DOCUMENT = document()
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}
TYPES = {
    "object": [dict], "array": [list], "string": [str], "number": [int, float], "integer": [int],
    "boolean": [bool], "null": [type(None)],
}  # fmt: skip


def resolve(reference):
    _, _, kind, name = reference.split("/")
    return DOCUMENT["components"][kind][name]


def fits(value, schema):
    """The structure only. A name that the schema does not foresee does not fit."""
    if "$ref" in schema:
        return fits(value, resolve(schema["$ref"]))
    kinds = schema.get("type", list(TYPES))
    if not any(type(value) in TYPES[kind] for kind in ([kinds] if isinstance(kinds, str) else kinds)):
        return False
    if not any(fits(value, option) for option in schema.get("anyOf", [])) and "anyOf" in schema:
        return False
    if isinstance(value, list):
        return all(fits(one, schema.get("items", {})) for one in value)
    if isinstance(value, dict):
        other = schema.get("additionalProperties", "properties" not in schema and {})
        parts = [(one, schema.get("properties", {}).get(name, other)) for name, one in value.items()]
        complete = value.keys() >= set(schema.get("required", []))
        return complete and all(part is not False and fits(one, part) for one, part in parts)
    return True


def send_example(http, method, path, **changes):
    operation, query = OPERATIONS[method, path], {}
    for parameter in operation["parameters"]:
        if parameter["in"] == "path":
            path = path.replace(f"{{{parameter['name']}}}", parameter["example"])
        else:
            query[parameter["name"]] = parameter["example"]
    body = operation["requestBody"]["content"][JSON]["example"] if "requestBody" in operation else None
    return http.request(method, path, params=query, json=body | changes if changes else body)


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("examples")) as engine, in_thread(engine) as url, client(url) as http:
        for path in "/v1/items", "/v1/events":
            send_example(http, "POST", path)
        engine.flush()
        yield http


def test_every_route_is_described_and_every_reference_resolves(engine, http):
    routes = create_app(engine, Settings(), None).routes
    assert {(min(route.methods), route.path_format) for route in routes} == OPERATIONS.keys()
    references = re.findall(r'"\$ref":"([^"]+)"', http.get("/openapi.json").text)
    assert references and all(map(resolve, references))


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_an_example_works_and_its_reply_fits_the_schema(http, method, path):
    operation, reply = OPERATIONS[method, path], send_example(http, method, path)
    assert reply.status_code == 200, reply.text
    [(kind, described)] = operation["responses"]["200"]["content"].items()
    assert reply.headers["content-type"].startswith(kind.removesuffix("*/*"))
    if kind == JSON:
        assert fits(reply.json(), described["schema"]) and fits(described["example"], described["schema"])
        assert not reply.json().get("rejected") and reply.json().get("items") != []
    for body in operation.get("requestBody", {}).get("content", {}).values():
        assert fits(body["example"], body["schema"]) and not fits({"unheard of": 1}, body["schema"])


def test_an_explained_answer_fits_the_schema(http):
    answer = send_example(http, "POST", "/v1/recommend", explain=True).json()
    assert answer["catalog"] and fits(answer, {"$ref": "#/components/schemas/Answer"})


@pytest.mark.parametrize("path", ["/v1/recommend", "/v1/rank", "/v1/match", "/v1/similar"])
def test_the_stated_limits_are_the_real_ones(http, path):
    fields = OPERATIONS["POST", path]["requestBody"]["content"][JSON]["schema"]["properties"]
    for name, schema in fields.items():
        for over, status in (0, 200), (1, 400):
            if "maxItems" in schema:
                change = {name: ["hat"] * (schema["maxItems"] + over)}
            elif "maxLength" in schema:
                change = {name: "x" * (schema["maxLength"] + over)}
            elif "maximum" in schema:
                change = {"k": 0, name: schema["maximum"] + over}
            else:
                continue
            assert send_example(http, "POST", path, **change).status_code == status, name
