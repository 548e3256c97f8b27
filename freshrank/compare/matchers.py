"""Compares matchers on a sample of engagements, each asked for before any model has trained on it."""

from collections.abc import Sequence
from copy import copy, deepcopy

import numpy as np
import torch

from freshrank.compare.intervals import Schedule, interval_text
from freshrank.compare.measurements import Matches
from freshrank.learner.counting import Taught
from freshrank.learner.encoding import Encoded, Encoder
from freshrank.learner.join import Lesson
from freshrank.learner.match_training import RecentItems, train_mind
from freshrank.learner.metrics import RECALL_AT
from freshrank.learner.model import Model
from freshrank.learner.trainer import MIND_PACE
from freshrank.models.inputs import Requests
from freshrank.models.mind import Mind
from freshrank.serving.matching import Matcher
from freshrank.state.ids import stable_id

_IN_A_BATCH = 8


class Matchers:
    """The model's own matcher is MIND. One more, with a single vector, trains beside it."""

    def __init__(self, model: Model, interval: float) -> None:
        self._model, self._encoder, self._schedule = model, Encoder(model), Schedule(interval)
        self._random = np.random.default_rng(model.settings.seed)
        single = Model(model.settings.model_copy(update={"matcher": "youtube"})).matcher
        model.attach("one vector", single)
        self._mind, self._single = _alone(model, model.matcher), _alone(model, single)
        self._stale, when = self._index(self._mind), interval_text(interval)
        self.matches = {
            "mind": Matches("MIND alone, with a fresh binary index"),
            f"mind@{when}": Matches(f"MIND alone, with a binary index built every {when}"),
            "youtube": Matches("One vector for a user, with a fresh binary index"),
            "blend": Matches("MIND blended with the other sources, as match answers"),
        }

    def train(
        self,
        recent: RecentItems,
        requests: Requests,
        targets: np.ndarray,
        weights: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        """The single vector's step, against the negatives that MIND is about to draw."""
        _, loss = train_mind(self._single, recent, requests, targets, weights, deepcopy(random))
        self._single.matcher.learn(loss, MIND_PACE * self._model.settings.learning_rate)

    def follow(self, rows: np.ndarray, now: float) -> None:
        self._single.matcher.items.pull_centres(rows, self._model.catalog["tokens"][rows])
        if self._schedule.due(now):
            self._stale = self._index(self._mind)

    @torch.inference_mode()
    def measure(self, encoded: Encoded, taught: Taught, lessons: Sequence[Lesson]) -> None:
        """As `match` does by default, each leaves out the user's history; so a repeat is not asked for."""
        model, requests = self._model, encoded.requests
        new = taught.picks & (requests.lengths > 0) & (requests.items != taught.rows[:, None]).all(axis=1)
        views = self._mind, self._mind, self._single, model
        matchers = self._index(self._mind), self._stale, self._index(self._single), self._index(model)
        servable = model.catalog["servable"][: model.items.size]
        for i in self._random.permutation(np.flatnonzero(new))[:_IN_A_BATCH]:
            one = Encoded(requests.take(np.array([i])), encoded.triggers[[i]], encoded.cohorts[[i]])
            allowed = servable.copy()
            allowed[requests.items[i]] = False
            if not allowed.any():
                continue
            for view, matcher, matches in zip(views, matchers, self.matches.values(), strict=True):
                found = matcher.personal(one, view.matcher(one.requests), allowed, RECALL_AT)[0][:RECALL_AT]
                matches.users.append(stable_id(lessons[i].showing.user))
                matches.hits.append(taught.rows[i] in found)
                matches.found.update(found.tolist())
                matches.coverage = len(matches.found) / np.count_nonzero(servable)

    def _index(self, view: Model) -> Matcher:
        view.matcher.items.fingerprints()
        return Matcher(view, self._encoder)


def _alone(model: Model, matcher: Mind) -> Model:
    """The model's tables, with this matcher as the only source of candidates."""
    view = copy(model)
    view.matcher, view.settings = matcher, model.settings.model_copy(update={"sources": {"mind"}})
    return view
