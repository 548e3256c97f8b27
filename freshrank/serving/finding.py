"""The items for one `match`, `recommend` or `similar`, under its rules."""

import numpy as np

from freshrank.models.blender import combined
from freshrank.serving.asked import Asked, Steps
from freshrank.serving.exploration import Exploration, promoted
from freshrank.serving.matching import LEAST_BY_MIND, NO_ROWS, Found, Matcher, ordered
from freshrank.state.ids import action_code
from freshrank.state.table import distinct

# The ranker's pick head learns from few rivals, so it is noisier than the blends that it corrects.
_PICK_TRUST = 0.4
_LARGEST_TIER = 2000
_UNTHINNED_TIERS = 4
Shares = tuple[np.ndarray, np.ndarray]  # item rows, and their shares of the chance of the next engagement


class Finder:
    """Afterwards `near` holds the rows that a vector found, and `explored` those that are there as new."""

    def __init__(self, asked: Asked, matcher: Matcher) -> None:
        self._asked, self._matcher, question = asked, matcher, asked.question
        self._narrowed = bool(question.exclude or question.categories or question.exclude_categories)
        self.ranks = question.kind == "recommend" and not asked.stranger
        self.near: list[np.ndarray] = [NO_ROWS]
        self.explored = NO_ROWS

    def find(self) -> Steps[Shares]:
        question, allowed = self._asked.question, self._asked.allowed()
        if not question.k or not allowed.any():
            return NO_ROWS, np.zeros(0)
        if question.offset is None and question.max_per_category is None:
            return (yield from self._best(allowed, question.k))
        start = question.offset or 0
        rows, shares = yield from self._in_tiers(allowed, start + question.k, question.max_per_category)
        page = np.arange(start, min(len(rows), start + question.k))
        if question.offset is None:
            page = np.argsort(-shares[page], kind="stable")
        return rows[page], shares[page]

    def _best(self, allowed: np.ndarray, k: int) -> Steps[Shares]:
        """From one pool of candidates, which grows with k."""
        if not self.ranks:
            found = self._match(allowed, k)
            return found.rows[:k], _shares(found.logits)[:k]
        wanted, exploration = max(k, self._asked.model.settings.candidates), Exploration(self._asked)
        matches, places = self._match(allowed, wanted).rows[:wanted], exploration.count(k)
        new = exploration.new_items(allowed) if places else NO_ROWS
        rows, logits, _ = yield from self._rerank(distinct(matches, new))
        if not places:
            return rows[:k], _shares(logits)[:k]
        # The best of the new displace the last of the others, but no match that a first page has before them.
        required = np.isin(rows, new)
        required &= required.cumsum() <= places
        is_match, first = np.isin(rows, matches), min(Exploration(self._asked).places(k), default=0)
        leading = is_match & (is_match.cumsum() <= first)
        taken = np.sort(np.lexsort((~leading, ~required))[:k])
        self.explored = np.r_[rows[k:][required[k:]], np.setdiff1d(new, matches)]
        return rows[taken], _shares(logits)[taken]

    def _in_tiers(self, allowed: np.ndarray, count: int, cap: int | None) -> Steps[Shares]:
        """At least `count` places of one list that `count` does not alter, so that pages agree.

        Each tier is a pool of a fixed size, from the items that are left and whose categories have room.
        """
        model = self._asked.model
        categories, size = (
            model.catalog.categories,
            model.settings.candidates if self.ranks else LEAST_BY_MIND,
        )
        room = np.full(categories.count if cap else 0, cap or 0, np.int32)
        tiers: list[Shares] = []
        least = 1.0
        while count > 0 and allowed.any():
            if not tiers:
                rows, shares = yield from self._first_tier(allowed, size)
            else:
                self._narrowed, size = True, min(2 * size, _LARGEST_TIER)
                thin = cap and len(tiers) >= _UNTHINNED_TIERS
                rows, shares = yield from self._tier(
                    self._thinned(allowed, room, size) if thin else allowed, size
                )
                shares = shares * least / shares[0]  # so that they go on falling from the last tier's
            allowed[rows], least = False, shares.min()
            if cap:
                fitting = categories.fit(rows, room, len(rows))
                rows, shares = rows[fitting], shares[fitting]
                if len(rows) < count:
                    allowed &= ~categories.having_codes(room == 0, len(allowed))
            tiers.append((rows, shares))
            count -= len(rows)
        return np.concatenate([rows for rows, _ in tiers]), np.concatenate([shares for _, shares in tiers])

    def _first_tier(self, allowed: np.ndarray, size: int) -> Steps[Shares]:
        exploration = Exploration(self._asked)
        if not self.ranks or not (places := exploration.places()):
            return (yield from self._tier(allowed, size))
        matches, new = self._match(allowed, size).rows[:size], exploration.new_items(allowed)
        rows, logits, _ = yield from self._rerank(distinct(matches, new))
        is_match = np.isin(rows, matches)
        order, moved = promoted(np.isin(rows, new), is_match, places)
        order = order[: len(matches)]
        self.explored = rows[order[~is_match[order] | np.isin(order, moved)]]
        return rows[order], _shares(logits)[order]

    def _tier(self, allowed: np.ndarray, size: int) -> Steps[Shares]:
        found = self._match(allowed, size)
        if self.ranks:
            found = yield from self._rerank(distinct(found.rows[:size]))
        return found.rows[:size], _shares(found.logits)[:size]

    def _thinned(self, allowed: np.ndarray, room: np.ndarray, size: int) -> np.ndarray:
        """Items that all fit under the cap together, or a tight one would take a tier for every few."""
        matches, rest = self._match(allowed, size).rows, allowed.copy()
        rest[matches] = False
        rows, thinned = np.r_[matches, np.flatnonzero(rest)[::-1]], np.zeros_like(allowed)
        thinned[rows[self._asked.model.catalog.categories.fit(rows, room.copy(), size)]] = True
        return thinned

    def _match(self, allowed: np.ndarray, k: int) -> Found:
        asked, matcher = self._asked, self._matcher
        if asked.stranger:
            return matcher.trending(asked.encoded, asked.vectors, allowed, k)
        search = matcher.similar if asked.question.item else matcher.personal
        found = search(asked.encoded, asked.vectors, allowed, k, self._narrowed)
        self.near.append(found.near)
        return found

    def _rerank(self, rows: np.ndarray) -> Steps[Found]:
        """By the chance of being the next engagement, times what the actions that may follow are worth."""
        asked, model = self._asked, self._asked.model
        candidates, log_priors = asked.encoder.candidates(asked.encoded, rows[None])
        likeness = model.matcher.likeness(asked.encoded.requests, asked.vectors, candidates.items)
        blend = combined(
            model.blender.quick(candidates, likeness), model.blender.thorough(candidates, likeness)
        )
        logits = yield asked.scoring(candidates, with_actions=True)
        weights = model.settings.action_weights
        heads = model.actions.find(np.array([action_code(action) for action in weights], np.int64))
        per_engagement = (logits.actions[0, :, heads].exp() / logits.engaged[0, :, None].sigmoid()).numpy()
        worth = 1 + per_engagement.clip(max=10) @ (np.array(list(weights.values())) * (heads > 0))
        # Smoothly kept above zero, so that much-hidden items still have an order.
        log_worth = np.log(np.logaddexp(0, 4 * worth.clip(-50)))
        return ordered(rows, (blend + _PICK_TRUST * logits.pick).numpy()[0] + log_priors[0] + log_worth)


def _shares(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits.astype(float) - logits[0])
    return shares / shares.sum()
