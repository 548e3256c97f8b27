"""Who builds when: `freshrank index`, and the learner by the stream's clock."""

import json
import subprocess
import time

import numpy as np
import pytest

from freshrank.events import FreshrankError
from freshrank.learner import indexing
from freshrank.learner.offline_index import NoIndex, build_offline
from tests.sim.support import DAY, ITEMS, START, chosen, feed, served, times, traffic
from tests.stream.rigs import BIN, environment, freshrank


def contents(engine):
    index = served(engine).searches["control"].index
    lists = {name: array.tolist() for name, array in index.postings.dump().items()}
    return lists, index.items["key"][: served(engine).items.size].tolist()


def test_the_command_builds_on_a_schedule_beside_an_open_engine(open_shop, tmp_path):
    (engine := open_shop("sim-hard")).checkpoint()
    command = [BIN / "freshrank", "index", "--data-dir", tmp_path / "data", "--every", "0.2", "--json"]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as process:
        try:
            builds = (facts for facts in map(json.loads, process.stdout) if facts["built"])
            first = next(builds)
            assert (first["events"], first["users"], first["items"]) == (200, 5, len(ITEMS))
            feed(engine, traffic(300, START + 1000))
            status = engine.status()
            assert (status["index_version"], status["index_offline"]) == (first["version"], True)
            assert status["index_age"] == (1000 + 172) - 99  # the stream's clock is a median
            assert max(times(chosen(engine, "u1"))) < START + 1000

            engine.checkpoint()
            assert next(builds)["events"] == 500
            engine.flush()
            assert engine.status()["index_age"] == 0 and min(times(chosen(engine, "u1"))) > START + 1000
        finally:
            process.terminate()


@pytest.mark.parametrize(("flags", "words"), [([], "holds no freshrank data"), (["--every", "0"], "above 0")])
def test_the_command_names_a_mistake_and_creates_nothing(tmp_path, flags, words):
    done = freshrank("index", "--data-dir", tmp_path / "none", *flags)
    assert done.returncode == 1 and words in done.stderr and not (tmp_path / "none").exists()


def test_a_ranker_without_an_index_is_refused(open_shop, tmp_path):
    with pytest.raises(NoIndex, match="eta has no index"):
        build_offline(tmp_path / "data", open_shop("eta").settings)


def test_a_build_at_a_url_is_taken_in_at_the_next_start_and_leaves_the_folder_alone(open_shop, tmp_path):
    url = f"memory://{tmp_path.name}/snapshots"
    (engine := open_shop("sim-soft", snapshots=url)).close()
    files = {path: path.read_bytes() for path in tmp_path.glob("data/learner/*")}
    assert [build_offline(tmp_path / "data", engine.settings)["built"] for _ in range(2)] == [True, False]
    assert files == {path: path.read_bytes() for path in tmp_path.glob("data/learner/*")}
    engine = open_shop("sim-soft", snapshots=url)
    assert engine.status()["index_offline"] and max(times(chosen(engine, "u1"))) > START + 150


def test_a_damaged_build_leaves_the_last_one_in_use(open_shop, tmp_path, caplog):
    (engine := open_shop("sim-hard")).checkpoint()
    before, version = contents(engine), build_offline(tmp_path / "data", engine.settings)["version"]
    (tmp_path / "data/snapshots/index" / f"{version}.safetensors").write_bytes(b"cut short")
    engine.flush()
    engine.flush()
    assert contents(engine) == before and caplog.text.count("is damaged") == 1


def test_an_unwritable_place_is_an_error(open_shop, tmp_path):
    engine = open_shop("sim-hard")
    (tmp_path / "data/snapshots/index").write_text("a file in the folder's place")
    with pytest.raises((FreshrankError, OSError), match="index"):
        build_offline(tmp_path / "data", engine.settings)
    feed(engine, traffic(40, START + 1000))
    assert engine.status()["events"] == 240


@pytest.mark.parametrize("name", ["sim-hard", "sim-soft", "eta-stale"])
def test_the_learners_own_builds_add_up_to_the_offline_one(open_shop, rebuild, name):
    engine = open_shop(name, rebuild_every=0.001)
    feed(engine, [{"user": "ann", "item": item, "time": START + 300} for item in ITEMS])
    engine.put_items([{"item": "i1", "category": "moved"}])  # ann does not act again
    feed(engine, traffic(100, START + 1000))
    own = contents(engine)
    assert not engine.status()["index_offline"]
    rebuild(engine)
    assert engine.status()["index_offline"] and contents(engine) == own


def test_a_replay_rebuilds_by_the_streams_clock_and_reads_only_the_users_who_acted(open_shop, monkeypatch):
    engine, read, stored_actions = open_shop("sim-hard"), [], indexing.stored_actions
    monkeypatch.setattr(indexing, "stored_actions", lambda *a: read.append(a[1]) or stored_actions(*a))
    builds = set()
    for hour in range(0, 24 * 6, 8):
        feed(engine, [event | {"user": "ann"} for event in traffic(32, START + 3600 * hour, gap=900)])
        builds.add(served(engine).searches["control"].index.time)
        assert engine.status()["index_age"] < DAY
    assert len(builds) > 3 and (np.diff(sorted(builds)) >= DAY).all()
    assert len(read) == 5 + len(builds) - 1


def test_on_a_live_stream_the_learner_builds_only_when_the_index_is_overdue(open_shop):
    engine, now, ages = open_shop("sim-hard", rebuild_every=1000), time.time(), []
    for start in now - 900, now + 600:
        feed(engine, traffic(256, start, gap=0))
        ages.append(engine.status()["index_age"])
    assert ages == [0, 1500]


def test_a_restart_keeps_the_build_and_a_rollback_builds_from_the_restored_weights(open_shop, rebuild):
    (engine := open_shop("sim-soft")).checkpoint()
    version = engine.status()["model_version"]
    feed(engine, traffic(100, START + 1000))
    rebuild(engine)
    feed(engine, traffic(100, START + 2000))
    before = contents(engine), chosen(engine, "u1")
    engine.close()
    engine = open_shop("sim-soft")
    assert (contents(engine), chosen(engine, "u1")) == before
    engine.rollback(version)
    engine.flush()
    model = served(engine)
    assert contents(engine)[1] == model.ranker.items["vector"][: model.items.size].tolist() != before[0][1]
