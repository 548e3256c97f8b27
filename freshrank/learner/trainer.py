"""One training step: make features, score, learn, and only then count."""

from collections.abc import Sequence

import numpy as np
import torch

from freshrank.learner.counting import Taught, count
from freshrank.learner.encoding import Encoded, Encoder, Query
from freshrank.learner.join import Lesson
from freshrank.learner.match_training import SLATE, RecentItems, slate_draws, train_blender, train_mind
from freshrank.learner.metrics import RECALL_AT, Progress
from freshrank.learner.model import Model
from freshrank.learner.rank_training import RIVALS, ranker_loss, rival_columns
from freshrank.models.inputs import Candidates
from freshrank.models.numbers import CANDIDATE_NUMBERS
from freshrank.state.ids import stable_id
from freshrank.tune import T

_ALL_SOURCES = np.ones(3, np.float32)


class Trainer:
    def __init__(self, model: Model, progress: Progress, recent: RecentItems) -> None:
        self._model, self._progress, self._recent = model, progress, recent
        self._encoder = Encoder(model)

    def step(self, lessons: Sequence[Lesson], queries: Sequence[Query], sampled: bool) -> bool:
        """False if a loss or gradient was not finite, so that a model was left as it was.

        `sampled` says that the log has no negatives of its own.
        """
        model = self._model
        random = np.random.default_rng([model.settings.seed, int(model.ranker.dense["train_steps"][0])])
        ids = np.array([stable_id(lesson.showing.item) for lesson in lessons])
        flags = np.array([(lesson.showing.engaged, lesson.labelled, lesson.pick) for lesson in lessons])
        taught = Taught(model.items.find(ids), ids, *flags.T)
        encoded = self._encoder.requests(queries)
        slate, _ = self._encoder.candidates(encoded, taught.rows[:, None], slate_draws(taught.picks, random))
        _keep_or_restore_features(lessons, slate)

        columns = np.tile(np.r_[0 : 1 + RIVALS, SLATE : SLATE + sampled], (len(lessons), 1))
        if sampled:
            columns[:, -1] = random.integers(1, 1 + SLATE, len(lessons))
        with torch.enable_grad():
            finite = self._learn_matching(encoded, slate, taught, lessons, columns, random)
            if not T("no_rank", 0):
                finite &= self._learn_ranking(
                    encoded, slate.columns(columns), taught, lessons, sampled, random
                )
        count(model, taught, encoded, slate.request_numbers)
        self._recent.add(taught.rows[taught.visits])
        for embedding in model.matcher.items, model.ranker.items:
            embedding.pull_centres(taught.rows, slate.tokens[:, 0].copy())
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
        visits = np.flatnonzero(taught.visits)
        if not len(visits):
            return True
        users = np.array([lesson.showing.weight for lesson in lessons], np.float32)
        weights = (users * np.where(taught.picks, np.float32(1), np.float32(T("m_skip", 0.3))))[visits]
        requests = encoded.requests.take(visits)
        interests, loss = train_mind(model, self._recent, requests, taught.rows[visits], weights, random)
        finite, picks = True, visits[taught.picks[visits]]
        if len(picks):
            interests = interests[taught.picks[visits]]
            self._measure_recall(encoded, taught, picks[:1], interests[:1])
            blend, blend_loss = train_blender(model, interests, slate.take(picks), users[picks])
            columns[picks, 1 : 1 + RIVALS] = rival_columns(np.nan_to_num(blend), random)
            finite = model.blender.learn(blend_loss, T("b_lr", 2) * rate)
        return model.matcher.learn(loss, T("m_lr", 1) * rate) and finite

    def _learn_ranking(
        self,
        encoded: Encoded,
        candidates: Candidates,
        taught: Taught,
        lessons: Sequence[Lesson],
        sampled: bool,
        random: np.random.Generator,
    ) -> bool:
        model, settings = self._model, self._model.settings
        blind = settings.time_mask * random.random(len(lessons)) if settings.time_mask else None
        logits = model.ranker(encoded.requests, candidates, blind)
        scores = logits.engaged.detach().numpy()
        for lesson, logit in zip(lessons, scores[:, 0].tolist(), strict=True):
            if lesson.arrived:
                lesson.showing.logit = logit

        # A joined outcome is judged by the score that it got at its impression.
        showings = [lesson.showing for lesson in lessons if lesson.labelled]
        users = np.array([stable_id(showing.user) for showing in showings], np.int64)
        self._progress.add(users, taught.engaged[taught.labelled], np.array([s.logit for s in showings]))
        if sampled:
            rival = (candidates.items[:, -1] != taught.rows) & (candidates.items[:, -1] > 0)
            rivals = scores[rival & taught.labelled, -1]
            self._progress.add(users[rival[taught.labelled]], np.zeros(len(rivals), bool), rivals)
        return model.ranker.learn(
            ranker_loss(model, lessons, candidates, logits, sampled), settings.learning_rate
        )

    @torch.no_grad()
    def _measure_recall(
        self, encoded: Encoded, taught: Taught, one: np.ndarray, interests: torch.Tensor
    ) -> None:
        """For one pick a step: is it among the best RECALL_AT of the counted candidates, as blended?"""
        model = self._model
        single = Encoded(encoded.requests.take(one), encoded.triggers[one], encoded.cohorts[one])
        candidates, log_priors = self._encoder.candidates(
            single,
            taught.rows[one, None][:, :0],
            None,
            4 * RECALL_AT,
            model.catalog["servable"],
            _ALL_SOURCES,
        )
        blend = (
            model.blender(candidates, model.matcher.affinity(interests, candidates.items)).numpy()
            + log_priors
        )
        found = candidates.items[0][
            np.argsort(np.where(candidates.items[0] > 0, -blend[0], np.inf))[:RECALL_AT]
        ]
        self._progress.add_recall(taught.rows[one[0]] in found)


def _keep_or_restore_features(lessons: Sequence[Lesson], slate: Candidates) -> None:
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
