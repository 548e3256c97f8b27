"""Runs what the README, the tutorial and the architecture page tell a reader to type."""

import csv
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from freshrank.models.recipes import RANKERS
from tests.stream.rigs import PATIENCE, environment, free_port

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
SERVING = "{} & until curl -sf localhost:8000/ready; do kill -0 $! && sleep 0.2; done"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run(script, folder):
    """Its output. Only the port differs from what a reader would get."""
    port = str(free_port())
    script = script.replace("localhost:8000", f"localhost:{port}").replace("curl -sS", "curl -fsS")
    with (output := folder / "output").open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=folder,
            env=environment(FRESHRANK_PORT=port, no_proxy="localhost"),
            stdout=file,
            start_new_session=True,
        )
        try:
            assert shell.wait(PATIENCE) == 0, output.read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    return output.read_text()


def test_the_tutorial(tmp_path):
    output = run("\n".join(blocks("docs/tutorial.md", "sh")), tmp_path)
    assert '"accepted":2' in output and "Beret" in output
    with (tmp_path / "top.csv").open() as file:
        assert {row["user"] for row in csv.DictReader(file)} == {"u1", "u2", "u3"}


def test_the_readmes_commands(tmp_path):
    """`make packages` runs the install, and tests/stream/test_compose.py what compose would start."""
    start, own_log, _compose = blocks("README.md", "sh")
    install, demo = (line.partition("#")[0].strip() for line in start.splitlines())
    assert install == "pip install ."
    (tmp_path / "my-log.csv").write_text("user,item\n" + "".join(f"u{n % 5},i{n % 23}\n" for n in range(40)))
    learn, ask, serve, call = (line.partition("#")[0].strip() for line in own_log.splitlines())
    lines = [
        SERVING.format(f"{demo} --events 300"),
        "curl -sS -H 'Accept: text/html' localhost:8000/",
        "kill $! && wait",
        learn,
        ask,
        SERVING.format(serve),
        call,
    ]
    output = run("\n".join(lines).replace("USER", "u1"), tmp_path)
    assert "A simulated shop" in output and "<title>" in output and '{"items":[{"item":"i' in output


@pytest.mark.parametrize("page", ["README.md", "docs/architecture.md"])
def test_the_python_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(page, "python")
    try:
        exec(example, {})
    finally:
        RANKERS.pop("last-item", None)
    assert "Scored(item=" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.+)$", file.read_text(), re.MULTILINE)
            assert heading in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}, (
                heading
            )
