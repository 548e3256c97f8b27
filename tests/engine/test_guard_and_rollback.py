import numpy as np
import pytest

from freshrank.events import FreshrankError
from freshrank.learner.guard import Guard
from tests.engine.support import (
    LATER,
    NAMES,
    answers,
    assert_fresh_fingerprints,
    assert_worker_equals_learner,
    crash,
    event,
    learner,
    names,
    row_of,
    served,
    tastes,
)


def dense(engine):
    return served(engine).ranker.dense["weights"].copy()


def learn_more(engine, step):
    engine.ingest(tastes(20, seed=step, first=3000 + 20 * step))
    engine.flush()


def test_weights_that_give_no_finite_loss_are_neither_served_nor_saved(open_trained):
    engine = open_trained(batch_size=16)
    good = dense(engine)
    learner(engine).model.ranker.dense["weights"][:] = np.nan
    engine.ingest(tastes(96, first=3000))
    assert engine.status()["skipped_steps"] == 6 and np.array_equal(dense(engine), good)
    engine.close()
    engine = open_trained()
    assert np.array_equal(dense(engine), good) and engine.status()["reverts"] == 1
    learn_more(engine, 10)
    assert engine.status()["skipped_steps"] == 6 and not np.array_equal(dense(engine), good)


def test_weights_whose_metrics_collapsed_are_held_back_and_then_replaced(open_trained):
    engine = open_trained(learning_rate=1e-9)
    good = dense(engine)
    learner(engine).model.ranker.dense["weights"][:] *= -30
    engine.ingest(tastes(1280, seed=1, first=3000))
    assert engine.status()["weights_held"] and np.array_equal(dense(engine), good)
    engine.put_items([{"item": NAMES[0], "hidden": True}])
    assert NAMES[0] not in names(engine.match("u0", exclude_seen=False))
    engine.checkpoint()
    assert (engine.status()["weights_held"], engine.status()["reverts"]) == (False, 1)
    assert np.array_equal(dense(engine), good)
    assert_worker_equals_learner(engine)


def test_replacing_collapsed_weights_keeps_the_items_and_counts_learned_since(open_trained, monkeypatch):
    engine = open_trained()
    good, row = served(engine).ranker.items.dump()["vector"].copy(), row_of(served(engine).users, "u0")
    engine.ingest([event(f"fan{n}", "hit", at=31_000) for n in range(100)] + tastes(50, first=3200))
    engine.delete_user("u0")
    with monkeypatch.context() as patch:
        patch.setattr(Guard, "collapsed", True)
        engine.checkpoint()
    model = served(engine)
    assert names(engine.recommend("stranger", 1)) == ["hit"]
    assert np.array_equal(model.ranker.items["vector"][: len(good)], good)
    assert model.matcher.items["vector"][row_of(model.items, "hit")].any()
    assert not model.ranker.users["vector"][[row, row_of(model.users, "fan0")]].any()
    assert_fresh_fingerprints(engine)
    assert_worker_equals_learner(engine)


def test_replacing_collapsed_weights_does_not_bring_back_a_deleted_users_row(trained):
    row = row_of(served(trained).users, "u0")
    assert served(trained).ranker.users["vector"][row].any()
    trained.delete_user("u0")
    trained.ingest([{"user": "u0", "item": NAMES[0]}])
    trained.flush()
    assert row_of(served(trained).users, "u0") == row
    learner(trained)._guard["collapsed"][0] = True
    trained.checkpoint()
    assert not served(trained).ranker.users["vector"][row].any()


def test_a_row_that_changes_hands_while_weights_are_held_inherits_no_vector(open_trained, monkeypatch):
    engine = open_trained(max_items=1024)
    rows = [row_of(served(engine).items, name) for name in NAMES]
    with monkeypatch.context() as patch:
        patch.setattr(Guard, "collapsed", True)
        engine.put_items({"item": f"x{n}"} for n in range(1100))
        assert not row_of(served(engine).items, NAMES[0])
        for network in served(engine).matcher, served(engine).ranker:
            assert not network.items["vector"][rows].any()
        assert_fresh_fingerprints(engine)
    engine.flush()
    assert_worker_equals_learner(engine)


def test_a_rollback_restores_the_answers_under_a_new_version_and_lasts(open_trained):
    engine = open_trained()
    before, version = answers(engine), engine.status()["model_version"]
    engine.ingest(event(f"bot{n}", NAMES[7], at=31_000) for n in range(200))
    engine.flush()
    spoiled = engine.status()["model_version"]
    assert answers(engine) != before
    assert engine.rollback() == version
    assert answers(engine) == before and engine.status()["model_version"] > spoiled
    crash(engine)
    engine = open_trained()
    assert answers(engine) == before and len(engine.history("bot0")) == 1


def test_a_rollback_keeps_the_catalog_as_it_is(trained):
    trained.put_items([{"item": NAMES[0], "hidden": True}, {"item": "new"}])
    trained.rollback()
    assert set(names(trained.match("u0", exclude_seen=False, time=LATER))) == {"new", *NAMES[1:]}


def test_the_oldest_kept_snapshot_can_be_restored(open_trained):
    engine = open_trained(keep_snapshots=2)
    oldest, weights = engine.status()["model_version"], dense(engine)
    learn_more(engine, 0)
    engine.checkpoint()
    learn_more(engine, 1)
    assert learner(engine).snapshots.versions()[0] == oldest
    assert engine.rollback(oldest) == oldest and np.array_equal(dense(engine), weights)


def test_a_rollback_to_nowhere_is_refused_and_writes_go_on(open_engine):
    engine = open_engine()
    with pytest.raises(FreshrankError, match="no earlier snapshot"):
        engine.rollback()
    with pytest.raises(FreshrankError, match="no snapshot has version 5"):
        engine.rollback(5)
    assert engine.ingest([event("ann", "hat")]).accepted == 1
