"""The searches of the long history: each picks k actions for every candidate. No gradient passes through.

An `IndexedSearch` (`sim-hard`, `sim-soft`, `eta-stale`) is always fresh until its first `rebuild`, and from
then on sees only its last build. To run several rankers on one learner's batches, each at its own interval:

    model.attach(name, ranker)
    search = search_of(ranker)  # None for a ranker that does not search
    search.rebuild(ranker.items, -inf, {})  # an empty index to start with; never rebuild to stay fresh

    # After training on each batch:
    changed |= {query.user: query.history for query in batch.queries}
    if time - search.index.time >= interval:
        search.rebuild(ranker.items, time, changed)  # costs the item table and the changed users' histories
        changed = {}

    search.places(ranker.items, requests, candidates.items)  # what it chooses
    search.exact(ranker.items, requests, candidates.items)  # the top k by live inner product

Both are [requests, candidates, k] places, counted from the start of the long history and padded with −1.
"""

from collections.abc import Mapping

import numpy as np
from torch import nn

from freshrank.models.embedding import ItemEmbedding
from freshrank.models.inputs import Requests
from freshrank.models.search_index import SearchIndex
from freshrank.models.sizes import Sizes
from freshrank.retrieval.hamming import hamming_top_k
from freshrank.retrieval.products import product_top_k
from freshrank.state.table import Table
from freshrank.state.vocabulary import Vocabulary


def long_span(sizes: Sizes) -> slice:
    return slice(sizes.short_history, sizes.short_history + sizes.long_history)


def long_history(requests: Requests, span: slice) -> tuple[np.ndarray, np.ndarray]:
    """The item rows [requests, actions] within the span, and how many of them each request has."""
    history = np.ascontiguousarray(requests.items[:, span])
    return history, np.minimum(np.maximum(requests.lengths - span.start, 0), history.shape[1])


class Search(nn.Module):
    """By inner product under the live embeddings, unless a subclass says otherwise."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.k, self.span = sizes.top_k, long_span(sizes)

    def places(self, items: ItemEmbedding, requests: Requests, candidates: np.ndarray) -> np.ndarray:
        return self.exact(items, requests, candidates)

    def exact(self, items: ItemEmbedding, requests: Requests, candidates: np.ndarray) -> np.ndarray:
        history, lengths = long_history(requests, self.span)
        present = np.arange(history.shape[1]) < lengths[:, None]
        return product_top_k(items["vector"], history, present, candidates, self.k)


class HammingSearch(Search):
    def places(self, items: ItemEmbedding, requests: Requests, candidates: np.ndarray) -> np.ndarray:
        return hamming_top_k(self.fingerprints(items), *long_history(requests, self.span), candidates, self.k)

    def fingerprints(self, items: ItemEmbedding) -> np.ndarray:
        return items.fingerprints()


class IndexedSearch(Search):
    lists_actions = True  # whether a build also fixes which actions can be found

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.index = SearchIndex(self._key(sizes))
        self.connect(Vocabulary(0), Table(category=(np.int64,)))

    def connect(self, vocabulary: Vocabulary, catalog: Table) -> None:
        """Tell it which item each row is."""
        self._vocabulary, self._catalog = vocabulary, catalog
        vocabulary.on_drop.append(self.index.items.reset)

    def rebuild(
        self, items: ItemEmbedding, time: float, histories: Mapping[int, np.ndarray], version: int = 0
    ) -> None:
        """Freeze the items' keys, and `post` these users' histories. Other users keep their lists."""
        known = self._vocabulary.keys != 0
        self.index.freeze(self._live_keys(items)[: len(known)], known)
        self.index.stamp(time, version)
        if self.lists_actions:
            for user, actions in histories.items():
                self.post(user, actions)

    def post(self, user: int, actions: np.ndarray) -> bool:
        """List a user's stored actions anew. False if some were left out because their items have no row."""
        raise NotImplementedError

    def lists_are_outdated(self) -> bool:
        """Whether the next build must also be given the users who have not acted."""
        return False

    def _key(self, sizes: Sizes) -> tuple:
        raise NotImplementedError

    def _live_keys(self, items: ItemEmbedding) -> np.ndarray:
        raise NotImplementedError

    def _frozen(self, column: str) -> np.ndarray:
        """Zero for the rows that are newer than the build."""
        self.index.items.grow(self._vocabulary.size)
        return self.index.items[column]

    def _listed(self, requests: Requests) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The users' lines and their bounds; each place's serial, and whether the build has its item."""
        assert requests.ids is not None and requests.serials is not None, "attach the ranker to the model"
        history, lengths = long_history(requests, self.span)
        eligible = (np.arange(history.shape[1]) < lengths[:, None]) & self._frozen("known").take(history)
        serials = np.ascontiguousarray(requests.serials[:, self.span])
        return *self.index.postings.gather(requests.ids.tolist()), serials, eligible


class StaleHammingSearch(IndexedSearch, HammingSearch):
    """Frozen fingerprints over the fresh history."""

    lists_actions = False

    def fingerprints(self, items: ItemEmbedding) -> np.ndarray:
        return self._frozen("key") if self.index.built else self._live_keys(items)

    def _key(self, sizes: Sizes) -> tuple:
        return np.uint64, sizes.bits // 64

    def _live_keys(self, items: ItemEmbedding) -> np.ndarray:
        return items.fingerprints()


def search_of(ranker: nn.Module) -> Search | None:
    return next((module for module in ranker.modules() if isinstance(module, Search)), None)
