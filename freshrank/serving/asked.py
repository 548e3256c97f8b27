"""A question as the model sees it: whose actions count, who scores it, and which items its rules allow."""

from collections.abc import Generator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from freshrank.learner.encoding import NO_LIMIT, Encoder, Query, request_tokens
from freshrank.learner.model import Model
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.ranker import Logits, Ranker
from freshrank.serving.answers import Question
from freshrank.state.history import ACTION, History
from freshrank.state.ids import CLICK_CODE, context_code, stable_id
from freshrank.state.many_ids import stable_ids

_BETWEEN_RECENT = 30.0  # seconds; `recent` has no times, and models read an action's age


class Scoring(NamedTuple):
    ranker: Ranker
    with_actions: bool
    requests: Requests
    candidates: Candidates


Result = TypeVar("Result")
# Work that stops whenever it needs the ranker, so that several questions can share a call.
Steps = Generator[Scoring, Logits, Result]


class Asked:
    """For `similar`, the history that is encoded is the one item; the user only bars items."""

    def __init__(
        self, model: Model, encoder: Encoder, question: Question, history: History, now: float
    ) -> None:
        self.model, self.encoder, self.question, self.history = model, encoder, question, history
        self.variant, self.ranker = model.variant_of(question.user)
        # A given time hides the actions after it. Without one, a client's fast clock must hide nothing.
        self.until = np.inf if question.time is None else question.time
        profile, self.actions = history.header.profile, history.actions
        if question.recent:
            self.actions = np.concatenate([self.actions, self._clicks(question.recent, now)])
        read = self.actions
        if question.item:
            profile, read = None, self._clicks([question.item], now)
        context, tokens = context_code(question.context), request_tokens(question.context, profile)
        # After a crash, a learner may briefly serve weights from before a deletion.
        user = 0 if history.is_deleted else stable_id(question.user)
        self.encoded = encoder.requests([Query(user, read, NO_LIMIT, self.until, now, context, tokens)])
        self.stranger = question.kind != "rank" and not self.encoded.requests.lengths[0] and not profile

    @cached_property
    def vectors(self) -> torch.Tensor:
        """[1, vectors, dim] to search with: the interests, or the item's own vector."""
        mind, requests = self.model.matcher, self.encoded.requests
        return mind.vectors(requests.items) if self.question.item and not self.stranger else mind(requests)

    def rows(self, items: list[str]) -> np.ndarray:
        return self.model.items.find(stable_ids(items))

    def allowed(self) -> np.ndarray:
        """[items]: those that pass every rule but the cap."""
        question, categories = self.question, self.model.catalog.categories
        allowed = self.model.catalog["servable"][: self.model.items.size].copy()
        allowed[self.model.items.find(self.history.hidden())] = False
        if question.exclude_seen:
            allowed[self.model.items.find(self.actions["item"].copy())] = False
        if question.exclude:
            allowed[self.rows(question.exclude)] = False
        if question.item:
            allowed[self.rows([question.item])] = False
        if question.categories:
            allowed &= categories.having(question.categories, len(allowed))
        if question.exclude_categories:
            allowed &= ~categories.having(question.exclude_categories, len(allowed))
        return allowed

    def scoring(self, candidates: Candidates, with_actions: bool) -> Scoring:
        return Scoring(self.ranker, with_actions, self.encoded.requests, candidates)

    def _clicks(self, items: list[str], now: float) -> np.ndarray:
        """As actions that follow the stored ones. An unknown item tells nothing, so it is left out."""
        ids = stable_ids(items)
        ids = ids[self.model.items.find(ids) > 0]
        clicks, stored = np.zeros(len(ids), ACTION), self.history.actions
        latest = min(now, stored["time"][-1]) if len(stored) else -np.inf
        clicks["time"] = np.maximum(latest, now - _BETWEEN_RECENT * np.arange(len(ids), 0, -1))
        clicks["item"], clicks["action"] = ids, CLICK_CODE
        clicks["context"] = context_code(self.question.context)
        clicks["serial"] = self.history.header.serial + np.arange(len(ids))
        return clicks
