import pytest

from freshrank import Engine
from freshrank.events import Unavailable
from freshrank.state.store import Store


def test_an_item_whose_commit_failed_and_then_landed_with_another_write_is_served(tmp_path, monkeypatch):
    def failing(*_, **__):
        raise OSError("disk full")

    with Engine(tmp_path, background=True) as engine:
        with monkeypatch.context() as patch, pytest.raises(Unavailable, match="disk full"):
            patch.setattr(Store, "commit", failing)
            engine.put_items([{"item": "hat"}])
        engine.ingest([{"user": "ann", "item": "boots"}])
        engine.flush()
        assert [scored.item for scored in engine.match("ann").items] == ["hat"]
