import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.state import covisits
from freshrank.state.counters import HALF_LIVES, HITS, Counters
from freshrank.state.covisits import CELLS, Covisits
from tests.plain.counts import Decayed

KINDS, WEIGHTS = Counters().items["counts"].shape[1], len(covisits.HALF_LIVES)


@given(st.integers(0, 2**32))
def test_counters_and_trending_equal_plain_decayed_sums(seed):
    random, counters, plain, step = np.random.default_rng(seed), Counters(), Decayed(), 0
    counters.start(np.arange(1, 9))
    for events in random.integers(1, HALF_LIVES.min(), 6).tolist():
        rows, amounts = random.integers(0, 9, 5, np.int32), random.random((5, KINDS), np.float32)
        counters.add(rows, amounts, events, repeats=0)
        step += events
        for row, amount in zip(rows.tolist(), amounts, strict=True):
            plain.add(row, step, amount[:, None])
    expected = {row: plain.at(row, step, HALF_LIVES) for row in list(plain.added) if row}
    for row, counts in expected.items():
        fade = 0.5 ** ((step - counters.items["stamp"][row]) / HALF_LIVES)
        assert counters.items["counts"][row] * fade == pytest.approx(counts, rel=1e-4)
    assert not counters.items["counts"][0].any()
    for span, trending in enumerate(counters.overall["trending"]):
        assert trending[trending > 0].tolist() == sorted(expected, key=lambda row: -expected[row][HITS, span])


def followers(table, trigger, step):
    row = int(table.vocabulary.find(np.array([trigger]))[0])
    cells = range(row * CELLS, row * CELLS + table.triggers["filled"][row])
    fade = 0.5 ** ((step - table.triggers["base"][row]) / covisits.HALF_LIVES)
    return {
        int(table.cells["item"][c]): table.cells["weight"][c] * fade for c in cells if table.cells["item"][c]
    }


def follow(table, trigger, items, weight=1.0, step=0.0):
    weights = np.full((len(items), WEIGHTS), weight, np.float32)
    table.add(np.full(len(items), trigger), np.array(items, np.int32), weights, step)


@given(st.integers(0, 2**32), st.sampled_from([0.1, 30, 300]))
def test_covisits_equal_a_plain_dict_however_long_the_stream(seed, stride):
    random, table, plain, step = np.random.default_rng(seed), Covisits(100), Decayed(), 0.0
    for _ in range(6):
        step += stride * covisits.HALF_LIVES.min() * random.random()
        triggers, items = np.r_[1:4, random.integers(1, 4, 5)], random.integers(1, 7, 8, np.int32)
        weights = random.random((8, WEIGHTS), np.float32)
        table.add(triggers, items, weights, step)
        for trigger, item, weight in zip(triggers.tolist(), items.tolist(), weights, strict=True):
            plain.add((trigger, item), step, weight)
    found = {(t, item): weight for t in (1, 2, 3) for item, weight in followers(table, t, step).items()}
    assert found.keys() == plain.added.keys()
    for pair, weight in found.items():
        assert weight == pytest.approx(plain.at(pair, step, covisits.HALF_LIVES), rel=1e-3, abs=1e-6)


def test_a_full_trigger_keeps_its_heavy_followers():
    table = Covisits(10)
    follow(table, 5, [1, 2], weight=50.0)
    follow(table, 5, range(3, 3 * CELLS))
    kept = followers(table, 5, 0)
    assert len(kept) == CELLS and {1, 2} <= kept.keys()


def test_a_trigger_inherits_no_followers_from_an_evicted_one():
    table = Covisits(1)
    follow(table, 5, [1, 2, 3])
    follow(table, 6, [2])
    assert followers(table, 5, 0) == {}
    assert {item: weights.tolist() for item, weights in followers(table, 6, 0).items()} == {
        2: [1.0] * WEIGHTS
    }


def test_a_forgotten_item_leaves_every_count():
    table, counters, rows = Covisits(10), Counters(), np.int32([1, 2])
    follow(table, 5, rows)
    counters.start(rows)
    counters.add(rows, np.ones((2, KINDS), np.float32), 2, repeats=0)
    table.forget_items(rows[:1])
    counters.forget(rows[:1])
    assert list(followers(table, 5, 0)) == [2]
    assert not counters.items["counts"][1].any()
    assert set(counters.overall["trending"].ravel()) == set(counters.overall["newest"]) == {0, 2}
