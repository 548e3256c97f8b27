import json
import shutil
import signal

from freshrank import Engine
from freshrank.learner.snapshots import Snapshots
from tests.http.servers import PATIENCE, in_process, read_until, start
from tests.real_logs import real_log


def test_a_real_log_is_learned_served_and_answered_after_a_restart(freshrank, tmp_path):
    lines = real_log("ml-latest-small/ratings.csv").read_text().splitlines()[:2001]
    (tmp_path / "ratings.csv").write_text("\n".join(lines))
    seen = {line.split(",")[1] for line in lines if line.startswith("2,")}
    question = "recommend", 2, "-k", 5, "--time", "2016-11-01", "--json"
    movies = real_log("ml-latest-small/movies.csv")
    with in_process(
        "run", "ratings.csv", "--items", movies, "--data-dir", "d", "--serve", "--json"
    ) as server:
        served = freshrank(*question, "--url", server.url).json()
        assert "another freshrank is using it" in freshrank(*question, "--data-dir", "d").mistake()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
        result = json.loads(server.process.stdout.read())
    assert (result["events"], result["accepted"], result["examples"], result["rejected"]) == (
        2000,
        2000,
        2000,
        {},
    )
    assert result["users"] == len({line.split(",")[0] for line in lines[1:]}) and result["auc"] > 0.55
    stored = freshrank(*question, "--data-dir", "d").json()
    assert len(stored["items"]) == 5 and stored["items"] == served["items"] and stored["fallback"] is None
    assert seen and not seen & {scored["item"] for scored in stored["items"]}


def test_a_file_run_twice_counts_each_event_once(freshrank, write_log):
    log = write_log("log.csv", 200)
    log.write_text(log.read_text() + ",i1,click,1700000000\n")
    first = freshrank("run", log, "--json", "--rejects", "rejects.csv").json()
    assert [first[name] for name in ("events", "users", "items", "rejected")] == [
        200,
        9,
        40,
        {"missing user": 1},
    ]
    assert "200 (0 new, 200 repeats, 0 late)" in freshrank("run", log, "--rejects", "rejects.csv").out
    status = freshrank("status", "--json").json()
    assert (status["events"], status["examples"], status["auc"]) == (200, 200, first["auc"])


def test_an_older_log_merges_in_time_order_with_a_hint(freshrank, write_log):
    freshrank("run", write_log("new.csv", 300))
    older = freshrank("run", write_log("old.csv", 90, start=1_600_000_000), "--json")
    assert (older.json()["late"], older.json()["stored_events"]) == (90, 390)
    assert "--max-lateness" in older.err
    with Engine("freshrank-data") as engine:
        times = [event.time for event in engine.history("u0")]
    assert times == [*range(1_600_000_000, 1_600_000_900, 90), *range(1_700_000_000, 1_700_003_000, 90)]


def test_the_same_command_goes_on_after_ctrl_c(freshrank, write_log):
    command = "run", write_log("log.csv", 4000), "--ranker", "eta", "--json"
    with start(*command) as process:
        read_until(process, "Learning: ")
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out) == (130, "")
    assert err.splitlines()[-1].endswith("the same command goes on from here")
    snapshots = Snapshots("freshrank-data/snapshots")
    assert snapshots.read(snapshots.latest()).position["events"] > 0
    result = freshrank(*command).json()
    assert 0 < result["repeated"] < 4000
    assert result["stored_events"] == result["examples"] == 4000


def test_rollback_restores_an_earlier_model_and_keeps_the_histories(freshrank, write_log):
    freshrank("run", write_log("first.csv", 100))
    earlier = freshrank("run", write_log("first.csv", 100), "--json").json()["model_version"]
    question = "rank", "a stranger", "i1", "i2", "i3", "--time", 1_800_000_000, "--json"
    before = freshrank(*question).json()["items"]
    latest = freshrank("run", write_log("second.csv", 100, start=1_700_010_000), "--json").json()[
        "model_version"
    ]
    assert freshrank(*question).json()["items"] != before
    assert freshrank("rollback", "--list").out.split()[-2:] == [str(earlier), str(latest)]
    assert "no snapshot has version 5" in freshrank("rollback", "--to", 5).mistake()
    result = freshrank("rollback", "--json").json()
    assert result["restored"] == earlier and result["model_version"] > latest
    assert freshrank(*question).json()["items"] == before
    assert freshrank("status", "--json").json()["events"] == 200
    assert f"Restored the model of version {latest}" in freshrank("rollback", "--to", latest).out


def test_rollback_works_on_a_folder_that_holds_only_a_learner(freshrank, write_log, tmp_path):
    freshrank("run", write_log("log.csv", 50))
    shutil.rmtree("freshrank-data/worker")
    first = freshrank("rollback", "--list", "--json").json()["versions"][0]
    result = freshrank("rollback", "--to", first, "--json").json()
    assert Snapshots("freshrank-data/snapshots").latest() == result["model_version"] > first
    assert not (tmp_path / "freshrank-data/worker").exists()


def test_the_demo_shows_a_click_changing_the_answer_and_leaves_real_data_alone(
    freshrank, monkeypatch, tmp_path
):
    monkeypatch.setenv("FRESHRANK_DATA_DIR", "real")
    monkeypatch.setenv("FRESHRANK_SNAPSHOTS", "real-snapshots")
    result = freshrank("demo", "--events", 1000)
    opening, metrics, _, before, after = result.out.split("\n\n")
    assert result.code == 0 and "simulated shop" in opening and "Progressive AUC  0." in metrics
    assert "Learning: 1,000 of 1,000 events" in result.err
    before, after = ([line.split()[1] for line in part.splitlines()[1:]] for part in (before, after))
    assert len(before) == len(after) == 5 and before != after
    assert list(tmp_path.iterdir()) == []


def test_the_demo_keeps_its_state_in_a_folder_that_is_named(freshrank):
    assert freshrank("demo", "--events", 100, "--data-dir", "kept").code == 0
    assert freshrank("status", "--data-dir", "kept", "--json").json()["events"] >= 100
