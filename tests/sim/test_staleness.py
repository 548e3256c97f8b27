"""What an index lacks between builds, and what it must never serve."""

import time

import numpy as np
import pytest

from freshrank.learner.offline_index import build_offline
from freshrank.state.ids import stable_id
from tests.plain import retrieval, searches
from tests.sim.support import ITEMS, SHORT, START, TOP_K, chosen, feed, rows_of, served, times, traffic

LATER = START + 1000
sims = pytest.mark.parametrize("name", ["sim-hard", "sim-soft"])


def acts(user, items, start=LATER):
    """The items, and then enough others to push them out of the short history."""
    return [{"user": user, "item": item, "time": start + n} for n, item in enumerate(items + ["i0"] * SHORT)]


@sims
def test_an_action_is_found_only_after_the_next_build(open_shop, rebuild, name):
    rebuild(engine := open_shop(name))
    feed(engine, acts("u1", ITEMS) + acts("newcomer", ITEMS))
    assert max(times(chosen(engine, "u1"))) < LATER
    assert not times(chosen(engine, "newcomer"))
    rebuild(engine)
    assert max(times(chosen(engine, "u1"))) >= LATER
    assert all(len(actions) == TOP_K for actions in chosen(engine, "newcomer").values())


@sims
def test_a_late_action_is_unknown_though_its_time_is_before_the_build(open_shop, rebuild, name):
    feed(engine := open_shop(name), acts("ann", ["i1"]))
    rebuild(engine)
    feed(engine, [{"user": "ann", "item": "i4", "time": START}])
    assert chosen(engine, "ann")["i1"] == [("i1", LATER)]
    rebuild(engine)
    assert chosen(engine, "ann")["i1"] == [("i1", LATER), ("i4", START)]


@pytest.mark.parametrize("name", ["sim-hard", "sim-soft", "eta-stale"])
def test_with_an_interval_of_zero_the_search_is_always_fresh(open_shop, name):
    open_shop(name).close()  # leaves a build behind
    engine = open_shop(name, rebuild_every=0)
    engine.put_items([{"item": "new", "category": ["c9", "c0"]}])
    feed(engine, acts("ann", ["new"]))
    assert chosen(engine, "ann", ["new"]) == {"new": [("new", LATER)]}
    assert "index_age" not in engine.status()


def test_an_action_stays_under_its_items_old_category_until_the_next_build(open_shop, rebuild):
    feed(engine := open_shop("sim-hard"), acts("ann", ["i1"]))
    rebuild(engine)
    engine.put_items([{"item": "i1", "category": "c2"}])
    assert chosen(engine, "ann", ["i4", "i5"]) == {"i4": [("i1", LATER)], "i5": []}
    rebuild(engine)
    assert chosen(engine, "ann", ["i4", "i5"]) == {"i4": [], "i5": [("i1", LATER)]}


def plain_choice(engine, user, items):
    """What a fresh search would pick now."""
    model, older = served(engine), engine.history(user)[::-1][SHORT:]
    history, table = rows_of(model, [event.item for event in older])[0], model.ranker.items
    found = {}
    for item, row in zip(items, rows_of(model, items)[0], strict=True):
        if model.settings.ranker == "sim-soft":
            places = searches.by_product(table["vector"], history, [True] * len(history), row, TOP_K)
        else:
            places = retrieval.top_k(table["fingerprint"], history, row, TOP_K)
        found[item] = [(older[place].item, older[place].time) for place in places]
    return found


@pytest.mark.parametrize("name", ["sim-soft", "eta-stale"])
def test_new_embeddings_and_new_items_count_only_after_the_next_build(open_shop, rebuild, name):
    feed(engine := open_shop(name), acts("ann", ITEMS))
    rebuild(engine)
    built, items = chosen(engine, "ann", [*ITEMS, "new"]), [*ITEMS, "new"]
    assert built == plain_choice(engine, "ann", items)
    engine.put_items([{"item": "new", "category": "c1"}])
    feed(engine, traffic(300, LATER))
    fresh = plain_choice(engine, "ann", items)
    assert fresh["new"] != built["new"] and any(fresh[item] != built[item] for item in ITEMS)
    assert chosen(engine, "ann", items) == built
    rebuild(engine)
    assert chosen(engine, "ann", items) == fresh


def test_stale_fingerprints_still_search_the_fresh_history(open_shop, rebuild):
    rebuild(engine := open_shop("eta-stale"))
    feed(engine, acts("ann", ITEMS))
    assert all(item in dict(actions) for item, actions in chosen(engine, "ann").items())


@sims
def test_a_deleted_users_entries_are_never_served_even_from_a_build_that_has_them(
    open_shop, rebuild, tmp_path, name
):
    rebuild(engine := open_shop(name))
    feed(engine, traffic(10, LATER))
    engine.checkpoint()
    build_offline(tmp_path / "data", engine.settings)
    engine.delete_user("u1")
    assert stable_id("u1") not in served(engine).searches["control"].index.postings.users()
    feed(engine, acts("u1", ITEMS, start=time.time() + 1))  # it takes in the build from before the deletion
    assert len(engine.history("u1")) == len(ITEMS) + SHORT and not times(chosen(engine, "u1"))
    assert stable_id("u1") not in served(engine).searches["control"].index.postings.users()


@sims
@pytest.mark.parametrize("taken_in_first", [True, False])
def test_a_row_that_changed_hands_has_no_entry(open_shop, tmp_path, name, taken_in_first):
    (engine := open_shop(name, max_items=1024)).checkpoint()
    build_offline(tmp_path / "data", engine.settings)
    if taken_in_first:
        engine.flush()
        assert times(chosen(engine, "u1"))
    engine.put_items([{"item": f"other{n}", "category": "c0"} for n in range(2000)])
    engine.flush()
    assert engine.status()["index_offline"] and not rows_of(served(engine), ITEMS).any()
    assert not times(chosen(engine, "u1", ["other1999", "i0"]))
    assert not np.any(served(engine).searches["control"].index.items["key"])
