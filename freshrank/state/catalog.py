"""What each item row stands for: its name, its attribute tokens and whether it is hidden."""

import msgspec
import numpy as np

from freshrank.events import Item
from freshrank.state.table import Arrays, Table
from freshrank.state.tokens import category_id

ITEM_TOKENS = 12


class Catalog(Table):
    """`tokens` holds token rows, padded with 0. `servable` is false for hidden items and free rows.

    `category` is the stable id of the item's first category, or 0.
    """

    def __init__(self) -> None:
        super().__init__(tokens=(np.int32, ITEM_TOKENS), category=(np.int64,), servable=(np.bool_,))
        self.names = [""]

    def grow(self, size: int) -> None:
        super().grow(size)
        self.names += [""] * (self.size - len(self.names))

    def describe(self, rows: np.ndarray, items: list[Item], tokens: np.ndarray) -> None:
        self.reset(rows)
        self["tokens"][rows] = tokens
        self["category"][rows] = [category_id(item.attributes) for item in items]
        self["servable"][rows] = [not item.hidden for item in items]
        self._name(rows, [item.item for item in items])

    def erase(self, rows: np.ndarray) -> None:
        self.reset(rows)
        self._name(rows, [""] * len(rows))

    def forget_tokens(self, dropped: np.ndarray) -> None:
        tokens = self["tokens"][: self.size]
        stale = np.isin(tokens, dropped)
        tokens[stale] = 0
        self.touch(np.flatnonzero(stale.any(axis=1)))

    def changes(self) -> Arrays:
        arrays = super().changes()
        return arrays and arrays | _pack([self.names[row] for row in arrays["rows"].tolist()])

    def dump(self) -> Arrays:
        return super().dump() | _pack(self.names)

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        names = msgspec.msgpack.decode(arrays["names"].data)
        self._name(arrays.get("rows", np.arange(len(names))), names)

    def _name(self, rows: np.ndarray, names: list[str]) -> None:
        for row, name in zip(rows.tolist(), names, strict=True):
            self.names[row] = name


def _pack(names: list[str]) -> Arrays:
    return {"names": np.frombuffer(msgspec.msgpack.encode(names), np.uint8)}
