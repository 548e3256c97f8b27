import subprocess
import sys
from types import SimpleNamespace

import pytest

from freshrank import Engine
from freshrank.config import Settings
from freshrank.serving.http.server import bind, url_of
from tests.http.servers import in_thread

HOSTILE = "[bold]:smile:\x1b[2J\n[/x]"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("asked")) as engine, in_thread(engine) as url:
        events = [{"user": f"u{n % 5}", "item": f"i{n % 20}", "context": {"tab": n % 2}} for n in range(80)]
        engine.ingest(events)
        engine.flush()
        yield SimpleNamespace(engine=engine, url=url)


def test_flags_reach_the_engine(freshrank, served):
    flags = "--url", served.url, "--json", "--time", "2100-01-01", "--context", "tab=1", "--context", "a=007"
    given = {"time": "2100-01-01", "context": {"tab": 1, "a": "007"}}
    for command, expected in [
        (("match", "u1", "--include-seen"), served.engine.match("u1", exclude_seen=False, **given)),
        (("recommend", "u1", "--k", 3), served.engine.recommend("u1", 3, **given)),
        (("rank", "u1", "i1", "new"), served.engine.rank("u1", ["i1", "new"], **given)),
    ]:
        items = freshrank(*command, *flags).json()["items"]
        assert items and items == [{"item": scored.item, "score": scored.score} for scored in expected.items]


def test_an_answer_is_a_line_an_item_and_names_its_fallback(freshrank, served):
    result = freshrank("recommend", "stranger", "-k", 3, "--url", served.url)
    assert [line.split()[0] for line in result.out.splitlines()] == ["1", "2", "3"]
    assert result.err.startswith("Model version") and "trending" in result.err


def test_ids_are_shown_and_never_obeyed(freshrank, served):
    escaped = r"[bold]:smile:\x1b[2J\n[/x]"
    assert freshrank("rank", "u1", HOSTILE, "--url", served.url).out.split()[1] == escaped
    assert (
        freshrank("rank", "u1", HOSTILE, "--url", served.url, "--json").json()["items"][0]["item"] == HOSTILE
    )
    assert escaped in freshrank("status", "--data-dir", HOSTILE).mistake()


def test_a_flag_chooses_the_source_over_the_environment(freshrank, served, monkeypatch):
    monkeypatch.setenv("FRESHRANK_URL", served.url)
    monkeypatch.setenv("FRESHRANK_DATA_DIR", "absent")
    assert freshrank("status", "--json").json()["events"] == 80
    assert "other holds no freshrank data" in freshrank("match", "u1", "--data-dir", "other").mistake()


def test_the_key_is_sent_or_asked_for(freshrank, served, tmp_path):
    (tmp_path / "key").write_text("secret\n")
    with in_thread(served.engine, key="secret") as url:
        assert "needs its API key" in freshrank("status", "--url", url).mistake()
        assert freshrank("status", "--url", url, "--api-key-file", "key").out.startswith("lag ")


def test_a_server_that_cannot_answer_gets_one_line(freshrank, served):
    assert "answered 404: not found" in freshrank("match", "u1", "--url", served.url + "/wrong").mistake()
    with bind(Settings(port=0)) as not_listening:
        assert "cannot reach" in freshrank("match", "u1", "--url", url_of(not_listening)).mistake()


def test_a_port_in_use_is_reported_before_a_folder_is_made(freshrank, served, tmp_path):
    port = served.url.rpartition(":")[2]
    assert f"cannot listen on 127.0.0.1:{port}" in freshrank("serve", "--port", port).mistake()
    assert list(tmp_path.iterdir()) == []


def test_help_and_a_query_by_url_load_no_model(served):
    for arguments, expected in (["--help"], "recommend"), (["match", "u1", "--url", served.url], "i0"):
        command = [sys.executable, "-X", "importtime", "-m", "freshrank", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert expected in done.stdout and "typer" in imported
        assert not imported & {"torch", "numba", "numpy", "faiss", "duckdb", "fastapi", "faust"}
