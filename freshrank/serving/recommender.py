"""Answers questions from one model version and their users' histories."""

import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch

from freshrank.learner.blending import descending
from freshrank.learner.encoding import Encoder
from freshrank.learner.model import Model
from freshrank.learner.snapshots import Delta
from freshrank.models.ranker import Logits
from freshrank.serving.answers import Answer, Question, Scored
from freshrank.serving.asked import Asked, Scoring, Steps
from freshrank.serving.explaining import Explainer
from freshrank.serving.finding import Finder
from freshrank.serving.matching import NO_ROWS, Matcher
from freshrank.state.history import History


class Recommender:
    """The caller lets one thread in at a time, so an answer never mixes two versions."""

    def __init__(self, model: Model) -> None:
        self.model, self._changed_at = model, time.time()
        self._encoder = Encoder(model)
        self.matcher = Matcher(model, self._encoder)

    def apply(self, delta: Delta) -> None:
        self.model.load(delta.arrays, delta.version)
        self.matcher.follow(delta.arrays)
        self._changed_at = time.time()

    def answer(self, question: Question, history: History) -> Answer:
        (answer,) = self.answer_all([(question, history)])
        if isinstance(answer, Exception):
            raise answer
        return answer

    @torch.inference_mode()
    def answer_all(self, questions: Sequence[tuple[Question, History]]) -> list[Answer | Exception]:
        """Each question's answer, or what it raised. Those that need the same ranker share its calls."""
        steps = [self._steps(question, history) for question, history in questions]
        answers: dict[int, Answer | Exception] = {}
        scored: dict[int, Logits | Exception | None] = dict.fromkeys(range(len(steps)))
        while scored:
            waiting: dict[int, Scoring] = {}
            for place, logits in scored.items():
                try:
                    if isinstance(logits, Exception):
                        raise logits
                    waiting[place] = next(steps[place]) if logits is None else steps[place].send(logits)
                except StopIteration as finished:
                    answers[place] = finished.value
                except Exception as error:
                    answers[place] = error
            scored = dict(_score(waiting))
        return [answers[place] for place in range(len(steps))]

    def _steps(self, question: Question, history: History) -> Steps[Answer]:
        asked, finder = (
            Asked(self.model, self._encoder, question, history, self._now(question, history)),
            None,
        )
        if question.kind == "rank":
            names, rows, scores = yield from self._rank(asked, question.items)
        else:
            finder = Finder(asked, self.matcher)
            rows, scores = yield from finder.find()
            names = self.model.catalog.names.read(rows)
        items, fallback = list(map(Scored, names, scores.tolist())), "trending" if asked.stranger else None
        answer = Answer(items, self.model.version, uuid.uuid4().hex, fallback, asked.variant)
        if question.explain:
            Explainer(asked, self.matcher).explain(answer, rows, finder)
        return answer

    def _now(self, question: Question, history: History) -> float:
        """For pages the clock stops at the last change, or ageing actions would shuffle the list."""
        if question.time is not None:
            return question.time
        if question.offset is None:
            return time.time()
        return min(time.time(), history.actions["time"][-1:].max(initial=self._changed_at))

    def _rank(self, asked: Asked, items: list[str]) -> Steps[tuple[list[str], np.ndarray, np.ndarray]]:
        if not items:
            return [], NO_ROWS, np.zeros(0)
        rows = asked.rows(items)
        candidates, _ = self._encoder.candidates(asked.encoded, rows[None])
        logits = yield asked.scoring(candidates, with_actions=False)
        order = descending(logits.engaged.numpy()[0])
        scores = logits.engaged.double().sigmoid().numpy()[0]
        return [items[place] for place in order.tolist()], rows[order], scores[order]


def _score(waiting: dict[int, Scoring]) -> dict[int, Logits | Exception]:
    groups, scored = defaultdict(list), dict[int, Logits | Exception]()
    for place, scoring in waiting.items():
        groups[scoring.ranker].append(place)
    for ranker, places in groups.items():
        if len(places) > 1:
            with suppress(Exception):  # they are tried one by one below, where the culprit fails alone
                pairs = [(waiting[place].requests, waiting[place].candidates) for place in places]
                with_actions = any(waiting[place].with_actions for place in places)
                scored.update(zip(places, ranker.together(pairs, with_actions), strict=True))
    for place, (ranker, with_actions, requests, candidates) in waiting.items():
        if place not in scored:
            try:
                scored[place] = ranker(requests, candidates, with_actions=with_actions)
            except Exception as error:
                scored[place] = error
    return scored
