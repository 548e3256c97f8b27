import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from freshrank.cli.validate import validate
from freshrank.events import FreshrankError
from tests.real_logs import real_log

app = typer.Typer()
app.command()(validate)


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def test_json_alone_goes_to_standard_output():
    log = "who\titem\tts\nu\ta\t1\nu\tb\t2\nv\ta\t3\n\ta\t4\n"
    result = run("-", "--json", "--column", "user=who", "--delimiter", "tab", stdin=log)
    facts = json.loads(result.stdout)
    assert [facts[key] for key in ("events", "users", "items", "rejected")] == [3, 2, 2, {"missing user": 1}]
    assert "standard input: user = who; item = item; time = ts" in result.stderr
    assert facts["rejects_file"] in result.stderr


def test_the_report_for_people(write):
    report = run(write("user,item,event,time\nu,a,View,0\nu,b,view,86400\n")).stdout
    assert "1970-01-01T00:00:00Z to 1970-01-02T00:00:00Z" in report
    assert "view 2" in report and "median 2" in report


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "absent.csv: no such file"),
        (["--column", "user"], "expected FIELD=NAME"),
        (["--column", "shopper=a"], "the fields are user, item"),
        (["--encoding", "klingon"], "--encoding klingon is unknown"),
        (["--time-format", "dd/mm"], "--time-format takes"),
    ],
)
def test_a_mistaken_flag_is_explained(flags, message):
    with pytest.raises(FreshrankError, match=message):
        run("absent.csv", *flags)


def test_help_loads_no_duckdb_and_reading_loads_no_torch():
    script = (
        "import sys, freshrank.cli.validate; print('duckdb' in sys.modules);"
        "import freshrank.stream.logs.reader; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]


def test_movielens():
    ratings, movies = real_log("ml-latest-small/ratings.csv"), real_log("ml-latest-small/movies.csv")
    facts = json.loads(run(ratings, "--items", movies, "--json").stdout)
    assert (facts["events"], facts["users"], facts["rejected"]) == (100_004, 671, {})


def test_kuairand():
    log, videos = real_log("kuairand-pure/log.csv.gz"), real_log("kuairand-pure/videos.csv.gz")
    facts = json.loads(run(log, "--items", videos, "--json").stdout)
    assert facts["actions"]["click"] + facts["actions"]["skip"] == 228_329
    assert {"like", "hide", "long_view"} <= set(facts["actions"]) and not facts["rejected"]


def test_online_retail():
    facts = json.loads(run(real_log("online-retail/invoices.csv.gz"), "--json").stdout)
    assert facts["rejected"]["missing user"] == 135_080
    assert facts["events"] + sum(facts["rejected"].values()) == 541_909
