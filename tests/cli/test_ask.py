import subprocess
import sys
from types import SimpleNamespace

import msgspec
import pytest

from freshrank import Engine
from freshrank.cli.status import print_status
from freshrank.config import Settings
from freshrank.serving.http.server import bind, url_of
from tests.http.servers import in_thread

HOSTILE = "[bold]:smile:\x1b[2J\n[/x]"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("asked")) as engine, in_thread(engine) as url:
        events = [
            {"user": f"u{n % 5}", "item": f"i{n % 20}", "context": {"tab": n % 2 * 250}} for n in range(80)
        ]
        engine.put_items({"item": f"i{n}", "category": n % 3, "title": f"{HOSTILE}{n}"} for n in range(20))
        engine.ingest(events)
        engine.flush()
        yield SimpleNamespace(engine=engine, url=url)


def test_flags_reach_the_engine(freshrank, served):
    flags = (
        "--url",
        served.url,
        "--json",
        "--time",
        "2100-01-01",
        "--context",
        "tab=250",
        "--context",
        "a=007",
    )
    # A large number makes another token than its text does.
    given = {"time": "2100-01-01", "context": {"tab": 250, "a": "007"}}
    for command, expected in [
        (("match", "u1", "--include-seen"), served.engine.match("u1", exclude_seen=False, **given)),
        (("recommend", "u1", "--k", 3), served.engine.recommend("u1", 3, **given)),
        (("rank", "u1", "i1", "new"), served.engine.rank("u1", ["i1", "new"], **given)),
    ]:
        items = freshrank(*command, *flags).json()["items"]
        assert items and items == [{"item": scored.item, "score": scored.score} for scored in expected.items]


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("recommend --recent i1 --recent i2 --explain", {"recent": ["i1", "i2"], "explain": True}),
        (
            "match u1 --category 0 --category 1 --exclude i0",
            {"user": "u1", "categories": [0, 1], "exclude": ["i0"]},
        ),
        ("recommend u1 --max-per-category 2 --offset 1", {"user": "u1", "max_per_category": 2, "offset": 1}),
        (
            "similar i3 --user u2 --exclude-category 0",
            {"item": "i3", "user": "u2", "exclude_categories": [0]},
        ),
    ],
)
def test_rules_reach_the_engine_through_http(freshrank, served, command, fields):
    answer = freshrank(*command.split(), "--url", served.url, "--json", "--time", "2100-01-01").json()
    expected = msgspec.to_builtins(getattr(served.engine, command.split()[0])(time="2100-01-01", **fields))
    assert answer["items"] and answer == expected | {"request_id": answer["request_id"]}


def test_an_explanation_is_printed_with_its_title_as_text(freshrank, served):
    out = freshrank("rank", "", "i1", "--recent", "i2", "--explain", "--url", served.url).out
    assert out.splitlines()[0].endswith(r"[/x]1  given  after click i2 100%") and "\x1b" not in out


def test_a_server_and_its_folder_export_the_same(freshrank, tmp_path):
    flags = "-k", 2, "--exclude", "i0", "--time", "2100-01-01", "--json"
    with Engine(tmp_path / "data") as engine, in_thread(engine) as url:
        engine.ingest({"user": f"u&{n} /", "item": f"i{n}"} for n in range(5))
        engine.flush()
        assert freshrank("export", "--out", "a.csv", "--url", url, *flags).json() == {"users": 5, "rows": 10}
    assert freshrank("export", "--out", "b.csv", "--data-dir", "data", *flags).json()["rows"] == 10
    by_url, stored = (
        [row.split(",")[:4] for row in (tmp_path / f"{n}.csv").read_text().splitlines()] for n in "ab"
    )
    assert by_url == stored and '"i0"' not in [row[2] for row in stored]


def test_status_leads_with_what_an_operator_needs(capsys):
    tested = {
        "ranker": "sim",
        "share": 0.5,
        "shown": 2000,
        "clicks": 100,
        "click_rate": 0.05,
        "low": 0.04,
        "high": 0.06,
    }
    figures = {
        "events": 9,
        "lag": 1200,
        "model_version": 7,
        "model_age": 600,
        "recent_auc": 0.7,
        "rejected": {"bad time": 2},
    }
    print_status(figures | {"learner_age": 45, "variants": {"b": tested, "idle": dict.fromkeys(tested)}})
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line] == [
        "lag 1,200 records to learn, the learner was last heard 45.0 s ago",
        "model version 7, 10 minutes old",
        "quality recent AUC 0.7000, per user -, recall@50 -",
        "rejected bad time 2",
        "variant ranker share shown clicks click rate interval AUC",
        "b sim 50% 2,000 100 5.00% 4.00% to 6.00% -",
        "idle - - - - - - -",
        "events 9",
        "learner_age 45",
    ]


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
