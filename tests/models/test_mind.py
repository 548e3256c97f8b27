import numpy as np
import pytest
import torch

from freshrank.models.mind import Mind
from tests.models.support import (
    ROWS,
    SHORT,
    build,
    copy_of,
    repeated,
    requests,
    stirred,
    unpadded,
    with_other_item,
)

ON_EITHER_DEVICE = True
CATALOG = np.arange(1, ROWS["items"], dtype=np.int32)


@pytest.fixture(params=["mind", "youtube"])
def matcher(request):
    return request.param


@torch.no_grad()
def interests(mind, batch):
    return mind(batch).numpy()


def train(mind, batch, targets):
    offsets = np.where(np.c_[np.zeros(len(targets)), targets[:, None] == CATALOG], -1e4, 0).astype(np.float32)
    return mind.learn(mind.loss(batch, targets, CATALOG, offsets)[1].sum(), 0.002)


def test_padding_and_other_requests_change_nothing(matcher):
    mind, batch = stirred(Mind, matcher=matcher), requests([0, 1, 2, SHORT - 1, SHORT, 30], 40)
    together = interests(mind, batch)
    for r in range(6):
        assert interests(mind, unpadded(batch, r))[0] == pytest.approx(together[r], abs=1e-5)


def test_the_history_is_read_to_its_last_action_and_no_further(matcher):
    mind, batch = stirred(Mind, matcher=matcher), requests([SHORT + 2])
    usual = interests(mind, batch)
    read = [not np.array_equal(interests(mind, with_other_item(batch, p)), usual) for p in range(SHORT + 2)]
    assert read == [True] * SHORT + [False] * 2


@pytest.mark.parametrize(("length", "count"), [(0, 1), (1, 1), (3, 1), (4, 2), (8, 3), (16, 4), (500, 4)])
def test_a_longer_history_has_more_interests(length, count):
    found = interests(stirred(Mind, interests=4, matcher_history=16), requests([length]))[0]
    assert len(np.unique(found, axis=0)) == count
    assert np.linalg.norm(found, axis=1) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("length", [0, 1, SHORT])
def test_unknown_ids_train_without_moving_row_zero(matcher, length):
    mind, batch = build(Mind, matcher=matcher), requests([length])
    batch.items[:] = batch.actions[:] = batch.tokens[:] = 0
    assert train(mind, batch, np.int32([3]))
    assert not any(embedding["vector"][0].any() for embedding in mind.embeddings.values())


@torch.no_grad()
def test_one_candidate_alone_scores_as_among_many(matcher):
    mind = stirred(Mind, matcher=matcher)
    found = mind(requests([20]))
    alone = [mind.affinity(found, np.int32([[row]])).item() for row in CATALOG]
    assert alone == pytest.approx(mind.affinity(found, CATALOG[None])[0].tolist(), abs=1e-5)


def test_answers_repeat_and_survive_save_and_load(matcher):
    mind, batch, targets = stirred(Mind, matcher=matcher), requests([2, 20]), np.int32([5, 6])
    train(mind, batch, targets)
    copy = copy_of(mind, Mind, matcher=matcher)
    assert np.array_equal(interests(mind, batch), interests(mind, batch))
    for model in mind, copy:
        train(model, batch, targets)
    assert repeated(interests(copy, batch), interests(mind, batch))


def test_both_of_a_users_planted_interests_are_found(matcher):
    mind, random = build(Mind, matcher=matcher, matcher_history=16), np.random.default_rng(0)
    for step in range(80):
        batch = requests([16] * 32, seed=step)
        tastes = random.permuted(np.tile(np.arange(8), (32, 1)), axis=1)[:, :2]  # of 8 groups of 5 items
        drawn = np.take_along_axis(tastes, random.integers(0, 2, (32, 17)), 1) * 5 + random.integers(
            1, 6, (32, 17)
        )
        batch.items[:] = drawn[:, 1:]
        train(mind, batch, drawn[:, 0].astype(np.int32))
    with torch.no_grad():
        affinity = mind.affinity(mind(batch), np.tile(CATALOG, (32, 1))).numpy()
    groups = np.argsort(-affinity)[:, :10] // 5
    assert (groups[:, :, None] == tastes[:, None]).any(axis=2).mean() > 0.8
