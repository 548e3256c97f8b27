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
    return filled[np.argsort(-logits[filled], kind="stable")]
