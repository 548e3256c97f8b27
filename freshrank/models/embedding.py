"""Embedding tables that grow, and whose optimizer touches only the rows that a step used."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from freshrank.models.loops import bags
from freshrank.models.mirror import Rows
from freshrank.models.transfer import Array
from freshrank.retrieval.lanes import aligned
from freshrank.retrieval.simhash import random_planes, rehash
from freshrank.state.table import Arrays, Table, distinct

Space = Literal["items", "users", "tokens", "actions", "fixed"]
Uses = list[tuple[np.ndarray, np.ndarray]]  # bags of rows [bags, members], and the bags' gradients
_NO_PLANES, _NO_FINGERPRINTS = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.uint64)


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
        self.mirror: Rows | None = None  # the vectors on a device

    def __call__(self, rows: Array) -> torch.Tensor:
        """[...] → [..., dim]"""
        return summed((self, rows)) if isinstance(rows, np.ndarray) else self.bag(rows[..., None])

    def bag(self, rows: Array) -> torch.Tensor:
        """[..., members] → [..., dim]: the members' sum over the root of their number."""
        if not isinstance(rows, np.ndarray):
            assert self.mirror
            return self.mirror.bag(rows)
        flat = np.ascontiguousarray(rows, np.int32).reshape(-1, rows.shape[-1])
        vectors = torch.from_numpy(bags.gather(self["vector"], flat).reshape(*rows.shape[:-1], self.dim))
        if torch.is_grad_enabled() and np.count_nonzero(flat):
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
        if not used:
            return np.zeros(0, np.int32), np.zeros((0, self.dim), np.float32)
        room = min(self.size, sum(rows.size for rows, _ in used))
        slots, found = np.zeros(2 << room.bit_length(), np.int32), np.empty(room, np.int32)
        sums, count = aligned(room * self.dim).reshape(room, self.dim), 0
        for rows, gradient in used:
            flat = np.ascontiguousarray(gradient.reshape(-1, self.dim))
            count = bags.scatter(slots, rows, flat, found, sums, count)
        return found[:count].copy(), sums[:count]

    def descend(self, rows: np.ndarray, gradients: np.ndarray) -> None:
        self._step(rows, gradients, _NO_PLANES, _NO_FINGERPRINTS)
        self.touch(rows)

    def _step(
        self, rows: np.ndarray, gradients: np.ndarray, planes: np.ndarray, fingerprints: np.ndarray
    ) -> None:
        vectors, squares = self["vector"], self["train_squares"]
        bags.adagrad(vectors, squares, rows, gradients, self.rate, self.calm**2, planes, fingerprints)


def summed(*parts: tuple[Embedding, Array]) -> torch.Tensor:
    """The sum of each table's vectors at its rows, which are all of one shape. On the CPU it is one pass."""
    (first, rows), *others = parts
    if not isinstance(rows, np.ndarray):
        return sum((table(own) for table, own in others), first(rows))
    flat = tuple(np.ascontiguousarray(own, np.int32).ravel() for _, own in parts)
    sums = bags.sum_rows(tuple(table["vector"] for table, _ in parts), flat)
    vectors = torch.from_numpy(sums.reshape(*rows.shape, first.dim))
    if torch.is_grad_enabled():
        vectors.requires_grad_()
        for (table, _), own in zip(parts, flat, strict=True):
            table._used.append((own.reshape(-1, 1), vectors))
    return vectors


class ItemEmbedding(Embedding):
    """Item vectors with their fingerprints. A new item starts among the items that share its tokens."""

    def __init__(self, dim: int, bits: int, rate: float, spread: float, calm: float) -> None:
        super().__init__("items", dim, rate, spread, calm, fingerprint=(np.uint64, bits // 64))
        self.planes = random_planes(dim, bits, seed=bits + dim)
        self.centres = Embedding("tokens", dim, 0.0, spread)
        self._stale: list[np.ndarray] = []
        self._was_read = False  # the fingerprints, since the last step

    def start_from(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        """Move rows that were just started to their `tokens` [rows, tokens]."""
        members = np.maximum(1, np.count_nonzero(tokens, axis=1, keepdims=True))
        centres = bags.gather(self.centres["vector"], tokens) / np.sqrt(members)
        self["vector"][rows] = np.where(tokens[:, :1] > 0, 0.5, 1.0) * self["vector"][rows] + centres
        self.touch(rows)

    def pull_centres(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        """Let each token's centre follow the items that carry it."""
        bags.pull(self.centres["vector"], self["vector"], rows, tokens)

    def touch(self, rows: np.ndarray) -> None:
        super().touch(rows)
        self._stale.append(rows)

    def descend(self, rows: np.ndarray, gradients: np.ndarray) -> None:
        """Fingerprints that are read at every step are hashed here. The others wait until they are read."""
        was_read, self._was_read = self._was_read, False
        if not was_read:
            super().descend(rows, gradients)
            return
        self._step(rows, gradients, self.planes, self["fingerprint"])
        super().touch(rows)

    def fingerprints(self) -> np.ndarray:
        """Every row's fingerprint, after hashing the rows that changed."""
        self._was_read = True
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
