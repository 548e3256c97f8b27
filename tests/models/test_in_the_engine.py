import numpy as np
import pytest

from freshrank import Engine
from freshrank.models.pool import Pool
from freshrank.models.ranker import RANKERS
from tests.engine.support import (
    CATALOG,
    START,
    answers,
    assert_worker_equals_learner,
    event,
    learner,
    row_of,
    served,
    tastes,
)

CHOICES = [{"ranker": name} for name in RANKERS] + [{"matcher": "youtube"}, {"interest_power": 2.0}]


@pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: str(*choice.values()))
def test_each_model_trains_serves_and_restarts(tmp_path, choice):
    with Engine(tmp_path, short_history=2, **choice) as engine:
        engine.put_items(CATALOG)
        untrained = served(engine).ranker.dense["weights"].copy()
        engine.ingest([one | {"user": f"u{n % 2}"} for n, one in enumerate(tastes(12))])
        engine.flush()
        assert not np.array_equal(served(engine).ranker.dense["weights"], untrained)
        assert learner(engine).totals.skipped_steps == 0
        assert_worker_equals_learner(engine)
        before = answers(engine, ["u0"])
    with Engine(tmp_path) as engine:
        assert answers(engine, ["u0"]) == before


def test_a_deleted_user_leaves_the_pool(tmp_path):
    with Engine(tmp_path, ranker="rat") as engine:
        engine.ingest([event(user, "a", "skip") for user in ("gone", "kept")])
        engine.delete_user("gone")
        engine.flush()
        for model in learner(engine).model, served(engine):
            users = model.ranker.pool["user"]
            assert users[users > 0].tolist() == [row_of(model.users, "kept")]


def test_an_example_finds_only_labels_that_were_final_before_it(tmp_path, monkeypatch):
    search, found = Pool.search, {}

    def recording(pool, requests, candidates, times, k):
        rows = search(pool, requests, candidates, times, k)
        for time, own in zip(times - START, rows[:, 0], strict=True):
            found.setdefault(time, set()).update(pool["item"][own[own > 0]].tolist())
        return rows

    monkeypatch.setattr(Pool, "search", recording)
    log = [
        ("a", "skip", 0),
        ("b", "impression", 10),
        ("c", "click", 15),
        ("b", "click", 20),
        ("c", "like", 25),
    ]
    with Engine(tmp_path, ranker="rat", join_window=100, neighbours=8) as engine:
        for item, action, at in [*log, *[("a", "skip", 200 + n) for n in range(40)]]:
            engine.ingest([event("u", item, action, at)])
        a, b = (row_of(served(engine).items, name) for name in "ab")
        assert b in served(engine).ranker.pool["item"]
    assert (found[0], found[10], found[15]) == (set(), {a}, {a})
