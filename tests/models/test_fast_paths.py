import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from freshrank.models.attention import TargetAttention
from freshrank.models.embedding import Embedding
from freshrank.models.gaze import Gaze
from freshrank.models.loops.attend import attend
from freshrank.models.loops.bags import KEEP
from freshrank.models.ranker import Ranker
from freshrank.models.transact import Block
from tests.models.support import build, candidates, requests
from tests.plain import models as plain

seeds = st.integers(0, 2**32)


def normal(random, *shape):
    return torch.from_numpy(random.standard_normal(shape, np.float32)).requires_grad_()


def randomised(module, random):
    for parameter in module.parameters():
        parameter.data = 0.4 * normal(random, *parameter.shape).detach()
    return module


def assert_same_values_and_gradients(fast, slow, inputs, random):
    direction = normal(random, *slow.shape).detach()
    found, expected = ([x, *torch.autograd.grad(x, inputs, direction)] for x in (fast, slow))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-4)


@given(seeds, st.integers(1, 3), st.sampled_from([3, 8]), st.integers(1, 11))
def test_fused_attention_equals_plain_attention(seed, heads, width, k):
    random = np.random.default_rng(seed)
    inputs = [normal(random, rows, heads * width) for rows in (5, 7, 7)]
    chosen = random.integers(0, 7, (5, k), np.int32)
    chosen[np.arange(k) >= np.r_[0, k, random.integers(0, k + 1, 3)][:, None]] = -1
    fast, slow = attend(*inputs, chosen, heads), plain.attend(*inputs, chosen, heads)
    assert_same_values_and_gradients(fast, slow, inputs, random)


@given(seeds, st.integers(0, 5))
def test_attention_over_all_is_the_same_in_kernels_and_in_tensor_operations(seed, length):
    random = np.random.default_rng(seed)
    attention, inputs = (
        randomised(TargetAttention(8, 2), random),
        [normal(random, 1, 3, 8), normal(random, 1, 5, 8)],
    )
    present = torch.arange(5)[None] < length
    kernels, tensors = (attention.over_all(*inputs, present, gaze) for gaze in (None, Gaze.blank(1, 3, 5)))
    assert_same_values_and_gradients(kernels, tensors, inputs, random)


@given(seeds, st.integers(1, 20))
def test_attention_in_tensor_operations_equals_the_kernels(seed, k):
    """Short lists take the kernels' path without projections, and long ones that with."""
    random = np.random.default_rng(seed)
    attention, inputs = (
        randomised(TargetAttention(8, 2), random),
        [normal(random, 1, 4, 8), normal(random, 7, 8)],
    )
    chosen = random.integers(0, 7, (1, 4, k), np.int32)
    chosen[0, np.arange(k) >= np.r_[0, k, random.integers(0, k + 1, 2)][:, None]] = -1
    tensors, kernels = (attention.over_chosen(*inputs, one) for one in (torch.from_numpy(chosen), chosen))
    assert_same_values_and_gradients(tensors, kernels, [*inputs, *attention.parameters()], random)


@given(seeds, st.integers(1, 7))
def test_the_factored_layer_equals_a_layer_over_each_candidates_tokens(seed, length):
    random = np.random.default_rng(seed)
    block, actions, slate = randomised(Block(12), random), normal(random, 2, 7, 8), normal(random, 2, 3, 4)
    barred = (torch.arange(7) >= torch.tensor([[length], [7]])) * -1e9
    tokens = torch.cat([actions[:, None].expand(-1, 3, -1, -1), slate[:, :, None].expand(-1, -1, 7, -1)], -1)
    fast, slow = block.factored(actions, slate, barred), block(tokens, barred)
    assert_same_values_and_gradients(fast, slow, [actions, slate, *block.parameters()], random)


@given(seeds)
def test_the_sparse_optimizer_equals_a_dense_one(seed):
    random, embedding = np.random.default_rng(seed), Embedding("items", 3, rate=0.2, spread=1.0, calm=0.5)
    embedding.start(np.arange(1, 30), random)
    table, squares = torch.tensor(embedding.dump()["vector"]), torch.zeros(30)
    for _ in range(4):
        embedding.changes()
        bags, singles = random.integers(0, 12, (4, 3), np.int32), random.integers(0, 30, 5, np.int32)
        (embedding.bag(bags).sin().sum() + embedding(singles).square().sum()).backward()
        embedding.descend(*embedding.gradients())

        table.requires_grad_()
        (plain.bag(table, bags).sin().sum() + plain.bag(table, singles[:, None]).square().sum()).backward()
        used = np.setdiff1d(np.r_[bags.ravel(), singles], 0)
        table, squares = plain.adagrad(
            table.detach(), squares, table.grad, torch.from_numpy(np.isin(np.arange(30), used)),
            rate=0.2, calm=0.5, keep=KEEP,
        )  # fmt: skip
        assert embedding.dump()["vector"] == pytest.approx(table.numpy(), abs=1e-4)
        assert np.array_equal(embedding.changes()["rows"], used)


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x.sum() * float("nan"), lambda x: (x - x.detach()).sqrt().sum()],
    ids=["loss", "gradient"],
)
def test_a_step_that_is_not_finite_changes_nothing(spoil):
    spoiled, clean, inputs = build(Ranker), build(Ranker), (requests([3, 20]), candidates(2, 4))
    assert not spoiled.learn(spoil(spoiled(*inputs).engaged), 0.01)
    for ranker in spoiled, clean:
        assert ranker.learn(ranker(*inputs).engaged.sum(), 0.01)
    for name, section in clean.sections().items():
        np.testing.assert_equal(spoiled.sections()[name].dump(), section.dump())


def test_building_a_model_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    build(Ranker)
    assert torch.equal(torch.get_rng_state(), before)
