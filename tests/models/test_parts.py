"""The ablations, and each part's fast path against a plain version."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from freshrank.models import ubr
from freshrank.models.activations import Dice
from freshrank.models.baselines import sum_of_pairs
from freshrank.models.bm25 import item_values
from freshrank.models.mind import Mind
from freshrank.models.pool import Pool
from freshrank.models.ranker import Ranker
from freshrank.models.transformer import SelfAttention
from tests.models.support import SHORT, candidates, requests, same, scores, stirred, with_other_item
from tests.models.test_fast_paths import assert_same_values_and_gradients, normal, randomised


def slate_and_history():
    return requests([SHORT, 0, 20]), candidates(3, 4)


@pytest.mark.parametrize("timed", [True, False])
def test_ages_count_only_with_time_embeddings(timed):
    ranker, (batch, slate) = stirred(Ranker, time_embeddings=timed), slate_and_history()
    assert (
        same(scores(ranker, replace(batch, ages=99 * batch.ages), slate), scores(ranker, batch, slate))
        != timed
    )


@pytest.mark.parametrize("fusion", ["concatenate", "append"])
@pytest.mark.parametrize(("columns", "pooling"), [(0, "max"), (0, "mean"), (4, "none"), (4, "max")])
def test_each_kind_of_transact_reads_exactly_the_unmasked_actions(fusion, columns, pooling):
    sizes = {"transact_fusion": fusion, "transact_columns": columns, "transact_pooling": pooling}
    ranker, batch, slate = stirred(Ranker, transact_layers=2, **sizes), requests([5], SHORT), candidates(1, 3)
    batch.ages[0], blind = [1, 2, 9000, 9001, 9002, 9003], np.array([1000.0])
    usual = scores(ranker, batch, slate, blind)
    read = [not same(scores(ranker, with_other_item(batch, p), slate, blind), usual) for p in range(SHORT)]
    assert read == [False, False, True, True, True, False]


@pytest.mark.parametrize("length", [1, 4])
def test_appending_a_candidate_equals_attention_over_its_own_list(length):
    random = np.random.default_rng(length)
    attention, actions, own = (
        randomised(SelfAttention(8, 2), random),
        normal(random, 1, 4, 8),
        normal(random, 1, 3, 8),
    )
    lists = torch.cat([own[:, :, None], actions[:, None].expand(-1, 3, -1, -1)], 2)
    barred = (torch.arange(5) > length)[None] * -1e9
    fast, slow = attention.appended(actions, own, barred[:, 1:]), attention(lists, lists, barred[:, None])
    assert_same_values_and_gradients(fast, slow, [actions, own], random)


@pytest.mark.parametrize("activation", ["dice", "prelu"])
def test_the_activation_unit_equals_an_mlp_on_each_pair(activation):
    ranker, batch, slate = (
        stirred(Ranker, ranker="din", activation=activation),
        requests([SHORT]),
        candidates(1, 3),
    )
    unit, (items, actions, buckets, _) = ranker.encoders[0], batch.latest(SHORT)
    assert isinstance(unit.activation, Dice) == (activation == "dice")
    history = (ranker.items(items) + ranker.actions(actions) + ranker.ages(buckets))[0]
    for own, fast in zip(
        ranker.items(slate.items)[0], ranker.fields(batch, slate).encoded[0][0], strict=True
    ):
        pairs = torch.cat([history, own.expand_as(history), history * own], -1)
        torch.testing.assert_close(fast, (unit.second(unit.activation(unit.first(pairs))) * history).sum(0))


def test_dice_follows_its_inputs_but_not_padding_or_a_refused_step():
    dice, x = Dice(1), torch.tensor([[2.0], [6.0], [99.0]])
    for taken in [True, False] * 200:
        dice(x if taken else -x, torch.tensor([True, True, False]))
        dice.after_step(taken)
    assert [dice.statistics[name][0] for name in ("mean", "variance")] == pytest.approx([4, 4], abs=0.01)


def test_lr_is_additive_in_the_request_and_the_candidate_and_linear_in_numbers():
    ranker, batch, slate = stirred(Ranker, ranker="lr"), requests([1, 5, 9]), candidates(1, 4).take([0, 0, 0])
    low, usual, high = (scores(ranker, batch, replace(slate, numbers=n * slate.numbers)) for n in (0, 1, 2))
    assert same(usual[0] - usual[0, 0], usual[1] - usual[1, 0])
    assert same(high - usual, usual - low) and not same(high, usual)


def test_the_factorization_machine_sums_each_pair_once():
    stack = normal(np.random.default_rng(0), 5, 3)
    torch.testing.assert_close(sum_of_pairs(stack), (stack @ stack.T).triu(1).sum())


def test_autoints_maps_are_distributions_over_fields():
    ranker = stirred(Ranker, ranker="autoint", blocks=2)
    maps, count = (
        ranker.interaction.attention_maps(ranker.fields(*slate_and_history())),
        ranker.interaction.stack.count,
    )
    assert maps.shape == (3, 4, 2, 2, count, count)
    assert maps.sum(-1).numpy() == pytest.approx(1, abs=1e-5)


def plain_bm25(documents, query, weights, floor):
    total = np.zeros(len(documents))
    for value, weight in zip(query, weights, strict=True):
        has = (documents == value).any(axis=1) & (value != 0)
        total += weight * has * np.log(floor + (len(has) - has.sum() + 0.5) / (has.sum() + 0.5))
    return total


def test_the_pools_search_equals_plain_bm25_over_its_latest_earlier_examples():
    pool, batch, shown = Pool(30), requests([1] * 40), candidates(40, 1)
    batch.tokens[:], shown.tokens[..., 1] = 0, 0
    for part in np.split(np.arange(40), 2):
        pool.add(batch.take(part), shown.take(part), part % 2 == 0, part * 1.0)
    examples = np.c_[-batch.users, item_values(shown.items, shown.tokens)[:, 0]]
    for query, rows in zip(examples, pool.search(batch, shown, np.full(40, 35.0), 4)[:, 0], strict=True):
        plain = plain_bm25(examples[10:35], query, np.ones(4), 0)
        assert plain[pool["known"][rows].astype(int) - 10] == pytest.approx(np.sort(plain)[:-5:-1], abs=1e-4)


def test_ubrs_search_equals_plain_bm25_and_its_choice_of_fields_learns():
    random = np.random.default_rng(0)
    documents, queries = (random.integers(1, 5, (*s, 3)) + np.array([0, 64, 128]) for s in [(20,), (1, 6)])
    weights = random.random((1, 6, 3), np.float32)
    found, gains = ubr._search(documents, np.array([0, 20]), queries, weights, 4)
    for c in range(6):
        plain = plain_bm25(documents, queries[0, c], weights[0, c], 1)
        for fast in plain[found[0, c]], gains[0, c] @ weights[0, c]:
            assert fast == pytest.approx(np.sort(plain)[:-5:-1], abs=1e-4)
    ranker = stirred(Ranker, ranker="ubr")
    ranker(*slate_and_history()).engaged.sum().backward()
    assert ranker.encoders[1].narrow.weight.grad.any()


def test_label_aware_attention_runs_from_the_mean_of_the_interests_to_the_nearest():
    one, other = torch.eye(2)
    interests, cosines = torch.stack([one, other, one])[None], torch.tensor([[[0.2], [0.6], [0.2]]])
    found = [stirred(Mind, interest_power=p)._attended(interests, cosines).item() for p in (0, 100, None)]
    assert found == pytest.approx([0.4, 0.6, 0.6])
