"""One training step: make features, score, learn, and only then count."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from freshrank.learner.blending import best_first, blended
from freshrank.learner.counting import Taught, count
from freshrank.learner.encoding import Encoded, Encoder, Query
from freshrank.learner.join import Lesson
from freshrank.learner.match_training import SLATE, RecentItems, slate_draws, train_blender, train_mind
from freshrank.learner.metrics import RECALL_AT, Progress
from freshrank.learner.model import Model
from freshrank.learner.placing import place
from freshrank.learner.rank_training import RIVALS, Batch, rival_columns, train_ranker
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.numbers import CANDIDATE_NUMBERS
from freshrank.state.ids import stable_id

_ALL_SOURCES = np.ones(3, np.float32)
_BLENDER_PACE, MIND_PACE = 2.0, 0.5  # times the learning rate


class Trainer:
    def __init__(self, model: Model, progress: Progress, recent: RecentItems) -> None:
        self._model, self._progress, self._recent = model, progress, recent
        self._encoder = Encoder(model)
        place(model.settings, model.matcher, model.blender, *model.rankers.values())
        self.pause: Callable[[], None] = lambda: None  # called between the parts of a step
        self.on_batch: list[Callable[[Batch, np.random.Generator], None]] = []  # more rankers to train

    def step(self, lessons: Sequence[Lesson], queries: Sequence[Query], sampled: bool) -> bool:
        """False if a loss or gradient was not finite, so that a model was left as it was.

        `sampled` says that the log has no negatives of its own.
        """
        model = self._model
        random = np.random.default_rng([model.settings.seed, int(model.ranker.dense["train_steps"][0])])
        ids = np.array([stable_id(lesson.showing.item) for lesson in lessons])
        flags = np.array([(lesson.showing.engaged, lesson.labelled, lesson.pick) for lesson in lessons])
        taught = Taught(model.items.find(ids), ids, *flags.T)
        self.pause()
        encoded = self._encoder.requests(queries)
        self.pause()
        slate, _ = self._encoder.candidates(encoded, taught.rows[:, None], slate_draws(taught.picks, random))
        keep_or_restore_features(lessons, slate)

        self.pause()
        columns = np.tile(np.r_[0 : 1 + RIVALS, SLATE : SLATE + sampled], (len(lessons), 1))
        if sampled:
            columns[:, -1] = random.integers(1, 1 + SLATE, len(lessons))
        with torch.enable_grad():
            finite = self._learn_matching(encoded, slate, taught, lessons, columns, random)
            batch = Batch(lessons, queries, taught, encoded, slate.columns(columns), sampled)
            for train in self.on_batch:
                self.pause()
                train(batch, random)
            self.pause()
            finite &= self._learn_ranking(batch, random)
        self.pause()
        count(model, taught, encoded, slate.request_numbers)
        self._recent.add(taught.rows[taught.picks])
        model.matcher.items.pull_centres(taught.rows, slate.tokens[:, 0].copy())
        return finite

    def _learn_matching(
        self,
        encoded: Encoded,
        slate: Candidates,
        taught: Taught,
        lessons: Sequence[Lesson],
        columns: np.ndarray,
        random: np.random.Generator,
    ) -> bool:
        """Also writes into `columns` the rivals that the ranker will meet."""
        model, rate = self._model, self._model.settings.learning_rate
        picks = np.flatnonzero(taught.picks & (taught.rows > 0))
        if not len(picks):
            return True
        weights = np.array([lessons[i].showing.weight for i in picks.tolist()], np.float32)
        requests = encoded.requests.take(picks)
        interests, loss = self._train_mind(requests, taught.rows[picks], weights, random)
        self.pause()
        self._measure_recall(encoded, taught, picks[:1], interests[:1])
        self.pause()
        blend, blend_loss = train_blender(model, requests, interests, slate.take(picks), weights)
        columns[picks, 1 : 1 + RIVALS] = rival_columns(np.nan_to_num(blend), random)
        self.pause()
        finite = model.blender.learn(blend_loss, _BLENDER_PACE * rate)
        self.pause()
        return model.matcher.learn(loss, MIND_PACE * rate) and finite

    def _train_mind(
        self, requests: Requests, targets: np.ndarray, weights: np.ndarray, random: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        return train_mind(self._model, self._recent, requests, targets, weights, random)

    def _learn_ranking(self, batch: Batch, random: np.random.Generator) -> bool:
        return train_ranker(self._model, self._model.ranker, self._progress, batch, random, self.pause)

    @torch.no_grad()
    def _measure_recall(
        self, encoded: Encoded, taught: Taught, one: np.ndarray, interests: torch.Tensor
    ) -> None:
        """For one pick a step: is it among the best RECALL_AT of the counted candidates, as blended?"""
        model = self._model
        single = Encoded(encoded.requests.take(one), encoded.triggers[one], encoded.cohorts[one])
        given, servable = taught.rows[one, None][:, :0], model.catalog["servable"]
        candidates, priors = self._encoder.candidates(
            single, given, None, 4 * RECALL_AT, servable, _ALL_SOURCES
        )
        rows, logits = candidates.items[0], blended(model, single.requests, interests, candidates, priors)
        self._progress.add_recall(taught.rows[one[0]] in rows[best_first(rows, logits)[:RECALL_AT]])


def keep_or_restore_features(lessons: Sequence[Lesson], slate: Candidates) -> None:
    """A showing is always taught with the features that it had on arrival."""
    numbers = np.hstack([slate.numbers[:, 0], slate.request_numbers])
    for i, lesson in enumerate(lessons):
        if lesson.arrived:
            lesson.showing.numbers = numbers[i].tobytes()
        else:
            stored = np.frombuffer(lesson.showing.numbers, np.float32)
            slate.numbers[i, 0], slate.request_numbers[i] = (
                stored[:CANDIDATE_NUMBERS],
                stored[CANDIDATE_NUMBERS:],
            )
