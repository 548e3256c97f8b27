"""What each item row stands for: its name, title, categories and tokens, and whether it is hidden."""

from itertools import chain, islice

import msgspec
import numpy as np

from freshrank.events import Item
from freshrank.state.categories import Categories, category_names
from freshrank.state.ragged import Ragged, Texts
from freshrank.state.table import Arrays, Table
from freshrank.state.tokens import category_id

ITEM_TOKENS = 12
# These bound only what an explanation shows. Filters know every category, whole.
LABEL_LENGTH = 120
LABELLED_CATEGORIES = 32


class Catalog(Table):
    """`tokens` holds token rows, padded with 0. `servable` is false for hidden items and free rows.

    `category` is the stable id of the item's first category, or 0. Format 1 stored no title and no other
    category: loading it sets `lacks_details`, for the learner to describe the items again.
    """

    def __init__(self) -> None:
        super().__init__(tokens=(np.int32, ITEM_TOKENS), category=(np.int64,), servable=(np.bool_,))
        self.names, self.categories, self._labels = Texts(), Categories(), Texts()
        self._runs: dict[str, Ragged | Categories] = {
            "name": self.names,
            "category": self.categories,
            "label": self._labels,
        }
        self.lacks_details = False

    def describe(self, rows: np.ndarray, items: list[Item], tokens: np.ndarray) -> None:
        self.reset(rows)
        self["tokens"][rows] = tokens
        self["category"][rows] = [category_id(item.attributes) for item in items]
        self["servable"][rows] = [not item.hidden for item in items]
        named = [category_names(item.attributes.get("category", ())) for item in items]
        self.names.write(rows, [item.item for item in items])
        self.categories.put(
            rows, np.fromiter(chain(*named), np.int64), np.array([*map(len, named)], np.int32)
        )
        self._labels.write(rows, list(map(_label, items, named)))

    def erase(self, rows: np.ndarray) -> None:
        self.reset(rows)
        for runs in self._runs.values():
            runs.put(rows, np.zeros(0, np.int64), np.zeros(len(rows), np.int32))

    def labels(self, rows: np.ndarray) -> list[tuple[str | None, list[str]]]:
        """Each row's title and the names of its categories."""
        labels = (msgspec.json.decode(label or '[""]') for label in self._labels.read(rows))
        return [(title or None, categories) for title, *categories in labels]

    def forget_tokens(self, dropped: np.ndarray) -> None:
        tokens = self["tokens"][: self.size]
        stale = np.isin(tokens, dropped)
        tokens[stale] = 0
        self.touch(np.flatnonzero(stale.any(axis=1)))

    def changes(self) -> Arrays:
        arrays = super().changes()
        return arrays and arrays | self._packed(arrays["rows"])

    def dump(self) -> Arrays:
        return super().dump() | self._packed(np.arange(self.size))

    def load(self, arrays: Arrays) -> None:
        super().load(arrays)
        rows = arrays["rows"] if "rows" in arrays else np.arange(len(arrays["servable"]))
        if "names" not in arrays:
            for name, runs in self._runs.items():
                runs.put(rows, arrays[f"{name}_values"], arrays[f"{name}_lengths"])
            return
        first, self.lacks_details = arrays["category"], True
        self.names.write(rows, msgspec.msgpack.decode(arrays["names"].data))
        self.categories.put(rows, first[first != 0], (first != 0).astype(np.int32))
        self._labels.write(rows, [""] * len(rows))

    def _packed(self, rows: np.ndarray) -> Arrays:
        arrays = {}
        for name, runs in self._runs.items():
            arrays[f"{name}_values"], arrays[f"{name}_lengths"] = runs.take(rows)
        return arrays


def _label(item: Item, categories: dict[int, str]) -> str:
    title = item.attributes.get("title", "")
    title = item.attributes.get("name", "") if title == "" else title
    text = " ".join(map(str, title)) if isinstance(title, list) else str(title)
    parts = [part[:LABEL_LENGTH] for part in (text, *islice(categories.values(), LABELLED_CATEGORIES))]
    return msgspec.json.encode(parts).decode() if any(parts) else ""
