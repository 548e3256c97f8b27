import shutil
from functools import cache

import pytest

from freshrank import Engine
from freshrank.learner.offline_index import build_offline
from tests.sim.support import CATALOG, SIZES, feed, traffic


def stock(engine):
    engine.put_items(CATALOG)
    feed(engine, traffic(200))


@pytest.fixture(scope="session")
def stocked_folder(tmp_path_factory):
    @cache
    def folder(ranker):
        with Engine(path := tmp_path_factory.mktemp(ranker), ranker=ranker, **SIZES) as engine:
            stock(engine)
        return path

    return folder


@pytest.fixture
def open_shop(tmp_path, stocked_folder):
    """Opens an engine on a folder of this name. A new one gets the catalog and some traffic."""
    engines = []

    def opened(ranker, name="data", **settings):
        if not settings and not (tmp_path / name).exists():
            shutil.copytree(stocked_folder(ranker), tmp_path / name)
        new = not (tmp_path / name).exists()
        engines.append(engine := Engine(tmp_path / name, ranker=ranker, **SIZES | settings))
        if new:
            stock(engine)
        return engine

    yield opened
    for engine in engines:
        engine.close()


@pytest.fixture
def rebuild(tmp_path):
    """What `freshrank index` does, and then the engine's next tick."""

    def build(engine):
        engine.checkpoint()
        assert build_offline(tmp_path / "data", engine.settings)["built"]
        engine.flush()

    return build
