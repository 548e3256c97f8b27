"""Adds to an answer how each item was found, and which past actions the ranker attended to."""

import numpy as np
import torch

from freshrank.events import CLICK, HIDE, IMPRESSION, SKIP
from freshrank.serving.answers import Answer, Attended, Details, Explanation, Interest
from freshrank.serving.asked import Asked
from freshrank.serving.finding import Finder
from freshrank.serving.matching import LEAST_BY_MIND, Matcher
from freshrank.serving.sources import COUNTED
from freshrank.state.ids import IMPRESSION_CODE, SKIP_CODE, action_code

_ATTENDED, _NEAREST, _DESCRIBED_ACTIONS = 5, 5, 50
_FIXED_ACTIONS = {action_code(name): name for name in (CLICK, HIDE, IMPRESSION, SKIP)}
Origin = tuple[str, int | None]


class Explainer:
    def __init__(self, asked: Asked, matcher: Matcher) -> None:
        self._asked, self._matcher, self._model = asked, matcher, asked.model
        self._actions = asked.actions[asked.actions["time"] <= asked.until]
        self._interests = torch.zeros(0, self._model.settings.matcher_dim)
        if asked.question.kind != "similar" and (
            asked.encoded.requests.lengths[0] or asked.history.header.profile
        ):
            # Spare places repeat the first.
            first, *others = asked.vectors[0]
            self._interests = torch.stack([first, *(one for one in others if not torch.equal(one, first))])

    def explain(self, answer: Answer, rows: np.ndarray, finder: Finder | None) -> None:
        """`rows` are those of the answer's items. Without a `finder`, the caller gave them."""
        origins: list[Origin] = self._origins(rows, finder) if finder else [("given", None)] * len(rows)
        ranked = len(rows) and (finder is None or finder.ranks)
        attended = self._attended(rows) if ranked else [[] for _ in rows]
        for scored, origin, actions in zip(answer.items, origins, attended, strict=True):
            scored.explanation = Explanation(*origin, actions)
        answer.interests = self._described_interests()
        names = [one.item for actions in attended for one in actions]
        names += [name for interest in answer.interests for name in (*interest.actions, *interest.items)]
        names += filter(None, [self._asked.question.item])
        latest = self._model.items.find(self._actions["item"][-_DESCRIBED_ACTIONS:].copy())
        mentioned, catalog = (
            np.setdiff1d(np.r_[rows, latest, self._asked.rows(names)], 0),
            self._model.catalog,
        )
        details = (Details(*label) for label in catalog.labels(mentioned))
        answer.catalog = dict(zip(catalog.names.read(mentioned), details, strict=True))

    def _origins(self, rows: np.ndarray, finder: Finder) -> list[Origin]:
        """The search by vector comes first. Of the counted sources, an item is credited to its heaviest."""
        asked, origins = self._asked, dict[int, Origin]()
        used = {"covisits"} if asked.question.item else set(COUNTED)
        used = {"trending"} if asked.stranger else used & self._model.settings.sources
        mentioned, weights = self._matcher.sources.weights(asked.encoded)
        weights *= [source in used for source in COUNTED]
        for place in np.flatnonzero(np.isin(mentioned, rows) & weights.any(1)):
            origins[int(mentioned[place])] = COUNTED[weights[place].argmax()], None
        near = np.intersect1d(rows, np.concatenate(finder.near))
        if asked.question.item:
            origins |= dict.fromkeys(near.tolist(), ("similar", None))
        elif len(near):
            found_by = self._cosines(near).argmax(0).tolist()
            origins |= {row: ("interest", one) for row, one in zip(near.tolist(), found_by, strict=True)}
        origins |= dict.fromkeys(finder.explored.tolist(), ("new", None))
        return [origins.get(row, ("latest", None)) for row in rows.tolist()]

    def _attended(self, rows: np.ndarray) -> list[list[Attended]]:
        """The same action on the same item is listed once, with the sum of its weights."""
        asked, requests = self._asked, self._asked.encoded.requests
        candidates, _ = asked.encoder.candidates(asked.encoded, rows[None])
        places = np.flatnonzero(requests.items[0])  # an item without a row has no name to give
        pairs = np.stack([requests.items[0, places], requests.actions[0, places]], 1)
        pairs, pair_of = np.unique(pairs, axis=0, return_inverse=True)
        attended, named = [], dict[int, tuple[str, str]]()
        for weights in asked.ranker.attended(requests, candidates)[0]:
            sums = np.bincount(pair_of.ravel(), weights[places], len(pairs))
            best = [one for one in np.argsort(-sums, kind="stable")[:_ATTENDED].tolist() if sums[one] > 0]
            named |= {one: self._names(*pairs[one]) for one in best if one not in named}
            attended.append([Attended(*named[one], float(sums[one])) for one in best])
        return attended

    def _names(self, item: int, action: int) -> tuple[str, str]:
        """Of an item row and an action row. Only the stored event has the name of a caller's own action."""
        model = self._model
        actions = self._actions[self._actions["item"] == model.items.keys[item]]
        codes = np.where(actions["action"] == IMPRESSION_CODE, SKIP_CODE, actions["action"]).astype(np.int64)
        latest = actions[model.actions.find(codes) == action][-1]
        name = _FIXED_ACTIONS.get(int(latest["action"]))
        if name is None:
            event = self._asked.history.event(int(latest["serial"]))
            name = event.action if event else "engagement"
        return model.catalog.names[item], name

    def _described_interests(self) -> list[Interest]:
        if not len(self._interests):
            return []
        read = self._asked.encoded.requests.engaged_items(slice(self._model.settings.matcher_history))[0]
        rows = np.array([*dict.fromkeys(read[read > 0].tolist())], np.int32)
        belong, allowed = self._cosines(rows).argmax(0), self._asked.allowed()
        interests, names = [], self._model.catalog.names
        near = [
            self._matcher.nearest(one[None, None], allowed, LEAST_BY_MIND, True) for one in self._interests
        ]
        for place, found in enumerate(near):
            best = found[np.argsort(-self._cosines(found)[place], kind="stable")[:_NEAREST]]
            interests.append(Interest(names.read(rows[belong == place]), names.read(best)))
        return interests

    def _cosines(self, rows: np.ndarray) -> np.ndarray:
        """[interests, rows]"""
        return (self._interests @ self._model.matcher.vectors(rows).T).numpy()
