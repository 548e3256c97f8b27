"""Puts one request's candidates in the quick blend's order, for matching and for measuring its recall."""

import numpy as np
import torch

from freshrank.learner.model import Model
from freshrank.models.inputs import Candidates, Requests


def blended(
    model: Model, requests: Requests, interests: torch.Tensor, candidates: Candidates, log_priors: np.ndarray
) -> np.ndarray:
    """[candidates]: logits of being the next engagement."""
    likeness = model.matcher.likeness(requests, interests, candidates.items)
    return model.blender.quick(candidates, likeness).numpy()[0] + log_priors[0]


def best_first(rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The places of the rows that are not padding."""
    filled = np.flatnonzero(rows)
    return filled[descending(logits[filled])]


def descending(logits: np.ndarray) -> np.ndarray:
    """Places from the highest to the lowest. Equal ones keep their order.

    >>> descending(np.array([1.0, 3.0, 1.0, 2.0])).tolist()
    [1, 3, 0, 2]
    """
    order = np.argsort(-logits)  # several times as fast as a stable sort, which only ties need
    ranked = logits[order]
    if not (ties := ranked[1:] == ranked[:-1]).any():
        return order
    return order[np.argsort(np.concatenate([[0], np.cumsum(~ties)]) * len(order) + order)]
