from types import SimpleNamespace

import pytest

from freshrank import Engine
from freshrank.config import Settings
from freshrank.serving.http.access import key_headers
from freshrank.serving.http.paths import history_path
from freshrank.serving.http.server import bind, url_of
from tests.http.servers import client, in_thread

FAR_USER = "../far away"


class Sharing(Engine):
    """An engine that says another server owns some users."""

    def __init__(self, folder):
        super().__init__(folder)
        self.owners = {}

    def owner(self, user):
        return self.owners.get(user)

    partition_owner = owner


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with (
        Sharing(tmp_path_factory.mktemp("near")) as near,
        Sharing(tmp_path_factory.mktemp("far")) as far,
        in_thread(near, key="shared") as near_url,
        in_thread(far, key="shared") as far_url,
        client(near_url, headers=key_headers("shared")) as http,
    ):
        far.ingest([{"user": FAR_USER, "item": "seen"}, {"user": "other", "item": "unseen"}])
        near.owners[FAR_USER] = far_url
        yield SimpleNamespace(near=near, far=far, near_url=near_url, far_url=far_url, http=http)


def test_a_query_is_answered_by_the_owner(pair):
    answer = pair.http.post("/v1/recommend", json={"user": FAR_USER}).json()
    assert [scored["item"] for scored in answer["items"]] == ["unseen"]
    assert pair.http.post("/v1/recommend", json={"user": "near"}).json()["items"] == []


def test_a_history_is_read_from_the_owner(pair):
    reply = pair.http.get(history_path(FAR_USER))
    assert [event["item"] for event in reply.json()["events"]] == ["seen"]
    assert reply.headers["content-type"] == "application/json"


def test_a_history_limit_reaches_the_owner(pair):
    pair.far.ingest({"user": "long", "item": "unseen", "time": n} for n in range(3))
    pair.near.owners["long"] = pair.far_url
    events = pair.http.get(history_path("long"), params={"limit": 2}).json()["events"]
    assert [event["time"] for event in events] == [1, 2]


def test_a_partitions_users_are_listed_by_its_owner(pair):
    pair.near.owners[0] = pair.far_url
    users, _ = pair.far.users()
    page = pair.http.get("/v1/users", params={"after": users[0]}).json()
    assert page == {"users": users[1:], "partitions": 1} and page["users"]


def test_any_worker_answers_an_anonymous_visitor(pair):
    pair.near.owners[""] = pair.far_url
    assert pair.http.post("/v1/recommend", json={"recent": ["seen"]}).json()["items"] == []


def test_workers_that_disagree_do_not_loop(pair):
    pair.near.owners["moving"], pair.far.owners["moving"] = pair.far_url, pair.near_url
    reply = pair.http.post("/v1/match", json={"user": "moving"})
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert "moving between workers" in reply.json()["error"]


def test_an_owner_that_is_down_is_a_passing_failure(pair):
    with bind(Settings(port=0)) as not_listening:
        pair.near.owners["orphan"] = url_of(not_listening)
        reply = pair.http.post("/v1/match", json={"user": "orphan"})
    assert reply.status_code == 503 and "cannot reach" in reply.json()["error"]


def test_a_key_that_differs_between_workers_is_not_blamed_on_the_caller(pair):
    with in_thread(pair.far, key="another") as url:
        pair.near.owners["locked"] = url
        reply = pair.http.post("/v1/match", json={"user": "locked"})
    assert reply.status_code == 500 and "same API key" in reply.json()["error"]
