import tempfile
from types import SimpleNamespace

import pytest

from freshrank.stream.logs.reader import LogOptions, open_log


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    """Reads a log, given as its content or as a list of paths, to the end."""

    def read(log, **options):
        with open_log(log if isinstance(log, list) else [write(log)], LogOptions(**options)) as opened:
            events = [event for batch in opened.events() for event in batch]
            return SimpleNamespace(
                summary=opened.summary,
                events=events,
                rows=[(event.user, event.item, event.action, event.time) for event in events],
                items={item.item: item for batch in opened.items() for item in batch},
                profiles={one.user: one.attributes for batch in opened.profiles() for one in batch},
            )

    return read
