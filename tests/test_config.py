import pytest

from freshrank.config import load_settings
from freshrank.events import FreshrankError


def test_a_mistyped_variable_is_named_and_a_foreign_one_is_left_alone(monkeypatch):
    monkeypatch.setenv("FRESHRANK_SERVICE_HOST", "10.0.0.1")
    monkeypatch.setenv("FRESHRANK_RANKER", "eta")
    assert load_settings().ranker == "eta"
    monkeypatch.setenv("FRESHRANK_JOIN_WINDOWS", "5")
    with pytest.raises(FreshrankError, match="did you mean FRESHRANK_JOIN_WINDOW"):
        load_settings()


def test_a_table_comes_whole_from_the_source_that_wins(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "freshrank.toml").write_text('dim = 8\n[variants.a]\nranker = "din"')
    assert list(load_settings().variants) == ["a"]
    monkeypatch.setenv("FRESHRANK_VARIANTS", '{"b": {"ranker": "eta"}}')
    assert list(load_settings().variants) == ["b"]
    ended = load_settings(variants={})
    assert (ended.variants, ended.dim, ended.model_fields_set) == ({}, 8, {"dim", "variants"})
