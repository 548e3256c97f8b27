import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.learner.guard import Guard
from freshrank.learner.metrics import Progress, auc
from tests.plain.counts import pairwise_auc

examples = st.lists(st.tuples(st.booleans(), st.integers(-3, 3), st.integers(0, 2)), min_size=1, max_size=40)


def columns(rows):
    return map(np.array, zip(*rows, strict=True))


@given(examples)
def test_auc_equals_a_count_of_pairs(rows):
    labels, scores, users = columns(rows)
    progress, expected = Progress(), pytest.approx(pairwise_auc(labels, scores))
    progress.add(users, labels, scores.astype(float))
    assert auc(labels, scores) == expected
    assert progress.summary()["auc"] == expected


@given(examples)
def test_per_user_auc_weighs_each_user_who_has_both_labels_by_their_examples(rows):
    labels, scores, users = columns(rows)
    areas = [(pairwise_auc(labels[users == u], scores[users == u]), sum(users == u)) for u in set(users)]
    defined = [(area, size) for area, size in areas if area is not None]
    expected = sum(a * n for a, n in defined) / sum(n for _, n in defined) if defined else None
    assert auc(labels, scores, users) == pytest.approx(expected)


def test_log_loss_and_calibration_follow_their_definitions():
    progress = Progress()
    assert set(progress.summary().values()) == {None}
    progress.add(np.zeros(2, int), np.array([True, False]), np.log([3.0, 1.0]))
    assert progress.summary()["log_loss"] == pytest.approx(-np.log(0.75 * 0.5) / 2)
    assert progress.summary()["calibration"] == pytest.approx(0.75 + 0.5)


def watch(guard, progress, examples, skill, offset=0.0):
    """Whether the guard held the weights after each step, for a model with this much skill."""
    random, held = np.random.default_rng(progress.count), []
    for _ in range(examples // 256):
        labels = random.random(256) < 0.3
        progress.add(np.zeros(256, int), labels, skill * labels + random.standard_normal(256) - 1 + offset)
        guard.check(progress, finite=True)
        held.append(guard.collapsed)
    return held


def test_the_guard_holds_a_model_whose_auc_collapsed_until_it_recovers():
    guard, progress = Guard(), Progress()
    assert not any(watch(guard, progress, 30_000, skill=1.5))
    assert watch(guard, progress, 3000, skill=0)[-1]
    assert not watch(guard, progress, 3000, skill=1.5)[-1]


def test_the_guard_accepts_data_that_has_become_unpredictable_for_good():
    guard, progress = Guard(), Progress()
    watch(guard, progress, 30_000, skill=1.5)
    assert not any(watch(guard, progress, 80_000, skill=0)[-20:])


def test_the_guard_holds_a_model_that_is_sure_and_wrong():
    assert watch(Guard(), Progress(), 3000, skill=1.5, offset=8)[-1]


def test_the_guard_forgives_one_step_that_is_not_finite_but_not_a_run():
    guard, progress = Guard(), Progress()
    for finite in [False, True] * 10:
        guard.check(progress, finite)
        assert not guard.collapsed
    for _ in range(10):
        guard.check(progress, finite=False)
    assert guard.collapsed
