"""From stored histories to model inputs. Training and serving both come through `Encoder`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from freshrank.events import Attributes
from freshrank.learner.model import Model, padded
from freshrank.models.features import Wanted, describe
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.tally import COHORTS, OWN_DEPTH, TRIGGERS, Counts, new_scratch
from freshrank.state.history import ACTION
from freshrank.state.ids import HIDE_CODE, IMPRESSION_CODE, SKIP_CODE
from freshrank.state.tokens import token_ids

_CONTEXT_TOKENS, _PROFILE_TOKENS = 8, 32
_NO_ITEMS, _NO_SOURCES = np.zeros(0, np.bool_), np.zeros(3, np.float32)
NO_LIMIT = 1 << 62


class Query(NamedTuple):
    """A user at a moment. Models see actions with a serial below `before` and a time up to `until`."""

    user: int
    history: np.ndarray
    before: int
    until: float
    time: float
    context: int
    tokens: list[int]


class Encoded(NamedTuple):
    requests: Requests
    triggers: np.ndarray  # [requests, TRIGGERS] stable ids of the latest items
    cohorts: np.ndarray  # [requests, COHORTS] stable ids of the first tokens


def request_tokens(context: Attributes | None, profile: Attributes | None) -> list[int]:
    return token_ids("context", context, _CONTEXT_TOKENS) + token_ids("user", profile, _PROFILE_TOKENS)


class Encoder:
    """Holds working memory, so one thread uses it at a time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        settings = model.settings
        self._depth = max(OWN_DEPTH, settings.short_history + settings.long_history)
        self._scratch = new_scratch(0, 0)

    def requests(self, queries: Sequence[Query]) -> Encoded:
        model = self._model
        # A user who comes several times in a batch is looked up once.
        histories = {query.user: query.history for query in queries}
        stops = dict(zip(histories, np.cumsum([len(h) for h in histories.values()]).tolist(), strict=True))
        actions = np.frombuffer(b"".join([history.data for history in histories.values()]), ACTION)
        spans = np.array(
            [(stops[q.user] - len(q.history), stops[q.user], q.before, q.context) for q in queries]
        )
        times = np.array([(q.until, q.time) for q in queries], float)
        depth = min(self._depth, max(len(history) for history in histories.values()))
        codes = np.where(actions["action"] == IMPRESSION_CODE, SKIP_CODE, actions["action"]).astype(np.int64)
        rows = model.items.find(actions["item"].copy()), model.actions.find(codes)
        *visible, triggers, serials = _visible(
            actions, *rows, spans, times, depth, model.settings.join_window, model.lists_actions
        )

        tokens = padded([q.tokens for q in queries], max(COHORTS, *(len(q.tokens) for q in queries)))
        ids = np.array([query.user for query in queries])
        visible += [ids, serials] if model.lists_actions else []
        requests = Requests(model.users.find(ids), model.tokens.find(tokens), *visible)
        return Encoded(requests, triggers, tokens[:, :COHORTS].copy())

    def candidates(
        self,
        encoded: Encoded,
        given: np.ndarray,
        draws: np.ndarray | None = None,
        best: int = 0,
        allowed: np.ndarray = _NO_ITEMS,
        sources: np.ndarray = _NO_SOURCES,
    ) -> tuple[Candidates, np.ndarray]:
        """Candidates with their features, and their log priors; `Wanted` describes the arguments.

        A search for the `best` is matching, and makes only the quick numbers.
        """
        model, requests = self._model, encoded.requests
        if len(self._scratch.lines) < model.items.size or len(self._scratch.tastes) < model.tokens.size:
            self._scratch = new_scratch(2 * model.items.size, 2 * model.tokens.size)
        history = requests.lengths, requests.items, requests.engaged, requests.ages, requests.same_context
        triggers, cohorts = map(model.covisits.vocabulary.find, (encoded.triggers, encoded.cohorts))
        draws = np.zeros((len(given), 0)) if draws is None else draws
        wanted = Wanted(
            np.ascontiguousarray(given, np.int32), best, allowed, sources, draws, thorough=not best
        )
        rows, log_priors, *numbers = describe(
            self.counts(), self._scratch, model.items.size, history, triggers, cohorts, wanted
        )
        return Candidates(rows, model.catalog["tokens"].take(rows, axis=0), *numbers), log_priors

    def counts(self) -> Counts:
        model = self._model
        overall, items = model.counters.overall, model.counters.items
        triggers, cells = model.covisits.triggers, model.covisits.cells
        return Counts(
            model.counters.step,
            overall["counts"],
            float((overall["repeats"][0] + 1) / (overall["repeats"][1] + 10)),
            overall["trending"],
            overall["shares"],
            items["counts"],
            items["stamp"],
            items["born"],
            model.catalog["tokens"],
            model.items.keys,
            *model.covisits.vocabulary.arrays,
            triggers["base"],
            triggers["total"],
            triggers["filled"],
            cells["item"],
            cells["weight"],
        )


@njit(cache=True, nogil=True)
def _visible(
    stored: np.ndarray,
    item_rows: np.ndarray,
    action_rows: np.ndarray,
    spans: np.ndarray,
    times: np.ndarray,
    depth: int,
    window: float,
    with_serials: bool,
) -> tuple[np.ndarray, ...]:
    """The actions that each query may see, latest first.

    An impression is left out while its outcome may still come, or if one did; otherwise it is a skip.
    """
    shape = len(spans), depth
    lengths, triggers = np.zeros(len(spans), np.int32), np.zeros((len(spans), TRIGGERS), np.int64)
    items, actions, ages = np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    engaged, same_context = np.zeros(shape, np.bool_), np.zeros(shape, np.bool_)
    serials = np.zeros((len(spans), depth if with_serials else 0), np.int64)
    for r in range(len(spans)):
        start, stop, before, context = spans[r]
        until, time = times[r]
        place = 0
        for i in range(stop - 1, start - 1, -1):
            action = stored[i]
            if place == depth:
                break
            if action.serial >= before or action.time > until:
                continue
            if action.action == IMPRESSION_CODE and (
                time - action.time <= window
                or _answered(stored[start:stop], i - start, before, until, window)
            ):
                continue
            items[r, place], actions[r, place] = item_rows[i], action_rows[i]
            ages[r, place] = max(0.0, time - action.time)
            engaged[r, place], same_context[r, place] = action.action > HIDE_CODE, action.context == context
            if with_serials:
                serials[r, place] = action.serial
            if place < TRIGGERS:
                triggers[r, place] = action.item
            place += 1
        lengths[r] = place
    return lengths, items, actions, ages, engaged, same_context, triggers, serials


@njit(cache=True, nogil=True)
def _answered(history: np.ndarray, impression: int, before: int, until: float, window: float) -> bool:
    """Whether an outcome lies within the window of the impression, among its 200 neighbours on each side."""
    shown = history[impression]
    for step in (1, -1):
        for i in range(impression + step, min(len(history), max(-1, impression + 201 * step)), step):
            other = history[i]
            if abs(other.time - shown.time) > window:
                break
            known = other.serial < before and other.time <= until
            if known and other.item == shown.item and other.action != IMPRESSION_CODE:
                return True
    return False


# Compiled with other files' code, whose digest is 5945e7a24671.
