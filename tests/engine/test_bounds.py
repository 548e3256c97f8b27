"""What no one user, and no flood of names, can do to the rest."""

import numpy as np
import pytest

from freshrank.config import MAX_HISTORY
from freshrank.events import MAX_ACTION_NAMES, MAX_ATTRIBUTE_NAMES, Event
from freshrank.learner.quota import MOST_OF_A_USER, Quota
from freshrank.state.names import Names
from freshrank.state.store import Store
from tests.engine.support import NAMES, answers, event, learner, names, row_of, served, tastes

DAY = 86_400
FREE = MAX_ACTION_NAMES - 4  # the built-in actions always have a place


def test_a_flood_from_one_user_is_stored_but_soon_teaches_nothing(trained):
    def flood(first, count):
        trained.ingest(event("bot", NAMES[1], at=30_000 + n / 100) for n in range(first, first + count))
        trained.flush()

    trained.ingest([event("bot", NAMES[0], "hide", at=29_999)])
    flood(0, MOST_OF_A_USER)
    before = answers(trained)
    flood(MOST_OF_A_USER, MAX_HISTORY)
    assert answers(trained) == before
    assert trained.status()["over_quota"] == MAX_HISTORY + 1
    history = trained.history("bot")
    assert len(history) == MAX_HISTORY and all(one.action == "click" for one in history)
    assert set(names(trained.match("bot", exclude_seen=False))) == set(NAMES[1:])  # the hide still holds
    examples = trained.status()["examples"]
    trained.ingest(tastes(64, seed=1, first=4000))
    trained.flush()
    assert trained.status()["examples"] > examples


@pytest.mark.parametrize("users", range(1, 6))
def test_a_few_users_who_share_the_stream_evenly_are_never_held_back(users):
    quota, turns = Quota(), np.random.default_rng(0).integers(0, users, 30_000).tolist()
    assert all(quota.allows(user, 1.0, users) for user in turns)


def test_a_user_over_quota_is_heard_again_after_an_hour():
    quota = Quota()
    assert sum(quota.allows(7, 1e9, 1000) for _ in range(2 * MOST_OF_A_USER)) == MOST_OF_A_USER
    assert quota.allows(7, 1e9 + 3600, 1000)


def test_a_flood_of_names_is_refused_and_takes_no_place(open_engine):
    engine = open_engine()
    flood = [event("u", "i", f"order-{n}") for n in range(MAX_ACTION_NAMES + 1)]
    receipt = engine.ingest([{"item": "no user"}, *flood, event("u", "j"), *[event("u", "j", "view")] * 2])
    assert receipt.accepted == 3
    assert [(r.index, r.reason) for r in receipt.rejected[:2]] == [
        (0, "missing user"),
        (1, "too many action names"),
    ]
    assert engine.ingest(flood[: FREE - 1]).accepted == FREE - 1
    engine.close()
    engine = open_engine()
    assert engine.ingest([event("u", "k", "like"), event("u", "k", "order-3")]).accepted == 1

    wide = range(MAX_ATTRIBUTE_NAMES + 1)
    engine.put_items({"item": n, f"a{n}": 1} for n in wide)
    engine.put_users({"user": n, f"a{n}": 1} for n in wide)
    engine.ingest(event("u", "i", context={f"a{n}": 1}) for n in wide)
    counted = engine.status()["rejected"]
    assert [
        counted[f"too many {kind} names"] for kind in ("item attribute", "user attribute", "context")
    ] == [len(wide)] * 3


def test_a_name_loses_its_place_only_after_a_week_unused(tmp_path):
    def refused(day, *actions):
        return sorted(known.screen([Event("u", "i", action, 0) for action in actions], day * DAY))

    store = Store(tmp_path)
    known = Names(store)
    assert refused(0, *map(str, range(FREE))) == []
    assert refused(7, "0", "new") == [1]
    assert refused(8, *(f"new-{n}" for n in range(FREE - 1))) == []
    assert refused(8, "0", "1") == [1]
    store.close()


def test_tables_stop_growing_at_their_caps(open_engine):
    caps = dict.fromkeys(("max_items", "max_users", "max_tokens", "max_triggers"), 1024)
    engine, sizes = open_engine(ranker="lr", batch_size=512, **caps), []
    for first in 0, 2500:
        numbers = range(first, first + 2500)
        engine.put_items({"item": f"i{n:04}", "brand": f"b{n}"} for n in numbers)
        engine.ingest(event(f"u{n // 2}", f"i{n:04}", at=n) for n in numbers)
        engine.flush()
        sizes.append(sum(array.nbytes for array in served(engine).dump().values()))
    assert sizes[1] <= sizes[0] * 1.01


def test_a_deleted_user_stays_gone_when_their_files_are_read_again(open_trained):
    engine, profile = open_trained(), {"user": "u1", "age": 30}
    engine.put_users([profile])
    engine.delete_user("u1")
    engine.close()
    engine = open_trained()
    assert engine.put_users([profile]).accepted == 0
    assert engine.ingest(one | {"id": None} for one in tastes(3000) if one["user"] == "u1").accepted == 0
    engine.rollback()
    assert (engine.history("u1"), engine.recommend("u1").fallback) == ([], "trending")
    assert not row_of(learner(engine).model.users, "u1") and not row_of(served(engine).users, "u1")
    engine.ingest([{"user": "u1", "item": NAMES[0]}])
    assert engine.put_users([profile]).accepted == 1
