import re

import pytest
import typer

from freshrank.cli.settings_options import with_settings
from freshrank.config import Settings


def settings_from(*arguments):
    app = typer.Typer()

    @app.command()
    @with_settings()
    def command(settings: Settings):
        return settings

    return typer.main.get_command(app).main(arguments, standalone_mode=False)


def test_only_the_given_flags_are_set():
    settings = settings_from(
        *("--ranker", "eta", "--join-window", "60", "--sources", "mind, trending"),
        *("--action-weights", '{"cart": 2}'),
    )
    assert settings.model_dump(exclude_unset=True) == {
        "ranker": "eta", "join_window": 60, "sources": {"mind", "trending"}, "action_weights": {"cart": 2}
    }  # fmt: skip


def test_flags_win_over_the_environment_and_that_over_the_file(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "freshrank.toml").write_text('seed = 1\nport = 1\ndata_dir = "from-file"')
    monkeypatch.setenv("FRESHRANK_SEED", "2")
    monkeypatch.setenv("FRESHRANK_PORT", "2")
    settings = settings_from("--seed", "3")
    assert (settings.seed, settings.port, str(settings.data_dir)) == (3, 2, "from-file")


def test_help_lists_every_setting(freshrank):
    flags = set(re.findall(r"--[a-z-]+", freshrank("serve", "--help").out))
    assert flags >= {"--" + name.replace("_", "-") for name in Settings.model_fields}


def test_version_and_bare_command(freshrank):
    assert re.fullmatch(r"freshrank \d+\.\d+\S*\n", freshrank("--version").out)
    assert "Commands" in freshrank().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run absent.csv", "absent.csv"),
        ("run", "Missing argument"),
        ("recomend u", "No such command"),
        ("serve --dimm 8", "No such option: --dimm"),
        ("serve --dim wide", "bad setting dim"),
        ("serve --action-weights cart", "--action-weights takes JSON"),
        ("serve --host 0.0.0.0", "needs an API key"),
        ("recommend u", "freshrank-data holds no freshrank data"),
        ("status --data-dir .", "holds no freshrank data"),
        ("rollback --list", "holds no freshrank data"),
        ("rollback --list --to 1", "only one of"),
        ("recommend u -k -1", "bad k"),
        ("recommend", "missing user"),
        ("similar i --max-per-category 0", "bad max_per_category"),
        ("export --out top.xlsx", "ends in .csv or .parquet"),
        ("export --out top.csv", "holds no freshrank data"),
        ("recommend u --time soon", "bad time"),
        ("recommend u --context home", "expected NAME=VALUE"),
        ("recommend u --url nowhere --brokers b", "only one of --url and --brokers"),
        ("recommend u --url http://localhost:port", "bad URL"),
        ("recommend u --url nowhere", "bad URL"),
        ("recommend u --url nowhere --data-dir d", "only one of --url and --data-dir"),
    ],
)
def test_a_mistake_gets_one_line_and_creates_nothing(freshrank, tmp_path, command, message):
    assert message in freshrank(*command.split()).mistake()
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_setting_in_the_file_is_named(freshrank, tmp_path):
    (tmp_path / "freshrank.toml").write_text("rankr = 'eta'")
    assert "unknown setting rankr; did you mean ranker?" in freshrank("serve").mistake()


def test_an_unknown_ranker_is_named(freshrank):
    assert "best" in freshrank("serve", "--port", 0, "--ranker", "best").mistake()
