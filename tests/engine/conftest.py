import shutil

import pytest

from freshrank import Engine
from tests.engine.support import CATALOG, tastes


@pytest.fixture
def open_engine(tmp_path):
    """Opens an engine on a folder of this name, and closes it after the test."""
    engines = []

    def opened(name="data", **settings):
        engines.append(Engine(tmp_path / name, **settings))
        return engines[-1]

    yield opened
    for engine in engines:
        engine.close()


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with Engine(folder, batch_size=64) as engine:
        engine.put_items(CATALOG)
        engine.ingest(tastes(3000))
        engine.flush()
    return folder


@pytest.fixture
def open_trained(open_engine, trained_folder, tmp_path):
    """As `open_engine`, but a new folder starts as a copy of one that has learned `tastes(3000)`."""

    def opened(name="data", **settings):
        if not (tmp_path / name).exists():
            shutil.copytree(trained_folder, tmp_path / name)
        return open_engine(name, **settings)

    return opened


@pytest.fixture
def trained(open_trained):
    return open_trained()
