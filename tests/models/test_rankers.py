"""The contract of every ranker in `RANKERS`."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from freshrank.models.din import LongMean
from freshrank.models.encoders import HammingAttention
from freshrank.models.loops import bags
from freshrank.models.ranker import RANKERS, Ranker
from freshrank.models.transact import TransAct
from freshrank.models.ubr import Bm25Attention
from tests.models.support import (
    LONG,
    SHORT,
    TOP_K,
    build,
    candidates,
    copy_of,
    repeated,
    requests,
    same,
    scores,
    stirred,
    trained_auc,
    unpadded,
    with_other_item,
)

ON_EITHER_DEVICE = True
every_ranker = pytest.mark.parametrize("name", RANKERS)
with_history = pytest.mark.parametrize("name", [name for name in RANKERS if RANKERS[name].encoders])


def rankers_with(*encoders):
    names = [name for name, recipe in RANKERS.items() if set(encoders) & set(recipe.encoders)]
    return pytest.mark.parametrize("name", names)


@every_ranker
def test_padding_and_other_requests_change_nothing(name):
    lengths = [0, 1, SHORT - 1, SHORT, SHORT + 1, SHORT + TOP_K, SHORT + TOP_K + 1, SHORT + LONG + 3]
    ranker, batch, slate = stirred(Ranker, ranker=name), requests(lengths, 40), candidates(len(lengths), 5)
    batch.items[:, -5:] = slate.items  # padding that would win any search
    together = scores(ranker, batch, slate)
    assert np.isfinite(together).all()
    for r in range(len(lengths)):
        assert same(scores(ranker, unpadded(batch, r), slate.take([r]))[0], together[r])


@every_ranker
def test_one_candidate_alone_scores_as_among_many(name):
    ranker, batch, slate = stirred(Ranker, ranker=name), requests([SHORT + LONG]), candidates(1, 2000)
    among = scores(ranker, batch, slate)
    for column in 0, 1000, 1999:
        assert same(scores(ranker, batch, slate.columns(np.array([[column]])))[0, 0], among[0, column])


@every_ranker
def test_requests_score_together_as_they_do_apart(name):
    shapes = [([SHORT + LONG], 7), ([0], 1), ([2], 300), ([3, SHORT + 9], 4)]
    pairs = [(requests(n, seed=each), candidates(len(n), each, each)) for n, each in shapes]
    pairs[1] = replace(pairs[1][0], tokens=pairs[1][0].tokens[:, :1]), pairs[1][1]
    ranker = stirred(Ranker, ranker=name)
    with torch.inference_mode():
        apart = [ranker(*pair) for pair in pairs]
        torch.testing.assert_close(ranker.together(pairs), apart, rtol=0, atol=2e-5)


@every_ranker
def test_attention_is_reported_for_the_actions_that_a_score_depends_on(name):
    lengths = [0, 2, SHORT + LONG + 2]
    ranker, batch, slate = stirred(Ranker, ranker=name), requests(lengths), candidates(3, 2)
    weights, usual = ranker.attended(batch, slate), ranker(batch, slate).engaged
    assert weights.shape == (3, 2, lengths[-1]) and (weights >= 0).all()
    assert weights.sum(-1) == pytest.approx(np.outer([0, 1, 1], [bool(RANKERS[name].encoders)] * 2), abs=1e-5)
    assert not ranker.attended(unpadded(batch, 0), slate.take([0])).size
    # No search reads an action's type, so a score moves with it only where the action was attended to.
    copies = batch.take(np.repeat(np.arange(3), lengths[-1]))
    copies.actions[np.tile(np.eye(lengths[-1], dtype=bool), (3, 1))] = 0
    changed = scores(ranker, copies, slate.take(np.repeat(np.arange(3), lengths[-1])))[..., 0]
    moved = np.abs(changed.reshape(3, -1, 2).transpose(0, 2, 1) - usual.detach().numpy()[..., None]) > 2e-6
    read = slice(SHORT) if LongMean in RANKERS[name].encoders else slice(None)  # it reads no types
    assert not moved[weights == 0].any() and moved[..., read][weights[..., read] > 0.01].all()


@every_ranker
def test_training_and_serving_compute_the_same_scores(name):
    ranker, inputs = stirred(Ranker, ranker=name), (requests([3, SHORT + LONG]), candidates(2, 5))
    assert same(ranker(*inputs).engaged.detach().numpy(), scores(ranker, *inputs)[..., 0])


@every_ranker
def test_the_short_history_is_read_to_its_last_action_and_no_further(name):
    ranker, batch, slate = (
        stirred(Ranker, ranker=name, long_history=0),
        requests([SHORT + 2]),
        candidates(1, 5),
    )
    usual = scores(ranker, batch, slate)
    read = [not same(scores(ranker, with_other_item(batch, p), slate), usual) for p in range(SHORT + 2)]
    assert read == [bool(RANKERS[name].encoders)] * SHORT + [False] * 2


@rankers_with(HammingAttention, LongMean, Bm25Attention)
def test_the_search_covers_the_long_history_from_end_to_end(name):
    ranker, slate = stirred(Ranker, ranker=name, top_k=1), candidates(1, 1)
    batch = requests([SHORT + LONG + 1])
    batch.items[:] = slate.items[0, 0] % 40 + 1
    usual = scores(ranker, batch, slate)
    for place, reached in (SHORT, True), (SHORT + LONG - 1, True), (SHORT + LONG, False):
        planted = replace(batch, items=batch.items.copy())
        planted.items[0, place] = slate.items[0, 0]
        assert same(scores(ranker, planted, slate), usual) != reached


@rankers_with(TransAct)
@pytest.mark.parametrize("layers", [1, 2])
def test_masked_actions_leak_through_neither_columns_nor_pooling(name, layers):
    ranker, batch, slate = (
        stirred(Ranker, ranker=name, transact_layers=layers),
        requests([SHORT]),
        candidates(1, 5),
    )
    batch.ages[0] = [1, 2, 3, 9000, 9001, 9002]
    blind = np.array([1000.0])
    usual = scores(ranker, batch, slate, blind)
    read = [not same(scores(ranker, with_other_item(batch, p), slate, blind), usual) for p in range(SHORT)]
    assert read == [False] * 3 + [True] * 3


@every_ranker
@pytest.mark.parametrize("length", [0, 1, SHORT + LONG])
def test_unknown_ids_score_and_train_without_moving_row_zero(name, length):
    ranker, batch, slate = (
        stirred(Ranker, ranker=name, transact_columns=4),
        requests([length]),
        candidates(1, 3),
    )
    for rows in batch.users, batch.tokens, batch.items, batch.actions, slate.items, slate.tokens:
        rows[:] = 0
    assert ranker.learn(ranker(batch, slate).engaged.sum(), 0.01)
    assert not any(embedding["vector"][0].any() for embedding in ranker.embeddings.values())


@every_ranker
def test_answers_repeat_and_survive_save_and_load(name):
    ranker, inputs = stirred(Ranker, ranker=name), (requests([2, SHORT + LONG]), candidates(2, 5))
    ranker.learn(ranker(*inputs).engaged.sum(), 0.01)
    copy = copy_of(ranker, Ranker, ranker=name)
    assert np.array_equal(scores(ranker, *inputs), scores(ranker, *inputs))
    for model in ranker, copy:  # the next step needs the optimizer's state too
        model.learn(model(*inputs).engaged.sum(), 0.01)
    assert repeated(scores(copy, *inputs), scores(ranker, *inputs))


@every_ranker
def test_a_history_is_gathered_once_however_many_candidates_there_are(name, monkeypatch):
    ranker, batch, gathered = stirred(Ranker, ranker=name), requests([SHORT + LONG]), []
    gather, sum_rows = bags.gather, bags.sum_rows

    def count(table, rows):
        if table is ranker.items["vector"]:
            gathered.append(rows.size)

    monkeypatch.setattr(bags, "gather", lambda table, rows: count(table, rows) or gather(table, rows))
    monkeypatch.setattr(
        bags, "sum_rows", lambda tables, rows: count(tables[0], rows[0]) or sum_rows(tables, rows)
    )
    if mirror := ranker.items.mirror:
        monkeypatch.setattr(
            mirror, "bag", lambda rows, bag=mirror.bag: gathered.append(rows.numel()) or bag(rows)
        )
    scores(ranker, batch, candidates(1, 500))
    pooled = ranker.pool.size if ranker.pool else 0
    assert 500 + SHORT * bool(ranker.encoders) <= sum(gathered) <= 500 + SHORT + LONG + pooled


@every_ranker
def test_the_papers_sizes_train_and_answer(name):
    eta = {"short_history": 48, "long_history": 1024, "top_k": 48}
    transact = {"short_history": 100, "transact_layers": 2, "transact_columns": 10, "dim": 32}
    fields = {"blocks": 3, "numbers_per_field": 1, "neighbours": 5}
    for sizes in eta, transact | fields:
        ranker, inputs = build(Ranker, ranker=name, **sizes), (requests([3, 1100]), candidates(2, 4))
        before = scores(ranker, *inputs)[..., 0].sum()
        assert ranker.learn(ranker(*inputs).engaged.sum(), 1e-4)
        assert scores(ranker, *inputs)[..., 0].sum() < before


def learned_auc(ranker, short_is_noise):
    """A user acts on even or on odd items and likes more of the same. Only the history tells which.

    No first-order signal exists, so a model sits on a plateau whose length depends on its seed.
    """

    def example(step):
        batch, slate = requests([SHORT + LONG] * 32, seed=step), candidates(32, 4, seed=1000 + step)
        parity, start = np.arange(32)[:, None] % 2, SHORT * short_is_noise
        batch.items[:, start:] = (batch.items[:, start:] - 1) // 2 * 2 + 2 - parity
        return batch, slate, slate.items % 2 == parity

    return trained_auc(ranker, example, 0.9)


@every_ranker
def test_a_signal_planted_in_an_id_and_a_number_is_learned(name):
    """Either alone gives an AUC of 0.84 at best."""
    ranker = build(Ranker, ranker=name)

    def example(step):
        slate = candidates(32, 4, seed=1000 + step)
        slate.numbers[..., 0] = np.random.default_rng(step).integers(0, 2, (32, 4)) * 2 - 1
        return requests([2] * 32, seed=step), slate, (slate.items % 2 == 0) & (slate.numbers[..., 0] > 0)

    assert trained_auc(ranker, example, 0.95) > 0.95


@with_history
def test_a_signal_planted_in_the_history_is_learned(name):
    assert learned_auc(build(Ranker, ranker=name), short_is_noise=False) > 0.85


@rankers_with(HammingAttention, LongMean, Bm25Attention)
def test_a_signal_planted_only_in_the_long_history_is_learned(name):
    assert learned_auc(build(Ranker, ranker=name), short_is_noise=True) > 0.8
