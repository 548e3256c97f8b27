import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.learner.blending import descending
from freshrank.learner.match_training import RecentItems


@given(st.lists(st.integers(0, 40), max_size=70))
def test_the_chance_of_a_draw_counts_its_copies_among_the_recent_items(rows):
    recent, targets = RecentItems(), np.arange(1, 30, dtype=np.int32)
    recent.add(np.array(rows, np.int32))
    negatives, *chances = recent.draw(targets, 30, np.random.default_rng(0))
    known = [row for row in rows if 0 < row < 30]
    assert set(negatives) <= set(targets)
    for drawn, found in zip((targets, negatives), chances, strict=True):
        expected = [known.count(row) / max(1, len(known)) + 1 / 30 for row in drawn]
        assert np.exp(found) == pytest.approx(expected, rel=1e-5)


@given(st.lists(st.integers(-3, 3) | st.floats(-9, 9), max_size=300))
def test_the_order_of_logits_is_that_of_a_stable_sort(logits):
    logits = np.array(logits, np.float32)
    assert descending(logits).tolist() == np.argsort(-logits, kind="stable").tolist()
