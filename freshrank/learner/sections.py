"""Deltas and snapshots name each array `section/key`."""

from collections.abc import Iterator, Mapping

import numpy as np

from freshrank.state.table import Arrays, Section


def joined(parts: Mapping[str, Arrays]) -> Arrays:
    return {f"{name}/{key}": array for name, part in parts.items() for key, array in part.items()}


def dump(sections: Mapping[str, Section]) -> Arrays:
    return joined({name: section.dump() for name, section in sections.items()})


class BySection(Mapping[str, Arrays]):
    """A delta's or a snapshot's arrays by section, each read only when it is asked for."""

    def __init__(self, arrays: Mapping[str, np.ndarray], for_training: bool = True) -> None:
        self._arrays = arrays
        self._keys: dict[str, list[str]] = {}
        for path in arrays:
            name, key = path.split("/")
            if for_training or not key.startswith("train_"):
                self._keys.setdefault(name, []).append(key)

    def __getitem__(self, name: str) -> Arrays:
        return {key: self._arrays[f"{name}/{key}"] for key in self._keys[name]}

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def load_into(self, sections: Mapping[str, Section]) -> None:
        for name in self._keys:
            if name in sections:
                sections[name].load(self[name])
