"""A small shop, and a look at what an engine's searches choose in it."""

from collections import namedtuple

import numpy as np

from freshrank.learner.encoding import NO_LIMIT, Encoder, Query
from freshrank.models.searches import search_of
from freshrank.state.ids import stable_id

SHORT, TOP_K, START, DAY = 2, 3, 1e9, 86_400
SIZES = {"short_history": SHORT, "long_history": 400, "top_k": TOP_K, "batch_size": 32}
ITEMS = [f"i{n}" for n in range(30)]
CATALOG = [{"item": item, "category": f"c{n % 3}"} for n, item in enumerate(ITEMS)]
Action = namedtuple("Action", "item time")


def traffic(count, start=START, gap=1):
    return [
        {
            "user": f"u{n % 5}",
            "item": ITEMS[n * 7 % 29],
            "action": "skip" if n % 3 else "click",
            "time": start + gap * n,
        }
        for n in range(count)
    ]


def feed(engine, events):
    engine.ingest(events)
    engine.flush()


def request(model, user, actions):
    query = Query(stable_id(user), actions, NO_LIMIT, np.inf, 2e9, 0, [])
    return Encoder(model).requests([query]).requests


def rows_of(model, items):
    return model.items.find(np.array([[stable_id(item) for item in items]]))


def served(engine):
    return engine._embedded.worker.recommender.model


def chosen(engine, user, items=ITEMS):
    """For each item, the actions that the search picks, which must be the same in serving and in training."""
    worker, learner, found = engine._embedded.worker, engine._embedded.learner, []
    for model, users in (served(engine), worker._users), (learner.model, learner._intake.users):
        requests = request(model, user, users.get(user).actions)
        found.append(search_of(model.ranker).places(model.ranker.items, requests, rows_of(model, items))[0])
    assert np.array_equal(*found)
    older = [Action(event.item, event.time) for event in engine.history(user)][::-1][SHORT:]
    return {item: [older[p] for p in places if p >= 0] for item, places in zip(items, found[0], strict=True)}


def times(picked):
    return {action.time for actions in picked.values() for action in actions}
