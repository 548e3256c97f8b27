from itertools import count

import pytest

from freshrank.state.store import Store


@pytest.fixture
def store(tmp_path):
    opened = Store(tmp_path / "store")
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def fresh_key(tmp_path_factory):
    """Gives a store and an unused key in it, so that each hypothesis example need not open its own."""
    opened, numbers = Store(tmp_path_factory.mktemp("store")), count()
    yield lambda: (opened, next(numbers).to_bytes(4, "big"))
    opened.close()
