"""A ranker's step: score a batch, record the scores, and then learn from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from freshrank.config import CONTROL
from freshrank.learner.counting import Taught
from freshrank.learner.encoding import Encoded, Query
from freshrank.learner.join import Lesson
from freshrank.learner.metrics import Progress
from freshrank.learner.model import Model
from freshrank.learner.rank_losses import RIVALS, pairwise_loss, ranker_loss
from freshrank.models.inputs import Candidates
from freshrank.models.pool import Pool
from freshrank.models.ranker import Ranker
from freshrank.state.ids import stable_id


class Batch(NamedTuple):
    """Column 0 of `candidates` is each lesson's item, and the next RIVALS are what a pick was chosen over.

    With `sampled`, the log has no negatives, and a last column stands in for one.
    """

    lessons: Sequence[Lesson]
    queries: Sequence[Query]
    taught: Taught
    encoded: Encoded
    candidates: Candidates
    sampled: bool


def rival_columns(blend: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[picks, RIVALS]: slate columns drawn as the matcher would propose them, given its logits."""
    chances = np.exp(blend[:, 1:] - blend[:, 1:].max(axis=1, keepdims=True)).cumsum(axis=1)
    draws = random.random((len(blend), RIVALS)) * chances[:, -1:]
    return 1 + (chances[:, None, :-1] <= draws[:, :, None]).sum(axis=2)


def train_ranker(
    model: Model,
    ranker: Ranker,
    progress: Progress,
    batch: Batch,
    random: np.random.Generator,
    pause: Callable[[], None] = lambda: None,
    variant: str = CONTROL,
) -> bool:
    """False if the step was not finite, and so was not taken."""
    settings, (lessons, _, taught, encoded, candidates, sampled) = model.settings, batch
    blind = settings.time_mask * random.random(len(lessons)) if settings.time_mask else None
    times = np.array([lesson.showing.time for lesson in lessons], float)
    logits = ranker(encoded.requests, candidates, blind, times)
    pause()
    record_scores(progress, batch, logits.engaged.detach().numpy(), variant)
    loss = ranker_loss(model, lessons, candidates, logits, _has_negative(batch) if sampled else None)
    if not sampled and settings.pairwise_weight and taught.labelled.any():
        own = logits.engaged[torch.from_numpy(taught.labelled.copy()), 0]
        loss = loss + settings.pairwise_weight * pairwise_loss(progress, own)
    pause()
    finite = ranker.learn(loss, settings.learning_rate)
    ranker.items.pull_centres(taught.rows, candidates.tokens[:, 0].copy())
    if ranker.pool:
        waited = np.array([lesson.showing.waiting for lesson in lessons])
        _add_to_pool(ranker.pool, batch, times + settings.join_window * waited)
    return finite


def _add_to_pool(pool: Pool, batch: Batch, known: np.ndarray) -> None:
    """`known` is when each label became final. Without stand-in negatives, every label would be the same."""
    requests, taught = batch.encoded.requests, batch.taught
    columns = [(0, taught.labelled, taught.engaged)]
    if batch.sampled:
        columns.append((-1, taught.labelled & _has_negative(batch), np.zeros_like(taught.engaged)))
    for column, wanted, engaged in columns:
        shown = batch.candidates.columns(np.full((len(known), 1), column))
        pool.add(requests, replace(shown, items=shown.items * wanted[:, None]), engaged, known)


def _has_negative(batch: Batch) -> np.ndarray:
    drawn = batch.candidates.items[:, -1]
    return (drawn != batch.taught.rows) & (drawn > 0)


def record_scores(progress: Progress, batch: Batch, scores: np.ndarray, variant: str = CONTROL) -> None:
    """A joined outcome is judged by the score that it got at its impression."""
    lessons, taught = batch.lessons, batch.taught
    for lesson, logit in zip(lessons, scores[:, 0].tolist(), strict=True):
        if lesson.arrived:
            lesson.showing.keep_logit(variant, logit)
    showings = [lesson.showing for lesson in lessons if lesson.labelled]
    users = np.array([stable_id(showing.user) for showing in showings], np.int64)
    logits = np.array([showing.logit_of(variant) for showing in showings])
    progress.add(users, taught.engaged[taught.labelled], logits)
    if batch.sampled:
        rival = _has_negative(batch)
        rivals = scores[rival & taught.labelled, -1]
        progress.add(users[rival[taught.labelled]], np.zeros(len(rivals), bool), rivals)
