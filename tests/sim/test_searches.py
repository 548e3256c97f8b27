"""Each compiled search, and full attention, against a plain version."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from freshrank.models.ranker import Ranker
from freshrank.retrieval.postings import Postings, invert, posted_top_k, scan_top_k
from freshrank.retrieval.products import product_top_k
from freshrank.state.tokens import category_id
from tests.models.support import SHORT, candidates, requests, stirred
from tests.plain.searches import by_category, by_product

seeds, widths, ks = st.integers(0, 2**32 - 1), st.integers(0, 90), st.integers(1, 12)


@given(seeds, widths, ks, st.integers(2, 11))
def test_the_product_search_finds_the_largest_and_breaks_ties_by_recency(seed, width, k, dim):
    random = np.random.default_rng(seed)
    vectors = random.integers(-8, 9, (30, dim)).astype(np.float32) / 4  # their products are exact
    vectors[0] = 0
    history, slate = random.integers(0, 30, (3, width), np.int32), random.integers(0, 30, (3, 4), np.int32)
    eligible = random.random((3, width)) < random.random((3, 1))
    assert product_top_k(vectors, history, eligible, slate, k).tolist() == [
        [by_product(vectors, history[r], eligible[r], row, k) for row in slate[r]] for r in range(3)
    ]


@given(seeds, widths, ks)
def test_the_scan_finds_the_latest_of_the_category(seed, width, k):
    random = np.random.default_rng(seed)
    categories, wanted = random.integers(-2, 3, (3, width)), random.integers(-3, 4, (3, 4))
    lengths = random.integers(0, width + 1, 3, np.int32)
    assert scan_top_k(categories, lengths, wanted, k).tolist() == [
        [by_category(categories[r], np.arange(width) < lengths[r], one, k) for one in wanted[r]]
        for r in range(3)
    ]


@given(seeds, widths, ks)
def test_the_inverted_index_finds_the_latest_that_were_indexed_and_can_be_seen(seed, width, k):
    random, postings = np.random.default_rng(seed), Postings()
    categories, wanted = random.integers(-2, 3, (3, width)), random.integers(-3, 4, (3, 4))
    serials = np.array([1000 + random.permutation(width) for _ in range(3)])  # late events mix them
    indexed, eligible = random.random((2, 3, width)) < random.random((2, 3, 1)) ** 0.3
    for user in range(3):
        postings.put(user, invert(categories[user, indexed[user]][::-1], serials[user, indexed[user]][::-1]))
    copy = Postings()
    copy.load(postings.changes() or postings.dump())
    assert posted_top_k(*copy.gather(range(3)), serials, eligible, wanted, k).tolist() == [
        [by_category(categories[r], indexed[r] & eligible[r], one, k) for one in wanted[r]] for r in range(3)
    ]


def test_an_items_category_is_the_first_of_its_category_attribute_alone():
    hats = category_id({"category": "hats"})
    assert hats == category_id({"brand": "acme", "category": ["Hats", "wool"]}) != 0
    assert hats != category_id({"category": ["wool", "hats"]})
    assert category_id({"brand": "hats"}) == category_id({"category": []}) == 0


@pytest.mark.parametrize("name", ["eta", "eta-stale", "eta-dot", "sim-hard", "sim-soft"])
def test_full_attention_scores_and_learns_as_a_search_that_keeps_everything(name):
    batch, slate = requests([0, SHORT, SHORT + 1, 30, 40, 90, 150, 200]), candidates(8, 3)
    full, searching = (
        stirred(Ranker, ranker=ranker, long_history=150, top_k=150) for ranker in ("full-attention", name)
    )
    for ranker in full, searching:
        ranker.logits = ranker(batch, slate).engaged
        ranker.logits.square().sum().backward()
    assert torch.allclose(full.logits, searching.logits, atol=1e-5)
    for one, other in zip(full.parameters(), searching.parameters(), strict=True):
        assert torch.allclose(one.grad, other.grad, atol=1e-3)
    (rows, sums), (other_rows, other_sums) = full.items.gradients(), searching.items.gradients()
    assert np.allclose(sums[np.argsort(rows)], other_sums[np.argsort(other_rows)], atol=1e-3)
