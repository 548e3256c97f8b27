import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.config import MAX_HISTORY
from freshrank.retrieval.hamming import hamming_top_k
from freshrank.retrieval.index import FaissIndex
from freshrank.retrieval.simhash import random_planes, simhash
from tests.plain import retrieval as plain

seeds = st.integers(0, 2**32)


def random_fingerprints(random, count, words):
    return random.integers(0, 2**64, (count, words), np.uint64)


@given(seeds, st.integers(2, 70), st.sampled_from([64, 128, 256]))
def test_simhash_packs_the_side_of_each_plane(seed, dim, bits):
    vectors = np.random.default_rng(seed).standard_normal((9, dim), np.float32)
    vectors[0] = 0
    planes = random_planes(dim, bits, seed)
    fingerprints = simhash(vectors, planes)
    assert fingerprints.shape == (9, bits // 64)
    assert plain.wrong_bits(fingerprints, vectors, planes) == 0


def test_a_vector_on_a_plane_has_one_fingerprint_in_any_batch():
    planes = random_planes(64, 64, seed=0)
    vectors = np.ascontiguousarray(planes.T)  # each is orthogonal to all planes but one
    alone = [simhash(vector[None], planes)[0] for vector in vectors]
    assert np.array_equal(simhash(vectors, planes), alone)


@pytest.mark.parametrize("length", [1e-30, 1, 1e30])
def test_a_vector_on_a_plane_gets_the_signs_of_sums_that_round_each_step(length):
    planes = random_planes(64, 128, seed=0)
    vectors = np.ascontiguousarray(planes.T) * np.float32(length)
    sums = np.cumsum(vectors[:, :, None] * planes, axis=1)[:, -1]
    assert np.array_equal(simhash(vectors, planes).view(np.uint8), np.packbits(sums > 0, 1, "little"))


def test_hamming_distance_follows_the_angle():
    angles = np.array([0, 0.3, 1.0, 2.0, np.pi])
    vectors = np.zeros((5, 16), np.float32)
    vectors[:, 0], vectors[:, 1] = np.cos(angles), np.sin(angles)
    fingerprints = simhash(vectors, random_planes(16, 1024, seed=1))
    shares = [plain.distance(fingerprints[0], other) / 1024 for other in fingerprints]
    assert shares == pytest.approx(angles / np.pi, abs=0.05)


@given(seeds, st.integers(1, 4), st.integers(0, 60), st.integers(1, 20), st.sampled_from([2, 8, 200]))
def test_top_k_equals_a_stable_sort_by_distance(seed, words, width, k, items):
    random = np.random.default_rng(seed)
    fingerprints = random_fingerprints(random, items, words)
    fingerprints[1] = ~fingerprints[0]  # the greatest distance, and with few items, many ties
    history, candidates = (random.integers(0, items, (3, n), np.int32) for n in (width, 5))
    lengths = np.array([width, *random.integers(0, width + 1, 2)], np.int32)
    expected = [
        [plain.top_k(fingerprints, history[r, : lengths[r]], row, k) for row in candidates[r]]
        for r in range(3)
    ]
    assert hamming_top_k(fingerprints, history, lengths, candidates, k).tolist() == expected


def test_top_k_searches_the_longest_history():
    random = np.random.default_rng(0)
    fingerprints = random_fingerprints(random, 3000, 1)
    history = random.integers(0, 3000, (1, MAX_HISTORY), np.int32)
    found = hamming_top_k(fingerprints, history, np.int32([MAX_HISTORY]), np.int32([[7]]), 48)
    assert found[0, 0].tolist() == plain.top_k(fingerprints, history[0], 7, 48)


def test_padding_never_wins_the_top_k():
    fingerprints = np.array([[0], [2**64 - 1]], np.uint64)
    history = np.int32([[1, 1, 1, 0, 0, 0]])
    assert hamming_top_k(fingerprints, history, np.int32([3]), np.int32([[0]]), 2).tolist() == [[[0, 1]]]


@given(seeds, st.integers(1, 40))
def test_the_index_finds_the_nearest_rows_after_updates_in_place(seed, k):
    random = np.random.default_rng(seed)
    index, held = FaissIndex(128, threads=1), np.zeros((0, 2), np.uint64)
    for size in (5, 30, 30):
        rows = np.union1d(random.integers(0, size, size), [size - 1])
        held = np.vstack([held, np.zeros((size - len(held), 2), np.uint64)])
        held[rows] = random_fingerprints(random, len(rows), 2)
        index.update(rows, held[rows])
    assert np.array_equal(index.fingerprints(), held)
    query = random_fingerprints(random, 1, 2)
    distances = np.array([plain.distance(query[0], one) for one in held])
    assert sorted(distances[index.search(query, k)]) == sorted(distances)[:k]


def test_the_index_joins_its_queries_answers_without_repeats():
    held = random_fingerprints(np.random.default_rng(0), 50, 1)
    index = FaissIndex(64, threads=1)
    index.update(np.arange(50), held)
    assert index.search(held[[9, 4, 9]], 1).tolist() == [4, 9]
