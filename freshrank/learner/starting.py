"""Gives new rows their first vectors, in every network of a model."""

from collections.abc import Mapping, Sequence

import numpy as np

from freshrank.models.embedding import Embedding
from freshrank.models.mind import Mind
from freshrank.models.ranker import Ranker
from freshrank.state.catalog import Catalog
from freshrank.state.vocabulary import Vocabulary

Embedder = Mind | Ranker


class Starter:
    """All of `others` get the same draws, so that they compare in pairs."""

    def __init__(
        self,
        seed: int,
        spaces: Mapping[str, Vocabulary],
        catalog: Catalog,
        matcher: Mind,
        others: list[Embedder],
    ) -> None:
        self._seed, self._spaces, self._catalog = seed, spaces, catalog
        self._matcher, self.others = matcher, others

    def start(self, space: str, rows: np.ndarray) -> None:
        self._draw(space, rows, [self._matcher], self.others)

    def place_items(self, rows: np.ndarray, networks: Sequence[Embedder] = ()) -> None:
        """Move items that were just started to their attributes, by default in all networks."""
        for network in networks or [self._matcher, *self.others]:
            network.items.start_from(rows, self._catalog["tokens"][rows])

    def start_every_row(self, network: Embedder) -> None:
        """For a network that joins a model which has rows already."""
        for space, vocabulary in self._spaces.items():
            self._draw(space, np.flatnonzero(vocabulary.keys), [network])
        self.place_items(np.flatnonzero(self._spaces["items"].keys), [network])

    def _draw(self, space: str, rows: np.ndarray, *turns: Sequence[Embedder]) -> None:
        if not len(rows):
            return
        random = np.random.default_rng([self._seed, abs(int(self._spaces[space].keys[rows[0]]))])
        for networks in turns:
            state = random.bit_generator.state
            for network in networks:
                random.bit_generator.state = state
                for embedding in tables(network, space):
                    embedding.start(rows, random)


def tables(network: Embedder, space: str) -> list[Embedding]:
    return [table for table in (network.items.centres, *network.embeddings.values()) if table.space == space]
