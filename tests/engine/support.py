"""Made-up logs, and views of an engine's insides."""

from random import Random

import numpy as np

from freshrank.state.ids import stable_id
from tests.plain.retrieval import wrong_bits

START = 1_700_000_000.0
LATER = START + 1_000_000
GROUPS, EACH, USERS = 4, 15, 40
CATALOG = [{"item": f"g{g}-{n}", "category": f"c{g}"} for g in range(GROUPS) for n in range(EACH)]
NAMES = [entry["item"] for entry in CATALOG]


def event(user, item, action="click", at=0.0, **more):
    return {"user": user, "item": item, "action": action, "time": START + at, **more}


def tastes(count, seed=0, first=0):
    """User `u<n>` mostly clicks items of the group n % GROUPS, and mostly skips the rest."""
    random, events = Random(seed), []
    for number in range(first, first + count):
        user = random.randrange(USERS)
        group = user % GROUPS if random.random() < 0.4 else random.randrange(GROUPS)
        action = "click" if random.random() < (0.85 if group == user % GROUPS else 0.05) else "skip"
        events.append(event(f"u{user}", f"g{group}-{random.randrange(EACH)}", action, 10 * number, id=number))
    return events


def names(answer):
    return [scored.item for scored in answer.items]


def scores(answer):
    return {scored.item: scored.score for scored in answer.items}


def answers(engine, users=("u0", "u1", "stranger")):
    """All three queries for a few users, without the parts that differ between equal answers."""
    asks = (engine.match, engine.recommend, lambda user, time: engine.rank(user, NAMES, time=time))
    return [ask(user, time=LATER).items for user in users for ask in asks]


def learner(engine):
    return engine._embedded.learner


def served(engine):
    return engine._embedded.worker.recommender.model


def row_of(vocabulary, name):
    return int(vocabulary.find(np.array([stable_id(name)]))[0])


def crash(engine):
    """Let go of the folder as a killed process would: with no checkpoint and no commit."""
    engine._embedded._closer.close()
    engine._open = False


def assert_fresh_fingerprints(engine):
    model = served(engine)
    for items in model.matcher.items, model.ranker.items:
        assert (
            wrong_bits(items["fingerprint"][: items.size], items["vector"][: items.size], items.planes) == 0
        )
    indexed = engine._embedded.worker.recommender.matcher.index.fingerprints()
    assert np.array_equal(indexed, model.matcher.items["fingerprint"][: model.items.size])


def assert_worker_equals_learner(engine):
    own, copy = learner(engine).model, served(engine)
    assert copy.version == own.version
    copied = copy.dump()
    for path, array in own.dump().items():
        if "/train_" not in path:
            # A copy grows only to the last row that was written.
            length = len(copied[path])
            assert np.array_equal(array[:length], copied[path]) and not array[length:].any(), path
