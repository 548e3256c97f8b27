"""Item vectors that our MIND has trained on the simulated stream, and some users' interests. Cached."""

import sys
import time
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.rows.training import mind_learner
from benchmarks.workload import BATCH, CACHE, THREADS
from benchmarks.world import World
from freshrank.config import load_settings
from freshrank.learner.model import Model
from freshrank.models.inputs import Requests
from freshrank.parsing import parse_item
from freshrank.state.ids import CLICK_CODE, stable_id

_EVENTS_AN_ITEM, _EVENTS_A_USER, _ASKERS = 1.6, 50, 200


class Trained(NamedTuple):
    vectors: np.ndarray  # [items, dim]
    interests: np.ndarray  # [askers, interests, dim]
    picked: int  # items that were a step's target at least once
    events: int
    seconds: float  # of CPU time


def trained(items: int) -> Trained:
    file = CACHE / f"mind-{items}.npz"
    if not file.exists():
        print(f"  training MIND on {items:,} items", file=sys.stderr)
        np.savez(partial := file.with_suffix(".partial.npz"), **_train(items)._asdict())
        partial.rename(file)
    with np.load(file) as saved:
        return Trained(**{name: a if a.ndim else a.item() for name, a in saved.items()})


def model_of(vectors: np.ndarray) -> Model:
    """A model whose item rows, from 1, hold these vectors. They are hashed anew, as the product now would."""
    model = _model()
    _, rows = model.admit("items", np.random.default_rng(0).integers(1, 2**63, len(vectors)))
    model.matcher.items["vector"][rows] = vectors
    model.matcher.items.touch(rows)
    model.matcher.items.changes()
    return model


def _model() -> Model:
    torch.set_num_threads(THREADS)
    return Model(load_settings(threads=THREADS, sources=["mind"]))


def _train(items: int) -> Trained:
    model = _model()
    world = World(items, round(_EVENTS_AN_ITEM * items / _EVENTS_A_USER))
    model.put_items(list(map(parse_item, world.items())))
    row_of = model.items.find(np.array([stable_id(f"i{item}") for item in range(items)]))
    (click,), _ = model.admit("actions", np.array([CLICK_CODE]))
    users, learn, mind = np.arange(world.users), mind_learner(model), model.matcher
    picks = row_of[np.stack([world.picks(users) for _ in range(_EVENTS_A_USER)], 1)]

    def before(turn: int, some: np.ndarray) -> Requests:
        rows = picks[some, max(0, turn - mind.length) : turn][:, ::-1].copy()
        ages = np.tile(60 * np.arange(1, 1 + rows.shape[1], dtype=np.float32), (len(some), 1))
        nobody, lengths, yes = np.zeros(len(some), np.int32), np.full(len(some), turn, np.int32), rows > 0
        return Requests(nobody, nobody[:, None], lengths, rows, np.full_like(rows, click), ages, yes, yes)

    started = time.process_time()
    for turn in range(1, _EVENTS_A_USER):
        for some in np.array_split(users, max(1, len(users) // BATCH)):
            learn(before(turn, some), rows := picks[some, turn])
            mind.items.pull_centres(rows, model.catalog["tokens"][rows])
        mind.items.changes()  # empties the lists of changed rows, as a delta would
    with torch.no_grad():
        interests = mind(before(_EVENTS_A_USER, users[:_ASKERS])).numpy()
    vectors, targets = mind.items["vector"][1 : items + 1], picks[:, 1:]
    return Trained(vectors, interests, len(np.unique(targets)), targets.size, time.process_time() - started)
