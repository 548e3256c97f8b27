"""Which variant's ranker serves each user."""

from collections.abc import Mapping

import numpy as np

from freshrank.config import CONTROL, Variant
from freshrank.state.table import Values


def variant_prefix(name: str, variant: Variant) -> str:
    """Of the names of a variant's sections in deltas and snapshots."""
    return f"variant.{name}.{variant.ranker}."


class Split(Values):
    """A user's stable id is a point in [0, 1). The variants take their shares of that in order of name.

    The control has the rest, and the users of any variant that is not `open`.

    >>> split = Split({"sim": Variant(ranker="sim-hard", share=0.5)})
    >>> split.variant_of(2**62), split.set_open("sim", True), split.variant_of(2**62), split.variant_of(-1)
    ('control', None, 'sim', 'control')
    """

    def __init__(self, variants: Mapping[str, Variant]) -> None:
        super().__init__(open=np.zeros(len(variants), np.bool_))
        self._names = sorted(variants)
        self._shares = [variants[name].share for name in self._names]

    def variant_of(self, user: int) -> str:
        point = user % 2**64 / 2**64
        for name, share in zip(self._names, self._shares, strict=True):
            if point < share:
                return name if self.is_open(name) else CONTROL
            point -= share
        return CONTROL

    @property
    def is_whole(self) -> bool:
        """Whether every variant that should have users has them."""
        return all(is_open for is_open, share in zip(self["open"], self._shares, strict=True) if share)

    def is_open(self, name: str) -> bool:
        return bool(self["open"][self._names.index(name)])

    def set_open(self, name: str, is_open: bool) -> None:
        if self.is_open(name) != is_open:
            self["open"][self._names.index(name)] = is_open
            self.touch()
