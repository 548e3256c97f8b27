"""Invariants 5 and 7: restarts, crashes, repeats, rejections and deletions."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from freshrank import Engine
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.learner import snapshots
from freshrank.learner.learner import Learner
from freshrank.learner.snapshots import Snapshots
from freshrank.state.store import Store
from tests.engine.support import CATALOG, NAMES, answers, crash, event, learner, row_of, served, tastes

# Every fifth is an impression, so that pending showings are part of the state.
EVENTS = [one | {"action": "impression"} if n % 5 == 0 else one for n, one in enumerate(tastes(400))]


def outcome(engine):
    status = engine.status()
    del status["model_version"], status["freshness"], status["fingerprints_refreshed"]
    return status, answers(engine), engine.history("u0")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("undisturbed")) as engine:
        engine.put_items(CATALOG)
        engine.ingest(EVENTS)
        return outcome(engine)


@pytest.mark.parametrize(("size", "settings"), [(7, {}), (129, {"checkpoint_events": 150})])
def test_a_run_repeats_however_it_is_split_into_calls(open_engine, undisturbed, size, settings):
    engine = open_engine(**settings)
    engine.put_items(CATALOG)
    for start in range(0, len(EVENTS), size):
        engine.ingest(EVENTS[start : start + size])
        engine.recommend("u0")
    assert outcome(engine) == undisturbed


def test_another_seed_gives_another_run(open_engine, undisturbed):
    engine = open_engine(seed=1)
    engine.put_items(CATALOG)
    engine.ingest(EVENTS)
    assert answers(engine) != undisturbed[1]


@pytest.mark.parametrize("stop", [Engine.close, crash])
def test_a_restart_answers_the_same_and_learns_on_as_if_never_stopped(open_engine, undisturbed, stop):
    engine = open_engine(checkpoint_events=200)
    engine.put_items(CATALOG)
    engine.ingest(EVENTS[:250])
    before, version = outcome(engine), engine.status()["model_version"]
    stop(engine)
    engine = open_engine()
    assert outcome(engine) == before
    assert engine.ingest(EVENTS).repeated == 250
    assert outcome(engine) == undisturbed
    assert engine.status()["model_version"] > version


@pytest.mark.parametrize(
    ("owner", "method", "calls"),
    [
        (Store, "commit", 0),
        (Store, "sync", 0),
        (Snapshots, "write", 0),
        (Store, "commit", 2),
        (Store, "sync", 2),
        (Snapshots, "announce", 0),
        (Store, "commit", 3),
    ],
    ids=[
        "the journal",
        "its sync",
        "the snapshot",
        "the learner's commit",
        "that one's sync",
        "the pointer",
        "the journal's trim",
    ],
)
def test_a_failure_at_any_step_of_a_checkpoint_loses_and_repeats_nothing(
    open_engine, undisturbed, monkeypatch, owner, method, calls
):
    engine = open_engine(checkpoint_events=300)
    engine.put_items(CATALOG)
    engine.ingest(EVENTS[:100])
    allowed, working = iter(range(calls)), getattr(owner, method)

    def failing(*arguments, **keywords):
        if next(allowed, None) is None:
            raise OSError("disk full")
        return working(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, failing)
        with pytest.raises(OSError, match="disk full"):
            engine.ingest(EVENTS[100:])
    with pytest.raises(FreshrankError, match="open the engine again"):
        engine.ingest(EVENTS)
    with pytest.raises(FreshrankError, match="open the engine again"):
        engine.rollback()
    engine.close()
    engine = open_engine()
    engine.ingest(EVENTS)
    assert outcome(engine) == undisturbed


INGEST_AND_DIE = """
import json, os, signal, sys
from freshrank import Engine
engine = Engine(sys.argv[1], batch_size=1000)
engine.ingest(json.loads(sys.argv[2]))
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_process_loses_no_event_that_it_acknowledged(open_trained, tmp_path):
    open_trained().close()
    events = json.dumps([event("ann", item, at=31_000) for item in NAMES])
    process = subprocess.run([sys.executable, "-c", INGEST_AND_DIE, tmp_path / "data", events])
    assert process.returncode == -signal.SIGKILL
    engine = open_trained()
    engine.flush()
    assert [one.item for one in engine.history("ann")] == NAMES
    assert engine.status()["events"] == 3000 + len(NAMES)


def test_an_id_repeats_per_user_and_until_the_window_has_passed(open_engine, monkeypatch):
    engine, once = open_engine(dedupe_window=1000), event("ann", "hat", id="1")
    receipt = engine.ingest([once, once, once | {"user": "bob"}, once | {"id": None}])
    assert (receipt.accepted, receipt.repeated) == (3, 1)
    assert engine.ingest([once]).repeated == 1
    later = time.time() + 1001
    monkeypatch.setattr(time, "time", lambda: later)
    assert engine.ingest([once]).accepted == 1
    assert (len(engine.history("ann")), engine.status()["events"]) == (3, 4)


def test_rejected_events_are_counted_by_reason_and_kept(open_engine):
    engine = open_engine()
    receipt = engine.ingest(
        [{"item": "hat"}, event("ann", "hat"), {"user": "a", "item": "b", "time": "soon"}, 7]
    )
    assert receipt.accepted == 1 and [one.index for one in receipt.rejected] == [0, 2, 3]
    crash(engine)
    engine = open_engine()
    assert engine.status()["rejected"] == {"missing user": 1, "bad time": 1, "not an object": 1}
    assert engine.rejections() == receipt.rejected and "soon" in receipt.rejected[1].record


@pytest.mark.parametrize("then", ["nothing", "crash", "rollback"])
def test_a_deleted_user_stays_a_stranger(open_trained, then):
    engine = open_trained()
    engine.put_users([{"user": "u0", "region": "north"}])
    engine.ingest([event("u0", NAMES[0], "impression", 31_000)])
    row = row_of(served(engine).users, "u0")
    assert served(engine).ranker.users["vector"][row].any()
    engine.delete_user("u0")
    if then == "crash":
        crash(engine)
        engine = open_trained()
    elif then == "rollback":
        engine.rollback()
    assert engine.ingest(one for one in tastes(3000) if one["user"] == "u0").accepted == 0
    assert engine.history("u0") == [] and engine.status()["pending"] == 0
    assert engine.recommend("u0").fallback == "trending" and engine.history("u1")
    for model in served(engine), learner(engine).model:
        assert not row_of(model.users, "u0") and not np.any(model.ranker.users["vector"][row])


def test_a_second_engine_on_a_folder_is_refused_and_harms_nothing(open_engine):
    first = open_engine()
    with pytest.raises(FreshrankError, match="another freshrank"):
        open_engine()
    assert first.ingest([event("ann", "hat")]).accepted == 1


def test_a_kafka_learners_folder_is_refused(tmp_path):
    with closing(Learner(tmp_path, Settings())) as kafka_learner:
        kafka_learner.position["topic_id"] = 7
        kafka_learner.checkpoint()
    with pytest.raises(FreshrankError, match="Kafka learner"):
        Engine(tmp_path)


def test_a_stored_model_keeps_its_shape_and_refuses_another(open_engine):
    open_engine(ranker="eta", dim=8).close()
    with pytest.raises(FreshrankError, match="dim=8, not 12"):
        open_engine(dim=12)
    settings = open_engine(batch_size=5).settings
    assert (settings.ranker, settings.dim, settings.batch_size) == ("eta", 8, 5)


def test_a_snapshot_in_a_newer_format_is_refused(open_engine, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "FORMAT", snapshots.FORMAT + 1)
        open_engine().close()
    with pytest.raises(FreshrankError, match="newer freshrank"):
        open_engine()


def test_another_learners_snapshots_are_not_overwritten(open_engine, trained_folder):
    with pytest.raises(FreshrankError, match="another learner"):
        open_engine(snapshots=str(trained_folder / "snapshots"))


def test_a_closed_engine_refuses_reads_and_writes(open_engine):
    engine = open_engine()
    engine.close()
    for call in lambda: engine.recommend("ann"), lambda: engine.ingest([event("ann", "hat")]), engine.flush:
        with pytest.raises(FreshrankError, match="closed"):
            call()
