"""UBR4CTR: a learned choice of the candidate's fields is a query, and BM25 picks the older actions."""

import numpy as np
import torch
from numba import njit

from freshrank.models.attention import TargetAttention
from freshrank.models.bm25 import add_scores, invert, item_values, take_best
from freshrank.models.embedding import Embedding, ItemEmbedding
from freshrank.models.encoders import Encoder, Scene
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.network import Linear
from freshrank.models.searches import long_history, long_span
from freshrank.models.sizes import Sizes
from freshrank.models.transfer import on_host
from freshrank.state.table import Table


class Bm25Attention(Encoder):
    """An action's BM25 score is added to its attention logit, and the choice of fields learns from that."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.width, self.k, self.span = sizes.dim, sizes.top_k, long_span(sizes)
        self.fields = Embedding("tokens", sizes.dim, 0.2, 0.3 / sizes.dim**0.5, 0.3)
        self.widen, self.narrow = Linear(2 * sizes.dim, sizes.dim), Linear(sizes.dim, 1, 0.1)
        self.attention = TargetAttention(sizes.dim, sizes.attention_heads)
        self.connect(Table(tokens=(np.int32, 0)))

    def connect(self, catalog: Table) -> None:
        """The catalog describes the actions' items. It is only read, so it is no section of this model."""
        self._tokens = lambda items: catalog["tokens"].take(items, axis=0, mode="clip")

    def prepare(self, items: ItemEmbedding, requests: Requests, candidates: Candidates) -> np.ndarray:
        return candidates.tokens

    def choice(self, scene: Scene) -> torch.Tensor:
        """[requests, candidates, 1 + tokens] in (0, 1): how much the id and each token count in the query."""
        own = scene.candidates[:, :, None]
        fields = torch.cat([own, self.fields(scene.prepared[self])], 2)
        return self.narrow(self.widen(torch.cat([fields, own.expand_as(fields)], -1)).relu())[
            ..., 0
        ].sigmoid()

    def forward(self, scene: Scene) -> torch.Tensor:
        requests, choice = scene.requests, self.choice(scene)
        history, lengths = long_history(requests, self.span)
        if not lengths.any():
            return torch.zeros_like(scene.candidates)
        items = history[np.arange(history.shape[1]) < lengths[:, None]]  # request after request
        documents, starts = item_values(items, self._tokens(items)), np.r_[0, lengths.cumsum()]
        queries = item_values(scene.slate.items, scene.slate.tokens)
        found, gains = _search(documents, starts, queries, on_host(choice), self.k)

        used, places = np.unique(found.clip(0), return_inverse=True)  # so that each is embedded once
        request = np.searchsorted(starts, used, "right") - 1
        at = request, used - starts[request] + self.span.start
        chosen = np.where(found >= 0, places.reshape(found.shape), -1)
        gaze = scene.gaze and scene.gaze.at(at[1], chosen)
        # A second copy to a device, since the search had to wait for the query.
        actions, kept, gains = scene.link.send(requests.at(*at), chosen, gains)
        scores = (torch.as_tensor(gains) * choice[:, :, None]).sum(-1)
        return self.attention.over_scored(
            scene.candidates, scene.embed(actions), torch.as_tensor(kept), scores, gaze
        )


@njit(cache=True, nogil=True)
def _search(
    documents: np.ndarray, starts: np.ndarray, queries: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's best k among its request's documents, or −1; and each field's unweighted gain."""
    found = np.full((*queries.shape[:2], k), -1, np.int32)
    gains = np.zeros((*queries.shape[:2], k, queries.shape[2]), np.float32)
    rarities = np.empty(queries.shape[2], np.float32)
    for r in range(len(queries)):
        own = documents[starts[r] : starts[r + 1]]
        postings = invert(own)
        for c in range(queries.shape[1]):
            scores = np.zeros(len(own), np.float32)
            for f, value in enumerate(queries[r, c]):
                # The floor keeps a user's favourite category, which most actions have, from counting against.
                rarities[f] = add_scores(postings, value, float(weights[r, c, f]), 1.0, len(own), scores)
            take_best(scores, found[r, c])
            for j in range(min(k, len(own))):
                if found[r, c, j] < 0:
                    break
                for f, value in enumerate(queries[r, c]):
                    for held in own[found[r, c, j]]:
                        gains[r, c, j, f] += rarities[f] * (held == value)
                found[r, c, j] += starts[r]
    return found, gains


# Compiled with other files' code, whose digest is e1229440f470.
