import csv

import duckdb
import pytest

from freshrank.events import FreshrankError, Unavailable
from freshrank.serving.answers import Answer, Scored
from freshrank.stream.export import Export
from tests.engine.support import LATER, NAMES, USERS, event

HOSTILE = ["=1+1", " @SUM(A1)", "-2+3", "+1", "\tx", "'a"]
HARMLESS = ["-17", "007", 'a,"b"\n;=c']


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_both_formats_hold_every_users_answer_and_no_deleted_user(trained, tmp_path):
    trained.ingest(event(user, NAMES[0]) for user in HOSTILE + HARMLESS)
    trained.delete_user("u3")
    users = {*(f"u{n}" for n in range(USERS)), *HOSTILE, *HARMLESS} - {"u3"}
    rules = {"categories": ["c1"], "exclude_seen": False, "time": LATER}
    expected = {
        (user, position, one.item, one.score, answer.model_version, answer.variant)
        for user in users
        for answer in [trained.recommend(user, 2, **rules)]
        for position, one in enumerate(answer.items, 1)
    }
    for name in "it's.parquet", "top.csv":
        done = trained.export(tmp_path / name, 2, **rules)
        assert (done.users, done.rows) == (len(users), 2 * len(users))
    assert set(duckdb.read_parquet(str(tmp_path / "it's.parquet")).fetchall()) == expected
    rows = read_csv(tmp_path / "top.csv")
    assert list(rows[0]) == ["user", "position", "item", "score", "model_version", "variant"]
    shown = {(f"'{user}" if user in HOSTILE else user, *map(str, rest)) for user, *rest in expected}
    assert {tuple(row.values()) for row in rows} == shown


class Cluster:
    """Three partitions, the second of them empty, in pages of two."""

    def __init__(self, failing=None):
        self.failing = failing

    def users(self, partition, after):
        return [user for user in ["abcde", "", "fg"][partition] if user > after][:2], 3

    def answer(self, question):
        if question.user == self.failing:
            raise Unavailable("gone")
        return Answer([Scored("=item", 0.5)], 1, "r", None, "control")


@pytest.mark.parametrize("name", ["top.csv", "top.parquet"])
def test_a_failed_export_leaves_the_earlier_file_and_nothing_else(tmp_path, name):
    plan = Export.plan(tmp_path / name, {})
    assert plan.run(Cluster(), threads=2).users == 7
    earlier = plan.path.read_bytes()
    with pytest.raises(Unavailable):
        plan.run(Cluster(failing="f"))
    assert list(tmp_path.iterdir()) == [plan.path] and plan.path.read_bytes() == earlier


def test_an_empty_system_exports_its_columns_and_a_mistake_is_refused(open_engine, tmp_path):
    engine = open_engine()
    assert engine.export(tmp_path / "none.parquet").rows == 0
    assert duckdb.read_parquet(str(tmp_path / "none.parquet")).columns[:3] == ["user", "position", "item"]
    for name, rules, message in (
        ("a.txt", {}, ".csv"),
        ("no/a.csv", {}, "no folder"),
        ("a.csv", {"offset": 1}, "offset"),
    ):
        with pytest.raises(FreshrankError, match=message):
            engine.export(tmp_path / name, **rules)
