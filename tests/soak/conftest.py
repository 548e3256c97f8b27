import shutil
import subprocess
from contextlib import ExitStack, closing, suppress
from itertools import count

import pytest

from tests.soak.processes import BUSY, Command


@pytest.fixture
def command(tmp_path):
    """Makes a command that has yet to start. None outlives the test."""
    numbers = count()
    with ExitStack() as made:
        yield lambda *arguments: made.enter_context(
            closing(Command(tmp_path / f"{arguments[0]}-{next(numbers)}.log", *arguments, *BUSY))
        )


class Disk:
    """A file system in memory, too small at first for RocksDB to set space aside for its log."""

    def __init__(self, path):
        self.path = path

    def fill(self, but=0):
        with suppress(OSError), (self.path / "filler").open("ab") as filler:  # others write too
            filler.write(bytes(max(0, shutil.disk_usage(self.path).free - but)))

    def free(self):
        subprocess.run(["mount", "-o", "remount,size=512m", self.path], check=True)


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", path], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("a full disk needs the right to mount a tmpfs")
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)
