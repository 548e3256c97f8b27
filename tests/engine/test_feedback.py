"""The join and the action heads, through the engine."""

import time
from collections import defaultdict
from random import Random

import numpy as np
import pytest

from freshrank import Engine
from tests.engine.support import LATER, NAMES, START, crash, event, learner, names, served, tastes


def counts(engine):
    """Pending impressions, examples, and positives among them."""
    status = engine.status()
    return status["pending"], status["examples"], int(learner(engine).progress.latest(10_000)[1].sum())


def shown_twice_clicked_once(engine):
    engine.ingest(
        [event("ann", "hat", "impression"), event("ann", "cap", "impression"), event("ann", "hat", at=5)]
    )


def test_windows_follow_event_time_in_a_replay(open_engine):
    engine = open_engine(join_window=600)
    shown_twice_clicked_once(engine)
    engine.ingest(event(f"u{n}", "hat", "skip", 590) for n in range(10))
    engine.flush()
    assert counts(engine) == (2, 10, 0)
    engine.ingest(event(f"u{n}", "cap", "skip", 610) for n in range(20))
    engine.flush()
    assert counts(engine) == (0, 32, 1)


def test_windows_close_when_a_live_stream_goes_quiet(open_engine, monkeypatch):
    engine = open_engine(join_window=600)
    shown_twice_clicked_once(engine)
    engine.flush()
    assert counts(engine) == (2, 0, 0)
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    engine.flush()
    assert counts(engine) == (0, 2, 1)


@pytest.mark.parametrize("stop", [Engine.close, crash])
def test_a_pending_impression_is_joined_after_a_restart(open_engine, monkeypatch, stop):
    engine = open_engine()
    shown_twice_clicked_once(engine)
    stop(engine)
    engine = open_engine()
    engine.ingest([event("ann", "cap", at=9), event("ann", "hat", at=9)])
    assert counts(engine) == (2, 0, 0)
    later = time.time() + engine.settings.join_window + 1
    monkeypatch.setattr(time, "time", lambda: later)
    engine.flush()
    assert counts(engine) == (0, 2, 2)


def test_one_far_future_time_closes_no_window_and_flattens_no_counter(open_trained):
    found = []
    for at in 30_010, 9e10:
        engine = open_trained(str(at))
        engine.ingest([event("ann", NAMES[0], "impression", 30_000), event("odd", NAMES[1], at=at)])
        engine.flush()
        engine.ingest(tastes(10, first=3002))
        engine.flush()
        assert (engine.status()["pending"], engine.status()["late"]) == (1, 0)
        found.append(served(engine).counters.items.dump()["counts"])
    assert np.array_equal(*found)


def test_a_log_of_clicks_alone_trains_against_sampled_negatives(open_engine):
    engine = open_engine(batch_size=32)
    engine.ingest(one for one in tastes(3000) if one["action"] == "click")
    assert engine.status()["sampled_negatives"]
    assert sum(name.startswith("g1") for name in names(engine.rank("u1", NAMES, time=LATER))[:10]) >= 7


@pytest.fixture(scope="module")
def outcomes_folder(tmp_path_factory):
    """All items are clicked alike. Then `buy` items are bought, `love` items liked and `bad` items hidden."""
    folder, random, events = tmp_path_factory.mktemp("outcomes"), Random(0), []
    follow_ups = {"buy": ["cart", "purchase"], "love": ["like"], "bad": ["hide"], "plain": []}
    for n in range(3200):
        kind = random.choice(list(follow_ups))
        user, item = f"u{random.randrange(100)}", f"{kind}-{random.randrange(3)}"
        actions = ["impression"] + (["click", *follow_ups[kind]] if random.random() < 0.5 else [])
        events += [event(user, item, action, 30 * n + i, request=n) for i, action in enumerate(actions)]
    with Engine(folder, batch_size=64) as engine:
        engine.put_items({"item": f"{kind}-{n}", "category": kind} for kind in follow_ups for n in range(3))
        engine.ingest(events)
    return folder


def kinds_in_order(folder, **settings):
    """Item kinds by their items' mean score in several users' recommendations."""
    shares = defaultdict(list)
    with Engine(folder, **settings) as engine:
        for n in range(20):
            for one in engine.recommend(f"u{n}", 12, exclude_seen=False, time=START + 96_000).items:
                shares[one.item.split("-")[0]].append(one.score)
    return sorted(shares, key=lambda kind: -np.mean(shares[kind]))


@pytest.mark.parametrize(("action", "kind"), [("purchase", "buy"), ("like", "love"), ("hide", "bad")])
def test_each_action_trains_its_own_head_and_its_weight_moves_the_order(outcomes_folder, action, kind):
    assert kinds_in_order(outcomes_folder, action_weights={action: 10})[0] == kind
    assert kinds_in_order(outcomes_folder, action_weights={action: -3})[-1] == kind


def test_a_hide_counts_against_an_item_by_default(outcomes_folder):
    assert kinds_in_order(outcomes_folder)[-1] == "bad"


def test_a_user_who_weighs_nothing_moves_no_vector(open_trained):
    engine = open_trained(user_weight="trust")
    engine.put_users([{"user": "bot", "trust": 0}, {"user": "ann", "trust": 1}])
    moved = []
    for user in "bot", "ann":
        before = served(engine).ranker.items.dump()["vector"].copy()
        engine.ingest(event(user, item, at=31_000) for item in NAMES[:5])
        engine.flush()
        moved.append(not np.array_equal(served(engine).ranker.items.dump()["vector"], before))
    assert moved == [False, True]
