"""Invariant 1, and the bounded tables of invariant 6."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from freshrank.learner.snapshots import Delta
from freshrank.models.ranker import RANKERS
from tests.engine.support import (
    CATALOG,
    LATER,
    NAMES,
    assert_fresh_fingerprints,
    assert_worker_equals_learner,
    crash,
    event,
    learner,
    names,
    row_of,
    scores,
    served,
    tastes,
)

SMALLEST = {"max_items": 1024, "max_users": 1024, "max_tokens": 1024, "max_triggers": 1024}


def flood(count, prefix="x"):
    return [{"item": f"{prefix}{n}", "brand": f"{prefix}{n}"} for n in range(count)]


def record_deltas(engine, monkeypatch):
    """Deltas reach the worker as bytes, and are listed."""
    worker, deltas = engine._embedded.worker, []
    follow = worker.follow
    monkeypatch.setattr(worker, "follow", lambda d: deltas.append(d) or follow(Delta.decode(d.encode())))
    return deltas


@pytest.mark.parametrize("ranker", [name for name, recipe in RANKERS.items() if recipe.encoders])
def test_the_served_model_is_the_learners_with_fresh_fingerprints_after_anything(
    open_engine, monkeypatch, ranker
):
    def check():
        assert_fresh_fingerprints(engine)
        assert_worker_equals_learner(engine)

    engine = open_engine(ranker=ranker, **SMALLEST)
    record_deltas(engine, monkeypatch)
    engine.put_items(CATALOG)
    check()
    untrained = served(engine).ranker.items["fingerprint"].copy()
    for step in (
        lambda: engine.ingest(tastes(150)),
        engine.checkpoint,
        lambda: engine.put_items(flood(1100)),
        lambda: engine.ingest(tastes(100, first=150)),
        lambda: engine.delete_user("u1"),
        engine.rollback,
        lambda: engine.ingest(tastes(100, first=250)),
    ):
        step()
        check()
    assert not np.array_equal(served(engine).ranker.items["fingerprint"][: len(untrained)], untrained)
    crash(engine)
    engine = open_engine(**SMALLEST)
    check()


def test_a_deltas_size_follows_what_changed_and_not_the_catalog(open_trained, monkeypatch):
    sizes = []
    for extra in 0, 10_000:
        engine = open_trained(f"with {extra}")
        engine.put_items(flood(extra))
        deltas = record_deltas(engine, monkeypatch)
        engine.ingest([event("newcomer", NAMES[0], at=40_000)])
        engine.flush()
        engine.flush()
        (delta,) = deltas
        sizes.append(len(delta.encode()))
    assert len(delta.arrays["matcher.items/rows"]) < 1000 and len(delta.arrays["ranker.items/rows"]) < 100
    assert sizes[1] - sizes[0] < served(engine).matcher.items.dump()["vector"].nbytes / 10


def test_a_query_during_training_sees_one_whole_version(trained):
    def ask():
        answer = trained.rank("watcher", NAMES, time=LATER)
        return answer.model_version, answer.items

    def watch():
        seen = []
        while not done.is_set():
            seen.append(ask())
        return seen

    trained.ingest([event("watcher", item, at=30_000) for item in NAMES[:20]])
    done, at_rest, interval = Event(), dict([ask()]), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            for step in range(15):
                trained.ingest(tastes(16, seed=step, first=3001 + 16 * step))
                trained.flush()
                at_rest.update([ask()])
        finally:
            done.set()
            sys.setswitchinterval(interval)
    assert len({version for version, _ in watcher.result()}) > 1
    assert all(items == at_rest[version] for version, items in watcher.result())


def test_at_capacity_idle_items_go_and_their_rows_pass_on_nothing(open_trained):
    engine = open_trained(**SMALLEST)
    old_rows = {row_of(served(engine).items, name) for name in NAMES[1:]}
    engine.put_items(flood(900))
    engine.ingest([event("newcomer", NAMES[0], at=40_000)])
    engine.flush()
    engine.put_items(flood(300, "y"))

    model, own = served(engine), learner(engine).model
    assert model.items.size <= 1025 and model.tokens.size <= 1025
    assert [name for name in NAMES if row_of(model.items, name)] == NAMES[:1]
    rows = [row_of(model.items, f"y{n}") for n in range(300)]
    assert len(set(rows) - {0}) == 300 and old_rows <= set(rows)
    assert not model.counters.items["counts"][rows].any()
    assert not np.isin(model.covisits.cells["item"], rows).any()
    assert not np.isin(model.counters.overall["trending"], rows).any()
    for network in own.matcher, own.ranker:
        for embedding in network.embeddings.values():
            assert embedding.space != "items" or not embedding["train_squares"][rows].any()
    assert set(names(engine.match("u0", 2000, exclude_seen=False))).isdisjoint(NAMES[1:])


def test_an_evicted_item_comes_back_with_its_catalog_entry(open_engine):
    engine = open_engine(**SMALLEST)
    engine.put_items([{"item": "secret", "hidden": True}, {"item": "hat", "category": "hats"}])
    engine.put_items(flood(1100))
    assert not row_of(served(engine).items, "hat")
    engine.ingest([event("ann", "secret"), event("ann", "hat")])
    assert {"secret", "hat"} & set(names(engine.match("bob", 2000))) == {"hat"}
    assert served(engine).catalog["tokens"][row_of(served(engine).items, "hat")].any()


def test_a_stream_of_ever_new_ids_stays_within_every_capacity(open_engine):
    engine = open_engine(**SMALLEST)
    engine.ingest(
        event(f"u{n}", f"i{n}", "skip" if n % 3 else f"act{n % 200}", n, context={"page": f"p{n}"})
        for n in range(1400)
    )
    engine.flush()
    model = served(engine)
    assert max(v.size for v in (model.items, model.users, model.tokens, model.covisits.vocabulary)) == 1025
    assert (row_of(model.users, "u0"), len(engine.history("u0"))) == (0, 1)
    assert row_of(model.users, "u1399") and engine.status()["examples"] == 1400
    assert all(0 < score < 1 for score in scores(engine.rank("u0", ["i0", "i1399"])).values())
    assert_worker_equals_learner(engine)
    assert_fresh_fingerprints(engine)
