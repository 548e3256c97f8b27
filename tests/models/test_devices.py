"""A network on another device against its twin on the CPU."""

import logging
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from freshrank import Engine
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.learner import placing
from freshrank.models import link
from freshrank.models.blender import Blender
from freshrank.models.embedding import Embedding
from freshrank.models.kept import nearest_places
from freshrank.models.mind import LIKENESSES, Mind
from freshrank.models.ranker import RANKERS, Ranker
from freshrank.retrieval import gpu_index
from freshrank.retrieval.hamming import hamming_top_k
from freshrank.retrieval.index import FaissIndex
from freshrank.state.table import Table
from tests.engine.support import CATALOG, assert_worker_equals_learner, learner, served, tastes
from tests.models.stand_in import DEVICE
from tests.models.support import LONG, ROWS, SHORT, build, candidates, requests, same, scores, stirred

INPUTS = requests([0, 3, SHORT + 2, SHORT + LONG + 1]), candidates(4, 3)
ITEMS = np.arange(1, ROWS["items"], dtype=np.int32)
VARIANTS = [{"ranker": name} for name in RANKERS] + [{"transact_fusion": "append", "transact_layers": 2}]


def twins(kind, device, **sizes):
    near, far = stirred(kind, **sizes), stirred(kind, **sizes)
    far.place(device)
    return near, far


def assert_same_state(far, near):
    for name, section in near.sections().items():
        found = far.sections()[name].dump()
        assert found.keys() == section.dump().keys()
        for key, array in section.dump().items():
            if key != "fingerprint":  # rounding may flip a bit
                np.testing.assert_allclose(found[key], array, rtol=1e-3, atol=1e-4, err_msg=f"{name}/{key}")


def step(ranker):
    assert ranker.learn(sum(head.sigmoid().sum() for head in ranker(*INPUTS)), 0.001)


@pytest.mark.parametrize("sizes", VARIANTS, ids=lambda sizes: next(iter(sizes.values())))
def test_a_ranker_scores_learns_and_follows_deltas_as_on_the_cpu(device, sizes):
    near, far = twins(Ranker, device, **sizes)
    assert same(far.attended(*INPUTS), near.attended(*INPUTS))
    for ranker in near, far:
        step(ranker)
    assert_same_state(far, near)
    for sender, follower in (far, near), (near, far):
        step(sender)
        for name, section in sender.sections().items():
            if changes := section.changes():
                follower.sections()[name].load(changes)
        with torch.inference_mode():
            assert same(scores(far, *INPUTS), scores(near, *INPUTS))


@pytest.mark.parametrize("name", RANKERS)
def test_a_batch_is_one_copy_each_way_and_so_are_its_gradients(stand_in, name):
    ranker = build(Ranker, ranker=name)
    ranker.place(DEVICE)
    step(ranker)
    # UBR and RAT search on the host in mid-pass. Dice fetches what it saw, for its statistics.
    more_up, more_down = {"ubr": (1, 1), "rat": (1, 0)}.get(name, (0, 3 * ("din" in name)))
    assert (stand_in.uploads, stand_in.downloads) == (2 + more_up, 2 + more_down)


@pytest.mark.parametrize("sizes", [{}, {"matcher": "youtube"}, {"interest_power": 2.0}], ids=str)
def test_a_matcher_scores_and_learns_as_on_the_cpu(device, sizes):
    (near, far), (batch, slate), found = twins(Mind, device, **sizes), INPUTS, []
    for mind in near, far:
        losses = mind.loss(batch, ITEMS[:4], ITEMS, np.zeros((4, 1 + len(ITEMS)), np.float32))[1]
        assert mind.learn(losses.sum(), 0.001)
        with torch.inference_mode():
            interests = mind(batch)
            found.append(
                [
                    interests,
                    mind.affinity(interests, slate.items),
                    mind.likeness(batch, interests, slate.items),
                ]
            )
    assert_same_state(far, near)
    torch.testing.assert_close(*found, rtol=0, atol=1e-4)


def test_the_blender_scores_and_learns_as_on_the_cpu(device):
    near, far = (Blender(np.random.default_rng(0)) for _ in range(2))
    far.place(device)
    inputs = INPUTS[1], torch.full((4, 3, LIKENESSES), 0.3)
    for blender in [near, far] * 2:
        assert blender.learn(blender(*inputs).sigmoid().sum(), 0.01)
    assert_same_state(far, near)
    torch.testing.assert_close(far.quick(*inputs), near(*inputs)[0], rtol=0, atol=1e-4)


def test_a_device_follows_growth_resets_and_snapshots(device):
    (near, far), batch, slate = twins(Ranker, device), requests([SHORT + LONG]), candidates(1, 3)
    snapshot = {key: array.copy() for key, array in near.items.dump().items()}
    changes = [
        lambda items: items.reset(slate.items[0, :1]),
        lambda items: items.start(np.int32([500]), np.random.default_rng(0)),
        lambda items: items.grow(5000),
        lambda items: items.load(snapshot),
    ]
    for change, row in zip(changes, [1, 500, 4999, 1], strict=True):
        slate.items[0, 2] = row
        for ranker in near, far:
            change(ranker.items)
            ranker.item_biases.grow(ranker.items.size)
        with torch.inference_mode():
            assert same(scores(far, batch, slate), scores(near, batch, slate))
    step(far)


def test_only_changed_rows_are_sent_and_a_failed_copy_loses_none(device, monkeypatch):
    (near, far), sent, upload = twins(Ranker, device), [], link.upload

    def weighing(arrays, device):
        sent.append(sum(array.nbytes for array in arrays))
        if len(sent) == 3:
            raise torch.OutOfMemoryError
        return upload(arrays, device)

    monkeypatch.setattr(link, "upload", weighing)
    for _ in range(2):
        scores(far, *INPUTS)
    for ranker in near, far:
        ranker.items.reset(INPUTS[1].items[0, :1])
    with pytest.raises(torch.OutOfMemoryError):
        scores(far, *INPUTS)
    assert same(scores(far, *INPUTS), scores(near, *INPUTS))
    assert sent[0] - far.dense["weights"].nbytes > sent[1] == sent[3] - 8 - far.items["vector"][0].nbytes


@given(st.integers(0, 2**32), st.sampled_from([1, 4, 5]), st.integers(1, 70), st.integers(1, 12))
def test_the_tensor_search_finds_the_kernels_places(seed, words, width, k):
    random = np.random.default_rng(seed)
    table = random.integers(0, 2**64, (12, words), np.uint64)
    table[1], table[2] = ~table[0], table[0] ^ np.uint64(1)  # the ends of the range, where bf16 is coarsest
    history, slate = random.integers(0, 12, (3, width), np.int32), random.integers(0, 12, (3, 4), np.int32)
    lengths = np.int32([0, width, random.integers(width)])
    inputs = table[history].view(np.uint8), lengths, table[slate].view(np.uint8)
    expected = hamming_top_k(table, history, lengths, slate, k)[..., :width]
    for name in ["cpu"] + ["cuda"] * torch.cuda.is_available():
        found = nearest_places(*(torch.as_tensor(array, device=name) for array in inputs), k)
        assert np.array_equal(found.cpu(), expected)


@pytest.mark.parametrize(
    "mistake",
    [lambda far: far + torch.ones(2), lambda far: far.numpy(), lambda far: far[torch.tensor([0])]],
    ids=["arithmetic", "numpy", "indexing"],
)
def test_the_stand_in_refuses_a_mix_up(stand_in, mistake):
    with pytest.raises((RuntimeError, TypeError), match=r"two devices|numpy"):
        mistake(torch.ones(2).to(DEVICE))


def test_an_engine_on_a_device_answers_as_the_cpu_does_from_its_folder(device, tmp_path, monkeypatch):
    def ranked(engine):
        return {
            one.item: one.score for one in engine.rank("u0", [i["item"] for i in CATALOG], time=2e9).items
        }

    with monkeypatch.context() as patch:
        patch.setattr(placing, "device_of", lambda settings: device)
        with Engine(tmp_path, short_history=2, top_k=2) as engine:
            engine.put_items(CATALOG)
            engine.ingest([one | {"user": f"u{n % 2}"} for n, one in enumerate(tastes(12))])
            engine.flush()
            trained = learner(engine).model
            for network in trained.matcher, trained.blender, trained.ranker, served(engine).ranker:
                assert network.link.device == device
            assert trained.ranker.dense["train_steps"][0] and not learner(engine).totals.skipped_steps
            assert_worker_equals_learner(engine)
            assert engine.recommend("u0", exclude_seen=False).items
            on_device = ranked(engine)
    with Engine(tmp_path) as engine:
        assert ranked(engine) == pytest.approx(on_device, abs=1e-5)


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert placing.device_of(Settings(device="auto")).type == "cpu"
    with pytest.raises(FreshrankError, match="finds no GPU"):
        placing.device_of(Settings(device="cuda"))


def test_with_faiss_cpu_matching_stays_on_the_cpu_and_says_so_once(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpu_index, "available", lambda: False)
    placing._say_that_matching_stays.cache_clear()
    with caplog.at_level(logging.WARNING):
        for name, warnings in ("cpu", 0), ("auto", 1), ("cuda", 1):
            assert type(placing.matching_index(Settings(device=name))) is FaissIndex
            assert len(caplog.records) == warnings


def test_the_benchmark_passes_a_sound_device_and_fails_one_with_stale_rows(device, monkeypatch):
    main = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "device.py"))["main"]
    arguments = (
        f"--device {device} --models eta-short --candidates 4 --together 2 --batch 2 --repeats 1".split()
    )
    assert main(arguments) == 0
    monkeypatch.setattr(Embedding, "touch", Table.touch)
    assert main(arguments) == 1
