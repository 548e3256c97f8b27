"""The overlay against the CPU index, with faiss-gpu where it has a GPU and a flat CPU index in its place."""

import faiss
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.retrieval import gpu_index
from freshrank.retrieval.gpu_index import OverlaidIndex
from freshrank.retrieval.index import FaissIndex


class Uploaded:
    """Like a GPU's, it limits k, and its ties do not go to the low rows."""

    def __init__(self, codes):
        self.ntotal, self.flat = len(codes), faiss.IndexBinaryFlat(8 * codes.shape[1])
        self.flat.add(codes[::-1].copy())

    def search(self, queries, k):
        assert k <= 2048
        distances, rows = self.flat.search(queries, k)
        return distances, self.ntotal - 1 - rows


needs_faiss_gpu = pytest.mark.skipif(not gpu_index.available(), reason="FAISS finds no GPU")
either_uploader = pytest.mark.parametrize(
    "uploader",
    [lambda: Uploaded, pytest.param(gpu_index.uploader, marks=needs_faiss_gpu)],
    ids=["flat", "gpu"],
)


@either_uploader
@given(st.integers(0, 2**32), st.integers(1, 400), st.sampled_from([1, 4, 64]), st.sampled_from([4, 50, 400]))
def test_the_overlay_answers_exactly_as_the_cpu_index(uploader, seed, k, bits_used, overlaid):
    random, plain = np.random.default_rng(seed), FaissIndex(128, 1)
    index, size = OverlaidIndex(128, 1, uploader(), overlaid), 1
    for _ in range(8):
        size += random.choice([0, 3, 300])
        rows = np.unique(random.integers(0, size, random.choice([1, 20, 300])))
        held = random.integers(0, 2**bits_used, (len(rows) + 3, 2), np.uint64)
        for one in plain, index:
            one.update(rows, held[3:])
        assert np.array_equal(index.search(held[:3], k), plain.search(held[:3], k))
    assert np.array_equal(index.fingerprints(), plain.fingerprints())


@either_uploader
def test_a_large_catalog_is_searched_in_the_copy_which_is_remade_only_after_many_changes(
    uploader, monkeypatch
):
    random, uploads, upload = np.random.default_rng(0), [], uploader()
    held = random.integers(0, 2**64, (40_000, 2), np.uint64)
    plain, index = FaissIndex(128, 1), OverlaidIndex(128, 1, lambda codes: uploads.append(1) or upload(codes))
    search, fallbacks = FaissIndex.search, []
    monkeypatch.setattr(FaissIndex, "search", lambda *given: fallbacks.append(given[2]) or search(*given))
    for changed, copies in (40_000, 1), (0, 1), (4000, 1), (200, 2):
        held[random.permutation(len(held))[:changed]] = random.integers(0, 2**64, (changed, 2), np.uint64)
        for one in plain, index:
            one.update(np.arange(len(held)), held)
        for k in 1, 1500, 3000, 9000:
            assert np.array_equal(index.search(held[:4], k), search(plain, held[:4], k))
        assert len(uploads) == 4 * copies
    assert set(fallbacks) == {9000}
