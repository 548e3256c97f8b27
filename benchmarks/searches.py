"""What each search of the long history costs, in CPU milliseconds on one thread.

python benchmarks/searches.py
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from freshrank.config import load_settings
from freshrank.events import Item
from freshrank.learner.encoding import NO_LIMIT, Encoder, Query
from freshrank.learner.model import Model
from freshrank.models.inputs import Candidates, Requests
from freshrank.models.searches import search_of
from freshrank.state.history import ACTION
from freshrank.state.ids import CLICK_CODE

ARMS = [
    ("eta", False),
    ("eta-stale", True),
    ("eta-dot", False),
    ("sim-soft", True),
    ("sim-hard", True),
    ("sim-hard", False),
    ("full-attention", False),
]
ITEMS, CATEGORIES, USERS, ACTIONS = 20_000, 50, 128, 1040


def milliseconds(work: Callable[[], object]) -> str:
    spent = []
    for _ in range(15):
        started = time.thread_time()
        work()
        spent.append(time.thread_time() - started)
    return f"{1000 * np.median(spent):.1f}"


def train(model: Model, requests: Requests, candidates: Candidates) -> None:
    model.ranker.learn(model.ranker(requests, candidates).engaged.square().sum(), 1e-3)


def measure(name: str, built: bool) -> list[str]:
    model, random = Model(load_settings(ranker=name)), np.random.default_rng(0)
    model.put_items([Item(f"i{n}", {"category": n % CATEGORIES}) for n in range(ITEMS)])
    model.admit("actions", np.array([CLICK_CODE]))
    histories = np.zeros((USERS, ACTIONS), ACTION)
    histories["item"] = random.choice(model.items.keys[1:], histories.shape)
    histories["action"], histories["time"], histories["serial"] = CLICK_CODE, range(ACTIONS), range(ACTIONS)
    if built and model.search:
        model.search.rebuild(model.ranker.items, 0, dict(enumerate(histories)))

    def inputs(users: int, each: int) -> tuple[Requests, Candidates]:
        encoder = Encoder(model)
        encoded = encoder.requests([Query(u, histories[u], NO_LIMIT, 1e4, 1e4, 0, []) for u in range(users)])
        return encoded.requests, encoder.candidates(encoded, random.integers(1, ITEMS, (users, each)))[0]

    (requests, candidates), search = inputs(1, 1000), search_of(model.ranker)
    items = model.ranker.items
    with torch.inference_mode():
        alone = milliseconds(partial(search.places, items, requests, candidates.items)) if search else "-"
        scoring = milliseconds(partial(model.ranker, requests, candidates))
    return [alone, scoring, milliseconds(partial(train, model, *inputs(USERS, 4)))]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| ranker | search, 1 × 1,000 | ranker, 1 × 1,000 | training step, 128 × 4 |")
    print("| --- | --- | --- | --- |")
    for name, built in ARMS:
        print("|", " | ".join([f"`{name}`" + ", built" * built, *measure(name, built)]), "|", flush=True)
