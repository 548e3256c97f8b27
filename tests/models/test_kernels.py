"""Each compiled operation against torch's own, in values and in gradients."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from torch import nn
from torch.nn.functional import linear, normalize

from freshrank.models import affine as affine_module
from freshrank.models.affine import affine, product
from freshrank.models.cosines import nearest_cosines, unit
from freshrank.models.mind import Mind, _squash
from freshrank.models.norms import normed_sum
from freshrank.models.ranker import Ranker
from freshrank.models.recipes import RANKERS
from freshrank.models.transformer import SelfAttention
from freshrank.retrieval import lanes
from freshrank.retrieval.lanes import LANES
from tests.models.support import candidates, requests, stirred
from tests.models.test_fast_paths import assert_same_values_and_gradients, normal, randomised, seeds

# On both sides of a register's width, a tile's rows, and the kernel's blocks.
sizes = st.sampled_from([1, 2, 7, 8, 9, 16, 17, 33, 257, 530])


@pytest.fixture(autouse=True, scope="module")
def always_compiled():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(affine_module, "_LEAST_TRAINED", 1)
        yield


@given(seeds, sizes, sizes, sizes, st.booleans(), st.booleans())
def test_a_product_of_any_layout(seed, rows, depth, columns, turn_left, turn_right):
    random = np.random.default_rng(seed)
    left = normal(random, 2, depth, rows).mT if turn_left else normal(random, 2, rows, depth + 1)[..., 1:]
    right = normal(random, 2, columns, depth).mT if turn_right else normal(random, 2, depth, columns)
    assert_same_values_and_gradients(product(left, right), left @ right, [left, right], random)


@given(seeds, sizes, sizes)
def test_a_dense_layer(seed, inputs, outputs):
    random = np.random.default_rng(seed)
    parts = [normal(random, 3, 7, inputs), normal(random, outputs, inputs), normal(random, outputs)]
    assert_same_values_and_gradients(affine(*parts), linear(*parts), parts, random)
    with torch.no_grad():
        torch.testing.assert_close(affine(*parts), linear(*parts), rtol=1e-3, atol=2e-4)


@given(seeds, st.sampled_from([3, 16, 48, 99]))
def test_a_residual_and_its_norm(seed, width):
    random = np.random.default_rng(seed)
    norm, x, residual = randomised(nn.LayerNorm(width), random), *normal(random, 2, 4, 5, width)
    fast, slow = normed_sum(norm, x, residual), norm(x + residual)
    assert_same_values_and_gradients(fast, slow, [x, residual, *norm.parameters()], random)


@given(seeds, st.sampled_from([2, 32, 64, 70]), st.integers(1, 11))
def test_unit_vectors_and_their_nearest_interests(seed, dim, count):
    random = np.random.default_rng(seed)
    interests, items = normal(random, count, 3, dim), normal(random, 20, dim)
    items.data[0], items.data[1] = 0, 1e-5 * items.data[1]
    slow = (interests @ normalize(items, dim=-1, eps=1e-3).T).max(1).values
    assert_same_values_and_gradients(
        nearest_cosines(interests, unit(items)), slow, [interests, items], random
    )


@given(seeds, st.integers(1, 10))
def test_attention_among_fields(seed, fields):
    random = np.random.default_rng(seed)
    attention, x = randomised(SelfAttention(16, 2), random), normal(random, 2, 3, fields, 16)
    fast, slow = attention(x, x), attention(x, x, torch.zeros(fields))
    assert_same_values_and_gradients(fast, slow, [x, *attention.parameters()], random)


def test_mapping_the_capsules_equals_mapping_every_action():
    mind, batch = stirred(Mind), requests([40])
    routing, (items, actions, buckets, _) = mind.history, batch.latest(mind.length)
    behaviours = normalize(mind.items(items), dim=-1, eps=1e-3)
    behaviours = behaviours + 0.3 * routing.bilinear(behaviours)
    counts = (routing.places + (routing.actions(actions) + routing.ages(buckets))[..., 0]).exp()[:, None]
    logits = routing.starting_logits[None]
    for _ in range(3):
        capsules = _squash((logits.softmax(1) * counts) @ behaviours)
        logits = logits + capsules @ behaviours.mT
    torch.testing.assert_close(
        routing(routing.prepare(batch), mind.vectors)[0], capsules, rtol=1e-3, atol=1e-5
    )


@pytest.mark.parametrize("name", RANKERS)
def test_serving_many_candidates_on_one_thread_scores_as_training_on_two(name):
    """Two threads leave products and norms to torch, and training leaves DIN's activations to it."""
    ranker, inputs = stirred(Ranker, ranker=name), (requests([60]), candidates(1, 37))
    with torch.inference_mode():
        served = ranker(*inputs)
    torch.set_num_threads(2)
    torch.testing.assert_close(served, ranker(*inputs), rtol=1e-3, atol=1e-4)


def test_exp_and_log_are_right_to_single_precision():
    @njit
    def both(powers, numbers):
        for at in range(0, len(powers), LANES):
            lanes.store(powers, at, lanes.exp(lanes.load(powers, at, LANES)))
        return powers, np.array([lanes.log(number) for number in numbers])

    powers = np.r_[np.linspace(-59, 59, 797), -1e9, -np.inf, np.nan].astype(np.float32)
    numbers = np.geomspace(1e-30, 1e30, 999, dtype=np.float32)
    found = both(powers.copy(), numbers)
    np.testing.assert_allclose(found[0], np.exp(powers.astype(float)), rtol=5e-7)
    np.testing.assert_allclose(found[1], np.log(numbers.astype(float)), rtol=3e-7, atol=2e-7)
