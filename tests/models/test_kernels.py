"""Each compiled operation against torch's own, in values and in gradients."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from torch.nn.functional import linear, normalize

from freshrank.models.affine import affine, product
from freshrank.models.cosines import cosines_with, squash, unit
from freshrank.models.inputs import TIME_BUCKETS
from freshrank.models.interaction import Tower
from freshrank.models.loops.losses import hard_losses
from freshrank.models.loops.transact import columns_and_max
from freshrank.models.mind import Mind
from freshrank.models.ranker import Ranker
from freshrank.models.recipes import RANKERS
from freshrank.models.transact import Block
from freshrank.models.transformer import PostNorm, SelfAttention
from freshrank.retrieval import lanes
from freshrank.retrieval.lanes import LANES
from freshrank.retrieval.powers import exp, log
from tests.models.support import candidates, requests, stirred
from tests.models.test_fast_paths import assert_same_values_and_gradients, normal, randomised, seeds

# On both sides of a register's width, a tile's rows, and the kernel's blocks.
sizes = st.sampled_from([1, 2, 7, 8, 9, 16, 17, 33, 257, 530])


def by_tensors(compute):
    """On two threads, the models leave their sums to torch."""
    torch.set_num_threads(2)
    try:
        return compute()
    finally:
        torch.set_num_threads(1)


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


@given(seeds, st.sampled_from([3, 16, 48, 99]), st.sampled_from([1, 24, 25, 70]))
def test_norms_and_feed_forward(seed, width, tokens):
    random = np.random.default_rng(seed)
    finish, x = randomised(PostNorm(width), random), normal(random, 2, tokens, width)
    assert_same_values_and_gradients(
        finish(x), by_tensors(lambda: finish(x)), [x, *finish.parameters()], random
    )


@given(seeds, st.sampled_from([1, 5, 16, 35]), st.sampled_from([2, 8, 11]), st.integers(1, 3))
def test_transacts_first_layer(seed, length, dim, count):
    random = np.random.default_rng(seed)
    block, parts = (
        randomised(Block(3 * dim), random),
        [normal(random, 3, length, 2 * dim), normal(random, 3, count, dim)],
    )
    barred = (torch.arange(length) >= torch.tensor([[1], [length // 2 + 1], [length]])) * -1e9
    fast, slow = block.factored(*parts, barred), by_tensors(lambda: block.factored(*parts, barred))
    assert_same_values_and_gradients(fast, slow, [*parts, *block.parameters()], random)


@given(seeds, st.integers(0, 3), st.sampled_from([3, 16, 35]))
def test_transacts_output(seed, columns, width):
    random = np.random.default_rng(seed)
    tokens, present = (
        normal(random, 3, 2, 5, width),
        torch.from_numpy(random.random((3, 5)) < [[0], [0.5], [1]]),
    )
    mask = present[:, None, :, None]
    pooled = tokens.masked_fill(~mask, -1e9).amax(2) * mask.any(2)
    slow = 0.25 * torch.cat([(tokens * mask)[:, :, :columns].flatten(2), pooled], -1)
    assert_same_values_and_gradients(columns_and_max(tokens, present, columns, 0.25), slow, [tokens], random)


@given(seeds, st.sampled_from([4, 30, 64]), sizes, st.sampled_from([1, 2, 9]))
def test_a_tower_of_two_layers(seed, hidden, inputs, count):
    random = np.random.default_rng(seed)
    tower, x = (
        randomised(Tower(SimpleNamespace(hidden=hidden), inputs), random),
        normal(random, 2, count, inputs),
    )
    fast, slow = (torch.cat(mixed, -1) / inputs**0.5 for mixed in (tower(x), by_tensors(lambda: tower(x))))
    assert_same_values_and_gradients(fast, slow, [x, *tower.parameters()], random)


def plain_squash(vectors):
    square = vectors.square().sum(-1, keepdim=True)
    return vectors * (square + 1e-9).sqrt() / (1 + square)


@given(seeds, st.sampled_from([2, 32, 70]), st.sampled_from([1, 64, 150]))
def test_lengths_and_cosines(seed, dim, count):
    random = np.random.default_rng(seed)
    table, queries = normal(random, 20, dim), normal(random, 2, 3, dim).detach()
    table.data[0], table.data[1] = 0, 1e-5 * table.data[1]
    units, rows = normalize(table, dim=-1, eps=1e-3), random.integers(0, 20, (2, count), np.int32)
    found = cosines_with(queries.numpy(), table.detach().numpy(), rows)
    np.testing.assert_allclose(found, queries @ units.detach()[rows.astype(int)].mT, atol=1e-5)
    assert_same_values_and_gradients(unit(table), units, [table], random)
    assert_same_values_and_gradients(squash(table), plain_squash(table), [table], random)


@given(
    seeds, st.sampled_from([2, 64, 70]), st.integers(1, 19), st.sampled_from([1, 15, 40]), st.integers(1, 4)
)
def test_the_sampled_softmax(seed, dim, count, negatives, most):
    random = np.random.default_rng(seed)
    parts = interests, own, others = [
        normal(random, *shape, dim) for shape in ([count, most], [count], [negatives])
    ]
    offsets = random.choice(np.float32([-1e4, 0, 2]), (count, 1 + negatives))
    offsets[:, 0] = 1
    cosines = torch.cat([interests @ own[..., None], interests @ others.T], 2).amax(1)
    slow = -(0.3 * cosines + torch.from_numpy(offsets)).log_softmax(1)[:, 0]
    assert_same_values_and_gradients(
        hard_losses(interests, torch.cat([own, others]), offsets, 0.3), slow, parts, random
    )


@pytest.mark.parametrize(
    "shape",
    [{"blocks": 3}, {"dim": 6, "attention_heads": 3, "numbers_per_field": 5}, {"numbers_per_field": 100}],
    ids=str,
)
def test_autoint_serves_what_it_trains(shape):
    ranker, inputs = stirred(Ranker, ranker="autoint", **shape), (requests([9]), candidates(1, 70))
    with torch.inference_mode():
        served = ranker(*inputs)
    torch.testing.assert_close(served, ranker(*inputs), rtol=1e-3, atol=1e-4)


def test_routing_is_the_same_in_tensor_operations():
    mind, batch = stirred(Mind), requests([0, 1, 3, 4, 9, 16, 40])
    mind.history.places.data[1] = 9  # past the most that an action can count
    direction, found = normal(np.random.default_rng(0), *mind(batch).shape).detach(), []
    for interests_of in mind, lambda batch: by_tensors(lambda: mind(batch)):
        interests = interests_of(batch)
        mind.zero_grad(set_to_none=False)
        interests.backward(direction)
        sparse = [table.gradients()[1] for table in mind.embeddings.values()]
        found.append([interests, *sparse, *(weights.grad.clone() for weights in mind.parameters())])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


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
        capsules = plain_squash((logits.softmax(1) * counts) @ behaviours)
        logits = logits + capsules @ behaviours.mT
    torch.testing.assert_close(routing(routing.prepare(batch), mind.items)[0], capsules, rtol=1e-3, atol=1e-5)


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
            lanes.store(powers, at, exp(lanes.load(powers, at, LANES)))
        return powers, np.array([log(number) for number in numbers])

    powers = np.r_[np.linspace(-59, 59, 797), -1e9, -np.inf, np.nan].astype(np.float32)
    numbers = np.geomspace(1e-30, 1e30, 999, dtype=np.float32)
    found = both(powers.copy(), numbers)
    np.testing.assert_allclose(found[0], np.exp(powers.astype(float)), rtol=5e-7)
    np.testing.assert_allclose(found[1], np.log(numbers.astype(float)), rtol=3e-7, atol=2e-7)


@given(seeds, st.integers(0, 9))
def test_the_latest_actions_and_their_time_buckets(seed, count):
    random, batch = np.random.default_rng(seed), requests([0, 3, 7])
    batch.ages[:] = np.floor(2 ** random.uniform(-1, 19, batch.ages.shape))
    batch.ages[2, 0] = 1e12
    buckets = np.minimum(np.log2(1 + batch.ages.astype(float)) + 1, TIME_BUCKETS - 1).astype(int)
    present = np.arange(count) < batch.lengths[:, None]
    fitted = [np.pad(part, [(0, 0), (0, count)])[:, :count] for part in (batch.items, batch.actions, buckets)]
    np.testing.assert_equal(batch.latest(count), [*(part * present for part in fitted), present])
    at = random.integers(0, [[3], [7]], (2, 20), np.int32)
    np.testing.assert_equal(batch.picked(*at), batch.at(*at))
