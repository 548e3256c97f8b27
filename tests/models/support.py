"""Models over a small made-up catalog, and inputs for them."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from freshrank.config import Settings
from freshrank.learner.metrics import auc
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.numbers import CANDIDATE_NUMBERS, REQUEST_NUMBERS
from freshrank.models.ranker import Ranker
from freshrank.models.sizes import Sizes
from freshrank.state.catalog import Catalog

ROWS = {"items": 41, "users": 5, "tokens": 9, "actions": 4}
SHORT, LONG, TOP_K = 6, 20, 4
SMALL = {"short_history": SHORT, "long_history": LONG, "top_k": TOP_K, "matcher_history": SHORT}
BUILT_ON = torch.device("cpu")  # conftest.py sets it


def build(kind, seed=0, **sizes):
    random = np.random.default_rng(seed)
    network = kind(Sizes(**Settings(**SMALL | sizes).shape()), random)
    for embedding in network.embeddings.values():
        if embedding.space in ROWS:
            embedding.start(np.arange(1, ROWS[embedding.space]), random)
    if isinstance(network, Ranker):
        furnish(network)
    network.place(BUILT_ON)
    return network


def stirred(kind, **sizes):
    """A model with no zero weights, which could hide a leak."""
    network, random = build(kind, **sizes), np.random.default_rng(1)
    network.dense["weights"][:] += 0.05 * random.standard_normal(len(network.dense["weights"]))
    for embedding in network.embeddings.values():
        rows = np.arange(1, embedding.size)
        embedding["vector"][rows] += 0.3 * random.standard_normal((len(rows), embedding.dim))
        embedding.touch(rows)
    return network


def furnish(ranker):
    """Give a ranker what a learner would: a catalog, and examples for its pool."""
    catalog, random = Catalog(), np.random.default_rng(2)
    catalog.grow(ROWS["items"])
    catalog["tokens"][1 : ROWS["items"], :2] = random.integers(0, ROWS["tokens"], (ROWS["items"] - 1, 2))
    ranker.connect({}, catalog)
    if ranker.pool:
        ranker.pool.add(
            requests([1] * 50, seed=2), candidates(50, 1, 2), random.random(50) < 0.5, np.zeros(50)
        )


def copy_of(network, kind, **sizes):
    """A model from another seed that has loaded this one's state."""
    copy = build(kind, seed=99, **sizes)
    for name, section in network.sections().items():
        copy.sections()[name].load(section.dump())
    copy.items.changes()
    return copy


def requests(lengths, width=None, seed=0):
    """Places past a request's length hold real rows, as the worst padding would."""
    random, shape = np.random.default_rng(seed), (len(lengths), max(lengths) if width is None else width)
    return Requests(
        users=random.integers(1, ROWS["users"], len(lengths), np.int32),
        tokens=random.integers(0, ROWS["tokens"], (len(lengths), 3), np.int32),
        lengths=np.int32(lengths),
        items=random.integers(1, ROWS["items"], shape, np.int32),
        actions=random.integers(1, ROWS["actions"], shape, np.int32),
        ages=(60 * random.random(shape, np.float32)).cumsum(axis=1),
        engaged=np.ones(shape, bool),
        same_context=np.ones(shape, bool),
    )


def unpadded(batch, which):
    """One request of a batch, cut to its own length."""
    one = batch.take([which])
    by_action = ("items", "actions", "ages", "engaged", "same_context")
    return replace(one, **{name: getattr(one, name)[:, : one.lengths[0]].copy() for name in by_action})


def with_other_item(batch, place):
    items = batch.items.copy()
    items[:, place] = items[:, place] % (ROWS["items"] - 1) + 1
    return replace(batch, items=items)


def candidates(count, each, seed=0):
    random = np.random.default_rng(seed)
    return Candidates(
        items=random.integers(1, ROWS["items"], (count, each), np.int32),
        tokens=random.integers(0, ROWS["tokens"], (count, each, 2), np.int32),
        numbers=0.1 * random.standard_normal((count, each, CANDIDATE_NUMBERS), np.float32),
        request_numbers=0.1 * random.standard_normal((count, REQUEST_NUMBERS), np.float32),
    )


@torch.no_grad()
def scores(ranker, *inputs):
    """Every head: [requests, candidates, heads], engagement first."""
    logits = ranker(*inputs)
    return torch.cat([logits.engaged[..., None], logits.pick[..., None], logits.actions], -1).numpy()


def same(one, other):
    return one.shape == other.shape and np.allclose(one, other, rtol=0, atol=2e-5)


def repeated(one, other):
    """After equal steps. A GPU sums some gradients in no fixed order."""
    return same(one, other) if BUILT_ON.type == "cuda" else np.array_equal(one, other)


def trained_auc(ranker, example, enough):
    """Of the last ten batches, each scored before it is learned. `example(step)` gives inputs and labels."""
    labels, logits = [], []
    for step in range(400):
        batch, slate, liked = example(step)
        found = ranker(batch, slate).engaged
        loss = binary_cross_entropy_with_logits(found, torch.from_numpy(liked).float(), reduction="sum")
        ranker.learn(loss, 0.005)
        labels.append(liked.ravel())
        logits.append(found.detach().numpy().ravel())
        latest = auc(np.concatenate(labels[-10:]), np.concatenate(logits[-10:]))
        if step >= 10 and latest > enough:
            break
    return latest
