import pytest

from freshrank import Engine
from tests.http.servers import in_process


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A keyless `freshrank serve` that knows 20 items. Tests share it, so each names its own users."""
    with in_process(
        "serve", "--data-dir", tmp_path_factory.mktemp("served"), "--publish-interval", 0.1
    ) as one:
        one.first_status = one.http.get("/v1/status").json()
        one.first_answer = one.http.post("/v1/recommend", json={"user": "anyone"}).json()
        one.http.post("/v1/items", json=[{"item": f"i{n}", "category": f"c{n % 3}"} for n in range(20)])
        one.http.post("/v1/events", json=[{"user": f"u{n % 7}", "item": f"i{n % 20}"} for n in range(60)])
        yield one


@pytest.fixture
def http(server):
    return server.http


@pytest.fixture
def engine(tmp_path):
    with Engine(tmp_path / "engine") as engine:
        yield engine
