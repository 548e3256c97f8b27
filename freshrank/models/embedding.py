"""Embedding tables that grow, and whose optimizer touches only the rows that a step used."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from numba import njit

from freshrank.models.mirror import Rows
from freshrank.models.transfer import Array
from freshrank.retrieval.lanes import AHEAD, prefetch
from freshrank.retrieval.simhash import random_planes, rehash
from freshrank.state.table import Arrays, Table, distinct

Space = Literal["items", "users", "tokens", "actions", "fixed"]
Uses = list[tuple[np.ndarray, np.ndarray]]  # bags of rows [bags, members], and the bags' gradients
# Adagrad's sum fades a little at each use of a row, so that a busy row never stops learning.
_KEEP = 0.998


class Embedding(Table):
    """Vectors for the rows of one `space`, trained by row-wise Adagrad. Row 0 stays zero.

    New rows are drawn with deviation `spread`. Gradients smaller than about `calm` move a row less
    than the full `rate`; they come from losses summed over examples, so batch size does not matter.
    """

    def __init__(
        self, space: Space, dim: int, rate: float, spread: float = 0.0, calm: float = 0.1, **more: tuple
    ) -> None:
        super().__init__(vector=(np.float32, dim), train_squares=(np.float32,), **more)
        self.space, self.dim, self.rate, self.spread, self.calm = space, dim, rate, spread, calm
        self._used: list[tuple[np.ndarray, torch.Tensor]] = []
        self._slots = np.zeros(1, np.int32)
        self.mirror: Rows | None = None  # the vectors on a device

    def __call__(self, rows: Array) -> torch.Tensor:
        """[...] → [..., dim]"""
        return self.bag(rows[..., None])

    def bag(self, rows: Array) -> torch.Tensor:
        """[..., members] → [..., dim]: the members' sum over the root of their number."""
        if not isinstance(rows, np.ndarray):
            assert self.mirror
            return self.mirror.bag(rows)
        flat = np.ascontiguousarray(rows, np.int32).reshape(-1, rows.shape[-1])
        vectors = torch.from_numpy(_gather(self["vector"], flat).reshape(*rows.shape[:-1], self.dim))
        if torch.is_grad_enabled():
            self._used.append((flat, vectors.requires_grad_()))
        return vectors

    def start(self, rows: np.ndarray, random: np.random.Generator) -> None:
        self.reset(rows)
        if self.spread:
            self["vector"][rows] = self.spread * random.standard_normal((len(rows), self.dim), np.float32)

    def touch(self, rows: np.ndarray) -> None:
        super().touch(rows)
        if self.mirror:
            self.mirror.note(rows)

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        if self.mirror:
            self.mirror.note(arrays["rows"] if "rows" in arrays else np.arange(self.size))

    def gradients(
        self, fetched: Sequence[tuple[np.ndarray, np.ndarray]] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows used since the last call, here or as `fetched` from a device, and each one's gradient."""
        used = [*fetched, *((rows, v.grad.numpy()) for rows, v in self._used if v.grad is not None)]
        self._used = []
        if len(self._slots) < self.size:
            self._slots = np.zeros(2 * self.size, np.int32)
        room = min(self.size, sum(rows.size for rows, _ in used))
        found, sums, count = np.empty(room, np.int32), np.empty((room, self.dim), np.float32), 0
        for rows, gradient in used:
            flat = np.ascontiguousarray(gradient.reshape(-1, self.dim))
            count = _scatter(self._slots, rows, flat, found, sums, count)
        self._slots[found[:count]] = 0
        return found[:count].copy(), sums[:count]

    def descend(self, rows: np.ndarray, gradients: np.ndarray) -> None:
        _adagrad(self["vector"], self["train_squares"], rows, gradients, self.rate, self.calm**2)
        self.touch(rows)


def summed(*parts: tuple[Embedding, Array]) -> torch.Tensor:
    """The sum of each table's vectors at its rows, which are all of one shape. On the CPU it is one pass."""
    (first, rows), *others = parts
    if not isinstance(rows, np.ndarray):
        return sum((table(own) for table, own in others), first(rows))
    vectors = first(rows)
    sums = vectors.detach().numpy().reshape(-1, first.dim)
    for table, own in others:
        flat = np.ascontiguousarray(own, np.int32).reshape(-1, 1)
        _add_bags(table["vector"], flat, sums)
        if vectors.requires_grad:
            table._used.append((flat, vectors))
    return vectors


class ItemEmbedding(Embedding):
    """Item vectors with their fingerprints. A new item starts among the items that share its tokens."""

    def __init__(self, dim: int, bits: int, rate: float, spread: float, calm: float) -> None:
        super().__init__("items", dim, rate, spread, calm, fingerprint=(np.uint64, bits // 64))
        self.planes = random_planes(dim, bits, seed=bits + dim)
        self.centres = Embedding("tokens", dim, 0.0, spread)
        self._stale: list[np.ndarray] = []

    def start_from(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        """Move rows that were just started to their `tokens` [rows, tokens]."""
        members = np.maximum(1, np.count_nonzero(tokens, axis=1, keepdims=True))
        centres = _gather(self.centres["vector"], tokens) / np.sqrt(members)
        self["vector"][rows] = np.where(tokens[:, :1] > 0, 0.5, 1.0) * self["vector"][rows] + centres
        self.touch(rows)

    def pull_centres(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        """Let each token's centre follow the items that carry it."""
        _pull(self.centres["vector"], self["vector"], rows, tokens)

    def touch(self, rows: np.ndarray) -> None:
        super().touch(rows)
        self._stale.append(rows)

    def fingerprints(self) -> np.ndarray:
        """Every row's fingerprint, after hashing the rows that changed."""
        if self._stale:
            rows, self._stale = distinct(*self._stale), []
            rehash(self["vector"], rows.astype(np.int32, copy=False), self.planes, self["fingerprint"])
        return self["fingerprint"]

    def changes(self) -> Arrays:
        self.fingerprints()
        return super().changes()

    def dump(self) -> Arrays:
        self.fingerprints()
        return super().dump() | {"planes": self.planes, "train_centres": self.centres.dump()["vector"]}

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        if "planes" in arrays:
            self.planes = arrays["planes"].copy()
        if "train_centres" in arrays:
            self.centres.load({"vector": arrays["train_centres"]})


@njit(cache=True, nogil=True)
def _bag_scales(rows: np.ndarray) -> np.ndarray:
    scales = np.ones(len(rows), np.float32)
    for i in range(len(rows) if rows.shape[1] > 1 else 0):
        count = 0
        for member in range(rows.shape[1]):
            count += rows[i, member] != 0
        if count > 1:
            scales[i] = 1 / np.sqrt(count)
    return scales


@njit(cache=True, nogil=True, fastmath=True)
def _gather(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    bags = np.zeros((len(rows), vectors.shape[1]), np.float32)
    _add_bags(vectors, rows, bags)
    return bags


@njit(cache=True, nogil=True, fastmath=True)
def _add_bags(vectors: np.ndarray, rows: np.ndarray, bags: np.ndarray) -> None:
    for i, scale in enumerate(_bag_scales(rows)):
        prefetch(vectors, rows[min(i + AHEAD, len(rows) - 1), 0])
        for member in range(rows.shape[1]):
            row = np.uint32(rows[i, member])
            if row != 0:
                for d in range(vectors.shape[1]):
                    bags[i, d] += scale * vectors[row, d]


@njit(cache=True, nogil=True)
def _scatter(
    slots: np.ndarray, rows: np.ndarray, gradient: np.ndarray, found: np.ndarray, sums: np.ndarray, count: int
) -> int:
    for i, scale in enumerate(_bag_scales(rows)):
        prefetch(slots, rows[min(i + AHEAD, len(rows) - 1), 0])
        for member in range(rows.shape[1]):
            row = np.uint32(rows[i, member])
            if row != 0:
                if slots[row] == 0:
                    found[count] = row
                    for d in range(gradient.shape[1]):
                        sums[np.uint64(count), d] = 0
                    count += 1
                    slots[row] = count
                slot = np.uint64(slots[row] - 1)
                for d in range(gradient.shape[1]):
                    sums[slot, d] += scale * gradient[i, d]
    return count


@njit(cache=True, nogil=True, fastmath=True)
def _adagrad(
    vectors: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    rate: float,
    floor: float,
) -> None:
    for i in range(len(rows)):
        row, ahead = np.uint32(rows[i]), rows[min(i + AHEAD, len(rows) - 1)]
        prefetch(vectors, ahead)
        prefetch(squares, ahead)
        square = np.float32(0)
        for d in range(gradients.shape[1]):
            square += gradients[i, d] * gradients[i, d]
        squares[row] = _KEEP * squares[row] + square
        step = np.float32(rate / np.sqrt(squares[row] + floor))
        for d in range(gradients.shape[1]):
            vectors[row, d] -= step * gradients[i, d]


@njit(cache=True, nogil=True, fastmath=True)
def _pull(centres: np.ndarray, vectors: np.ndarray, rows: np.ndarray, tokens: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for token in tokens[i]:
            if token != 0:
                for d in range(vectors.shape[1]):
                    centres[token, d] += np.float32(0.02) * (vectors[row, d] - centres[token, d])


# Compiled with other files' code, whose digest is 58d18ec182e2.
