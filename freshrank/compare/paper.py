"""The ETA paper's offline protocol: one positive and one negative for each user, split 80/10/10 by time."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from freshrank.compare.arms import Arm
from freshrank.compare.contenders import Contender
from freshrank.compare.measurements import Costs, Measurements
from freshrank.compare.probes import PROBED_BATCHES, Probes
from freshrank.compare.source import Source
from freshrank.config import Settings
from freshrank.events import CLICK, HIDE, IMPRESSION, SKIP, Event, FreshrankError, Item
from freshrank.learner.counting import Taught
from freshrank.learner.encoding import NO_LIMIT, Encoder, Query
from freshrank.learner.join import Lesson, Showing
from freshrank.learner.metrics import auc
from freshrank.learner.model import Model
from freshrank.learner.rank_training import RIVALS, Batch
from freshrank.state.history import ACTION
from freshrank.state.ids import action_code, stable_id

LENGTHS = {"short_history": 16, "long_history": 256}
_EPOCHS, _LEAST_USERS = 3, 20


class Samples:
    """For each user, the last engagement and another item of its category; in order of time."""

    def __init__(self, source: Source, model: Model, random: np.random.Generator) -> None:
        self._model, self._encoder = model, Encoder(model)
        users, self._actions = _read(source, model)
        stops = np.flatnonzero(np.r_[users[1:] != users[:-1], True][: len(users)])
        starts = np.r_[0, stops + 1][:-1]
        rows = model.items.find(self._actions["item"].copy())
        others = _others(rows[stops], np.unique(rows), model.catalog["category"], random)
        kept = np.flatnonzero((stops > starts) & (others > 0))
        if len(kept) < _LEAST_USERS:
            raise FreshrankError(
                f"the protocol needs {_LEAST_USERS} users with two engagements, the last in a category of "
                f"two items or more; the log has {len(kept)}"
            )
        kept = kept[np.argsort(self._actions["time"][stops[kept]], kind="stable")]
        self._starts, self._stops = starts[kept], stops[kept]
        self.users, self.lengths = users[self._stops], self._stops - self._starts
        self.positives, self.negatives = rows[self._stops], others[kept]
        self.train, self.validation, self.test = np.split(
            np.arange(len(kept)), [len(kept) * 8 // 10, len(kept) * 9 // 10]
        )

    def batches(self, samples: np.ndarray) -> Iterator[Batch]:
        size = self._model.settings.batch_size
        return (self._batch(samples[start : start + size]) for start in range(0, len(samples), size))

    def _batch(self, samples: np.ndarray) -> Batch:
        """As the learner's for a log without negatives; the places of a pick's rivals stay empty."""
        lessons, queries, settings = [], [], self._model.settings
        depth = settings.short_history + settings.long_history
        for i in samples.tolist():
            user, stop = int(self.users[i]), self._stops[i]
            time, item = float(self._actions["time"][stop]), self._model.catalog.names[self.positives[i]]
            history = self._actions[max(self._starts[i], stop - depth) : stop]
            queries.append(Query(user, history, NO_LIMIT, time, time, 0, []))
            showing = Showing.of(Event(str(user), item, CLICK, time), time)
            lessons.append(Lesson(showing, arrived=True, labelled=True))
        rows, yes = self.positives[samples], np.ones(len(samples), bool)
        encoded = self._encoder.requests(queries)
        columns = np.c_[rows, np.zeros((len(rows), RIVALS), int), self.negatives[samples]]
        taught = Taught(rows, self._model.items.keys[rows], yes, yes, ~yes)
        return Batch(lessons, queries, taught, encoded, self._encoder.candidates(encoded, columns)[0], True)


def run_paper(
    source: Source, arms: Sequence[Arm], settings: Settings, folder: Path, tell: Callable[[float], None]
) -> Measurements:
    """Each arm's scores on the test set, after the epoch that suited its validation set best."""
    torch.set_num_threads(settings.threads)
    model = Model(settings.model_copy(update={"max_items": max(settings.max_items, 2 * source.items)}))
    contenders, random = [Contender(arm, model) for arm in arms], np.random.default_rng(settings.seed)
    samples, trained = Samples(source, model, random), 0
    best: dict[str, tuple[float, np.ndarray]] = {}
    for epoch in range(_EPOCHS):
        for one in contenders if epoch == 1 else ():
            one.costs = Costs()  # the first epoch also compiled kernels
        for batch in samples.batches(random.permutation(samples.train)):
            for one in contenders:
                with torch.enable_grad():
                    one.step(batch, random)
                one.tape.keep_only([])
            random.random()  # the arms drew from copies
            tell((trained := trained + len(batch.lessons)) / (_EPOCHS * len(samples.train)))
        validation, test = (_scores(contenders, samples, part) for part in (samples.validation, samples.test))
        for name, logits in validation.items():
            area = auc(np.arange(len(logits)) % 2 == 0, logits) or 0
            if name not in best or area > best[name][0]:
                best[name] = area, test[name]

    probes = Probes(model, contenders)
    for batch in samples.batches(samples.test[: PROBED_BATCHES * settings.batch_size]):
        probes.measure(batch)
    twice = samples.test.repeat(2)
    labels = np.arange(len(twice)) % 2 == 0
    scores, costs = {name: pair[1] for name, pair in best.items()}, {c.arm.name: c.costs for c in contenders}
    lengths = np.minimum(samples.lengths[twice], settings.short_history + settings.long_history)
    return Measurements(samples.users[twice], labels, lengths, ~labels, scores, costs)


def _scores(contenders: Sequence[Contender], samples: Samples, which: np.ndarray) -> dict[str, np.ndarray]:
    """Each sample's positive, then its negative."""
    parts: dict[str, list[np.ndarray]] = {one.arm.name: [] for one in contenders}
    for batch in samples.batches(which):
        for one in contenders:
            parts[one.arm.name].append(one.score(batch.encoded.requests, batch.candidates)[:, [0, -1]])
    return {name: np.concatenate(some).ravel() for name, some in parts.items()}


def _read(source: Source, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Every engagement's user and action, by user and then time. Their items enter the model."""
    users, items, codes, times = array("q"), array("q"), array("q"), array("d")
    entries: dict[str, Item] = {}
    used: dict[str, None] = {}
    for part in source.parts():
        for record in part:
            if isinstance(record, Item):
                entries[record.item] = record
            elif isinstance(record, Event) and record.action not in (SKIP, HIDE, IMPRESSION):
                users.append(stable_id(record.user))
                items.append(stable_id(record.item))
                codes.append(action_code(record.action))
                times.append(record.time)
                used[record.item] = None
    if not used:
        raise FreshrankError("the protocol needs engagements, and the log has none")
    model.put_items([entries.get(name) or Item(name, {}) for name in used])
    model.admit("actions", np.unique(codes))
    order = np.argsort(users, kind="stable")
    actions = np.zeros(len(order), ACTION)
    actions["serial"] = np.arange(len(order))
    for name, column in ("item", items), ("action", codes), ("time", times):
        actions[name] = np.asarray(column)[order]
    return np.asarray(users)[order], actions


def _others(
    rows: np.ndarray, catalog: np.ndarray, categories: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For each row, another of the same category from the sorted `catalog`; or 0 if there is none."""
    order = np.argsort(categories[catalog], kind="stable")
    listed, places = catalog[order], np.argsort(order)[np.searchsorted(catalog, rows)]
    first, stop = (np.searchsorted(categories[listed], categories[rows], side) for side in ("left", "right"))
    sizes = stop - first
    drawn = first + (places - first + random.integers(1, np.maximum(2, sizes))) % sizes
    return np.where((sizes > 1) & (categories[rows] != 0), listed[drawn], 0)
