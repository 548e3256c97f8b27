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
