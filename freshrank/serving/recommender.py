"""Answers questions from one model version and one user's history."""

import time
import uuid

import numpy as np
import torch

from freshrank.learner.encoding import NO_LIMIT, Encoded, Encoder, Query, request_tokens
from freshrank.learner.model import Model
from freshrank.learner.snapshots import Delta
from freshrank.models.blender import combined
from freshrank.serving.answers import Answer, Question, Scored
from freshrank.serving.matching import Found, Matcher, ordered
from freshrank.state.counters import SHOWN
from freshrank.state.history import History
from freshrank.state.ids import HIDE_CODE, action_code, context_code, stable_id
from freshrank.state.table import distinct

# The ranker's pick head learns from few rivals, so it is noisier than the blends that it corrects.
_PICK_TRUST = 0.4
_NEW_UNTIL_SHOWN = 20
_NEW_CONSIDERED = 32
_NOTHING = np.zeros(0, np.int32)


class Recommender:
    """The caller lets one thread in at a time, so an answer never mixes two versions."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._encoder = Encoder(model)
        self.matcher = Matcher(model, self._encoder)

    def apply(self, delta: Delta) -> None:
        self.model.load(delta.arrays, delta.version)
        self.matcher.follow(delta.arrays)

    @torch.inference_mode()
    def answer(self, question: Question, history: History) -> Answer:
        profile, context = history.header.profile, question.context
        # A given time hides the actions after it. Without one, a client's fast clock must hide nothing.
        until, now = (np.inf, time.time()) if question.time is None else (question.time, question.time)
        tokens = request_tokens(context, profile)
        query = Query(
            stable_id(question.user), history.actions, NO_LIMIT, until, now, context_code(context), tokens
        )
        encoded = self._encoder.requests([query])
        stranger = question.kind != "rank" and not encoded.requests.lengths[0] and not profile
        if question.kind == "rank":
            names, scores = self._rank(question.items, encoded)
        else:
            rows, scores = self._find(question, history, encoded, stranger)
            names = [self.model.catalog.names[row] for row in rows.tolist()]
        items = list(map(Scored, names, scores.tolist()))
        return Answer(items, self.model.version, uuid.uuid4().hex, "trending" if stranger else None, "main")

    def _rank(self, items: list[str], encoded: Encoded) -> tuple[list[str], np.ndarray]:
        if not items:
            return [], np.zeros(0)
        rows = self.model.items.find(np.fromiter(map(stable_id, items), np.int64, len(items)))
        candidates, _ = self._encoder.candidates(encoded, rows[None])
        logits = self.model.ranker(encoded.requests, candidates, with_actions=False).engaged
        scores = logits[0].double().sigmoid().numpy()
        order = np.argsort(-scores, kind="stable")
        return list(map(items.__getitem__, order.tolist())), scores[order]

    def _find(
        self, question: Question, history: History, encoded: Encoded, stranger: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Item rows, best first. A score is the item's share of the chance of the user's next engagement."""
        model, k, actions = self.model, question.k, history.actions
        allowed = model.catalog["servable"][: model.items.size].copy()
        barred = actions if question.exclude_seen else actions[actions["action"] == HIDE_CODE]
        allowed[model.items.find(barred["item"].copy())] = False
        if not k or not allowed.any():
            return _NOTHING, np.zeros(0)
        interests = model.matcher(encoded.requests)
        if stranger:
            return _best(self.matcher.trending(encoded, interests, allowed, k), k)
        if question.kind == "match":
            return _best(self.matcher.personal(encoded, interests, allowed, k), k)

        wanted = max(k, model.settings.candidates)
        matches = self.matcher.personal(encoded, interests, allowed, wanted)[0][:wanted]
        # Seeded by the state, so the same question gets the same answer until something happens.
        seed = abs(stable_id(question.user)), history.header.serial, int(model.counters.step)
        random = np.random.default_rng(seed)
        places = random.binomial(k, model.settings.exploration)
        new = self._new_items(allowed, random) if places else _NOTHING
        rows, logits = self._rerank(encoded, interests, distinct(matches, new))
        return _best((rows, logits), k, rows[np.isin(rows, new)][:places])

    def _rerank(self, encoded: Encoded, interests: torch.Tensor, rows: np.ndarray) -> Found:
        """By the chance of being the next engagement, times what the actions that may follow are worth."""
        model = self.model
        candidates, log_priors = self._encoder.candidates(encoded, rows[None])
        likeness = model.matcher.likeness(encoded.requests, interests, candidates.items)
        blend = combined(
            model.blender.quick(candidates, likeness), model.blender.thorough(candidates, likeness)
        )
        logits = model.ranker(encoded.requests, candidates)
        weights = model.settings.action_weights
        heads = model.actions.find(np.array([action_code(action) for action in weights], np.int64))
        per_engagement = (logits.actions[0, :, heads].exp() / logits.engaged[0, :, None].sigmoid()).numpy()
        worth = 1 + per_engagement.clip(max=10) @ (np.array(list(weights.values())) * (heads > 0))
        # Smoothly kept above zero, so that much-hidden items still have an order.
        log_worth = np.log(np.logaddexp(0, 4 * worth.clip(-50)))
        return ordered(rows, (blend + _PICK_TRUST * logits.pick).numpy()[0] + log_priors[0] + log_worth)

    def _new_items(self, allowed: np.ndarray, random: np.random.Generator) -> np.ndarray:
        counters = self.model.counters
        rows = counters.overall["newest"]
        rows = rows[allowed[rows] & (counters.items["counts"][rows, SHOWN, -1] < _NEW_UNTIL_SHOWN)]
        # The latest always, and a draw from the rest, so that each gets its turn.
        half = _NEW_CONSIDERED // 2
        return np.r_[rows[:half], random.permutation(rows[half:])[:half]]


def _best(found: Found, k: int, required: np.ndarray = _NOTHING) -> tuple[np.ndarray, np.ndarray]:
    """The k best rows and their shares; the `required` rows displace the last of the others."""
    rows, logits = found
    shares = np.exp(logits.astype(float) - logits[0])
    is_required = np.isin(rows, required)
    taken = is_required | ((~is_required).cumsum() <= k - len(required))
    return rows[taken], (shares / shares.sum())[taken]
