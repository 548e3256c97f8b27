import json
from multiprocessing.reduction import ForkingPickler

import pytest

from freshrank.compare import experiment


def test_a_log_gives_a_table_and_four_files(freshrank, write_log, tmp_path):
    log = write_log("log.csv", 400)
    result = freshrank("compare", log, "--out", "out", "--limit", 200, "--arms", "sim-hard,lag@10m")
    assert result.code == 0, result.err
    assert "lag@10m" in result.out and "not applicable" in result.out and "left" in result.err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        *("chart.svg", "report.html", "results.json", "table.md")
    ]
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert (results["events"], results["simulated"]) == (200, False)
    assert [(arm["name"], 0 <= arm["auc"] <= 1) for arm in results["arms"]] == [
        ("eta", True),
        ("lag@10m", True),
    ]


def test_seeds_differ_and_each_can_be_sent_to_another_process(freshrank, tmp_path, monkeypatch):
    def sent(value):
        return ForkingPickler.loads(ForkingPickler.dumps(value))

    # Real processes would each load torch and the kernels again; test_seeds.py runs them on light jobs.
    monkeypatch.setattr(experiment, "run_jobs", lambda jobs, _, tell: [sent(sent(job)(tell)) for job in jobs])
    monkeypatch.setenv("FRESHRANK_VARIANTS", '{"live": {"ranker": "never-built"}}')
    flags = "compare", "--shop", 60, "--out", "out", "--arms", "eta", "--snapshots", "real", "--json"
    both, alone = freshrank(*flags, "--seeds", 2, "--jobs", 2).json(), freshrank(*flags, "--seed", 1).json()
    first, second = both["arms"][0]["auc_by_seed"]
    assert both["simulated"] and both["seeds"] == [0, 1]
    assert first != second == alone["arms"][0]["auc"]
    assert not (tmp_path / "real").exists()  # a real model's snapshots are left alone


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
