import json
import signal
import sys
from dataclasses import dataclass

import pytest

from freshrank.cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def mistake(self):
        """The one line that a mistake gets."""
        [line] = [line for line in self.err.splitlines() if line != "Reading the log"]
        assert self.code != 0 and self.out == ""
        return line


@pytest.fixture
def freshrank(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, which saves loading torch each time, and in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["freshrank", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Result(stopped.value.code or 0, *capsys.readouterr())

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def write_log(tmp_path):
    def write(name, count, start=1_700_000_000):
        rows = [
            f"u{n % 9},i{n * 7 % 40},{'skip' if n % 2 else 'click'},{start + 10 * n}\n" for n in range(count)
        ]
        (tmp_path / name).write_text("".join(["user,item,action,time\n", *rows]))
        return tmp_path / name

    return write
