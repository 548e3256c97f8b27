import json

import pytest

from tests.cli.conftest import freshrank, write_log  # noqa: F401

# ruff: noqa: F811


def test_a_log_gives_a_table_and_four_files(freshrank, write_log, tmp_path):
    log = write_log("log.csv", 900)
    result = freshrank("compare", log, "--out", "out", "--limit", 600, "--arms", "sim-hard,lag@10m")
    assert result.code == 0, result.err
    assert "lag@10m" in result.out and "not applicable" in result.out and "left" in result.err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        *("chart.svg", "report.html", "results.json", "table.md")
    ]
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert (results["events"], results["simulated"]) == (600, False)
    assert [(arm["name"], 0 <= arm["auc"] <= 1) for arm in results["arms"]] == [
        ("eta", True),
        ("lag@10m", True),
    ]


def test_seeds_differ_and_give_the_same_in_parallel(freshrank, tmp_path):
    flags = "compare", "--shop", 400, "--out", "out", "--arms", "eta", "--seeds", 2, "--json"
    apart, together = (freshrank(*flags, "--jobs", jobs).json() for jobs in (1, 2))
    assert apart["simulated"] and apart["seeds"] == [0, 1]
    assert apart["arms"][0]["auc_by_seed"] == together["arms"][0]["auc_by_seed"]
    assert len(set(apart["arms"][0]["auc_by_seed"])) == 2


def test_the_snapshots_of_a_real_model_are_left_alone(freshrank, tmp_path):
    result = freshrank("compare", "--shop", 200, "--out", "out", "--arms", "eta", "--snapshots", "real")
    assert result.code == 0 and not (tmp_path / "real").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give a log"),
        (["log.csv", "--shop", 100], "not both"),
        (["absent.csv", "--arms", "etta"], "unknown arm etta"),
        (["absent.csv"], "absent.csv"),
        (["--shop", 100, "--ranker", "etta"], "etta"),
    ],
)
def test_a_mistake_gets_one_line(freshrank, flags, message):
    assert message in freshrank("compare", "--out", "out", *flags).mistake()
