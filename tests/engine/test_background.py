"""A server's engine: writes return once they are stored, and a thread learns from the journal."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from freshrank.events import FreshrankError, Unavailable
from freshrank.learner.learner import Learner
from freshrank.learner.model import Model
from freshrank.learner.snapshots import Snapshots
from freshrank.state.store import Store
from freshrank.stream import embedded
from tests.engine.support import CATALOG, NAMES, crash, event, learner, names, row_of, served, tastes
from tests.stream.rigs import eventually


@contextmanager
def learning(engine):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(engine.keep_learning, stop)
        try:
            yield
        finally:
            stop.set()
            running.result()


def catch_up(engine):
    with learning(engine):
        eventually(lambda: not engine.status()["lag"])
    return engine.status()


def test_writes_count_at_once_while_the_learner_lags_up_to_its_limit(open_trained):
    engine = open_trained(background=True, max_backlog=500)
    assert engine.ingest([*tastes(499, first=3000), event("ann", NAMES[0])]).accepted == 500
    assert (engine.status()["events"], engine.status()["lag"]) == (3000, 500)
    assert set(names(engine.match("ann"))) == set(NAMES[1:])
    with pytest.raises(Unavailable, match="500 records behind"):
        engine.ingest([event("bob", NAMES[0])])
    engine.put_items([{"item": "new"}, {"item": NAMES[1], "hidden": True}])
    assert set(names(engine.match("ann"))) == {"new", *NAMES[2:]} and not engine.history("bob")

    engine.close()
    engine = open_trained(background=True)
    assert engine.status()["lag"] == 500 and catch_up(engine)["events"] == 3500
    assert engine.ingest([event("bob", NAMES[0])]).accepted == 1


def test_a_new_server_answers_from_its_first_events_and_leaves_the_rest(open_engine, monkeypatch):
    monkeypatch.setattr(embedded, "FIRST_EVENTS", 10)
    engine = open_engine(background=True)
    engine.ingest([event("ann", "boots"), event("bo", "hat")])
    assert names(engine.recommend("ann")) == ["hat"]
    engine.ingest(tastes(100))
    assert engine.status()["lag"] == 92


def test_a_learner_that_is_behind_still_publishes_and_gives_items_their_turn(open_trained, monkeypatch):
    engine = open_trained(background=True, batch_size=1, publish_interval=0.05)
    learn = Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *arguments: (time.sleep(0.1), learn(*arguments)))
    monkeypatch.setattr(embedded, "_LAST_SECONDS", 0)
    engine.ingest(tastes(9000, first=3000))
    versions = set()
    with learning(engine):
        eventually(lambda: versions.add(engine.rank("u0", NAMES).model_version) or len(versions) > 3)
        engine.put_items([{"item": "new"}])
        assert "new" in names(engine.match("u0"))
    assert 0 < engine.status()["lag"] < 9000


@pytest.mark.parametrize("crashes", [False, True])
def test_a_deletion_overtakes_the_backlog_and_cancels_its_users_part(open_trained, crashes):
    engine = open_trained(background=True)
    examples = engine.status()["examples"]
    engine.put_users([{"user": "u0", "region": "north"}])
    # The second is dated after the deletion, so only its place in the journal tells that it must go.
    engine.ingest(
        [event("u0", "secret"), event("u0", "later secret", at=1e9), event("u1", "kept", at=31_000)]
    )
    engine.delete_user("u0")
    if crashes:
        crash(engine)
        engine = open_trained(background=True)
    assert engine.status()["lag"] == 5 and not engine.history("u0") and not row_of(served(engine).users, "u0")
    engine.ingest([{"user": "u0", "item": "afresh"}])
    status = catch_up(engine)
    assert (status["events"], status["examples"], status["repeated"]) == (3002, examples + 2, 3)
    known = [
        name for name in ("secret", "later secret", "kept", "afresh") if row_of(served(engine).items, name)
    ]
    assert known == ["kept", "afresh"]


def test_an_outcome_in_the_backlog_finds_its_impression_however_long_it_waited(open_trained, monkeypatch):
    engine = open_trained(background=True, batch_size=1)
    engine.ingest([event("ann", "hat", "impression", 31_000)])
    examples = catch_up(engine)["examples"]
    engine.ingest([event("ann", "hat", "click", 31_001)])
    later = time.time() + 2 * engine.settings.join_window
    monkeypatch.setattr(time, "time", lambda: later)
    engine.delete_user("bob")
    assert engine.status()["pending"] == 1
    engine.flush()
    assert engine.status()["examples"] == examples + 1 and learner(engine).progress.latest(1)[1].all()


@pytest.mark.parametrize(
    ("owner", "method"), [(Store, "commit"), (Store, "sync"), (Snapshots, "write"), (Snapshots, "announce")]
)
def test_a_disk_that_fails_for_a_while_costs_nothing(open_trained, monkeypatch, owner, method):
    def failing(*_, **__):
        raise OSError("disk full")

    engine, events = open_trained(background=True, checkpoint_events=100), tastes(400, first=3000)
    monkeypatch.setattr(embedded, "_RETRY_SECONDS", 0.05)
    engine.ingest(events[:300])
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, failing)
        with learning(engine):
            eventually(engine.trouble)
        assert engine.status()["lag"] and engine.recommend("u0").items
        if owner is Store:
            for write, records in (
                (engine.ingest, events),
                (engine.ingest, events),
                (engine.put_items, CATALOG),
            ):
                with pytest.raises(Unavailable, match="disk full"):
                    write(records)
    engine.ingest(events)
    assert catch_up(engine)["events"] == 3400 and engine.trouble() is None
    crash(engine)
    engine = open_trained()
    engine.flush()
    assert engine.status()["events"] == sum(len(engine.history(f"u{n}")) for n in range(40)) == 3400


@pytest.mark.parametrize(
    ("error", "cause"), [(KeyboardInterrupt(), "it was interrupted"), (MemoryError(), "MemoryError")]
)
def test_a_failure_while_learning_ends_the_thread_and_is_named_later(open_trained, monkeypatch, error, cause):
    def failing(*_):
        raise error

    engine = open_trained(background=True, batch_size=1)
    monkeypatch.setattr(Learner, "learn", failing)
    engine.ingest([event("ann", "hat")])
    with pytest.raises(type(error)):
        engine.keep_learning(threading.Event())
    with pytest.raises(FreshrankError, match=f"open the engine again to go on: {cause}"):
        engine.ingest([event("ann", "cap")])


@pytest.mark.parametrize(("owner", "method"), [(Store, "sync"), (Model, "reserve")], ids=["disk", "growth"])
def test_a_query_does_not_wait_for_the_disk_or_for_a_table_to_grow(open_trained, monkeypatch, owner, method):
    engine, working, answers = open_trained(), getattr(owner, method), []

    def while_asked(*arguments):
        answers.append(thread.submit(engine.recommend, "u0").result(timeout=10))
        working(*arguments)
        answers.append(thread.submit(engine.recommend, "u0").result(timeout=10))

    with ThreadPoolExecutor(1) as thread, monkeypatch.context() as patch:
        version = engine.status()["model_version"]
        patch.setattr(owner, method, while_asked)
        engine.put_items({"item": f"new{n}"} for n in range(5000))
    assert [answer.model_version for answer in answers[:2]] == [version, version]
    assert names(answers[0]) == names(answers[1]) != []
