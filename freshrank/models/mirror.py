"""A device's copies of arrays that live on the host. They catch up when a batch is sent."""

import weakref

import numpy as np
import torch

from freshrank.state.table import Table


class Whole:
    """Of a small array, which is sent again whenever it differs."""

    def __init__(self, host: np.ndarray, device: torch.device) -> None:
        self._host, self._sent = host, b""
        self.tensor = torch.empty_like(torch.from_numpy(host), device=device)

    def due(self) -> list[np.ndarray]:
        # By bytes, so that a NaN equals itself: a write between forward and backward would be an error.
        return [] if self._host.tobytes() == self._sent else [self._host]

    def catch_up(self, values: torch.Tensor) -> None:
        self.tensor.copy_(values)
        self._sent = self._host.tobytes()


class Rows:
    """Of an embedding table's vectors. Only the rows that it is told of are sent again."""

    def __init__(self, table: Table, device: torch.device) -> None:
        # The table holds its mirror. A cycle would keep the device's memory until the next collection.
        self._table, self._changed = weakref.proxy(table), Table()
        self._vectors = torch.zeros(table["vector"].shape, device=device)
        self.used: list[tuple[torch.Tensor, torch.Tensor]] = []  # bags of rows, and their vectors
        self.note(np.arange(table.size))

    def note(self, rows: np.ndarray) -> None:
        self._changed.touch(rows[rows > 0])

    def due(self) -> list[np.ndarray]:
        rows, host = self._changed.touched(), self._table["vector"]
        if not len(rows) and len(host) == len(self._vectors):
            return []
        return [rows.astype(np.int64), host[rows]]

    def catch_up(self, rows: torch.Tensor, vectors: torch.Tensor) -> None:
        if missing := len(self._table["vector"]) - len(self._vectors):
            self._vectors = torch.nn.functional.pad(self._vectors, (0, 0, 0, missing))
        self._vectors.index_copy_(0, rows, vectors)
        self._changed = Table()  # only now, so that a copy that fails leaves them due

    def bag(self, rows: torch.Tensor) -> torch.Tensor:
        """`Embedding.bag` in tensor operations."""
        vectors = torch.nn.functional.embedding(rows, self._vectors).sum(-2)
        if rows.shape[-1] > 1:
            vectors *= (rows > 0).sum(-1, keepdim=True).clamp(min=1).rsqrt()
        if torch.is_grad_enabled():
            self.used.append((rows.reshape(-1, rows.shape[-1]).int(), vectors.requires_grad_()))
        return vectors
