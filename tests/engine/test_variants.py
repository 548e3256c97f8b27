import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from freshrank.config import Variant
from freshrank.events import FreshrankError
from freshrank.learner import experiment
from freshrank.learner.click_rates import ClickRate
from freshrank.learner.offline_index import build_offline
from freshrank.learner.split import Split
from freshrank.models.ranker import Ranker
from freshrank.state.ids import stable_id
from tests.engine.support import (
    CATALOG,
    LATER,
    NAMES,
    USERS,
    answers,
    assert_worker_equals_learner,
    crash,
    event,
    learner,
    scores,
    served,
    tastes,
)
from tests.stream.rigs import eventually

HALF = {"sim": {"ranker": "sim-hard", "share": 0.5}}
EVERYONE = [f"u{n}" for n in range(USERS)]


@pytest.fixture(autouse=True)
def warm_soon(monkeypatch):
    monkeypatch.setattr(experiment, "_WARM_AFTER", 200)


def taught(engine, count=60):
    engine.put_items(CATALOG)
    engine.ingest(tastes(count))
    engine.flush()
    return engine


def variants(engine):
    return {user: engine.rank(user, NAMES[:1]).variant for user in EVERYONE}


def test_variants_learn_beside_the_control_and_each_user_keeps_one_through_a_restart(open_engine):
    alone = taught(open_engine("alone"), 900)
    engine = taught(open_engine(variants=HALF | {"shadow": {"ranker": "din"}}), 900)
    split, before = variants(engine), answers(engine, EVERYONE[:8])
    assert set(split.values()) == {"control", "sim"}
    for user in EVERYONE[:8]:
        assert (answers(engine, [user]) == answers(alone, [user])) == (split[user] == "control")
        assert engine.recommend(user).variant == split[user]
    shadow = engine.status()["variants"]["shadow"]
    assert (shadow["ranker"], shadow["serving"]) == ("din", False)
    assert shadow["auc"] > 0.6 and shadow["auc"] != alone.status()["recent_auc"]
    assert_worker_equals_learner(engine)
    engine.close()
    engine = open_engine()  # the experiment is stored with the model
    assert (variants(engine), answers(engine, EVERYONE[:8])) == (split, before)


def test_a_variant_added_later_has_users_only_while_its_weights_have_learned(open_trained, tmp_path):
    engine = open_trained()
    before, version = answers(engine), served(engine).version
    engine.close()
    engine = open_trained(variants=HALF)
    assert answers(engine) == before and served(engine).version > version
    assert set(variants(engine).values()) == {"control"}
    engine.ingest(tastes(300, seed=1, first=3000))
    crash(engine)
    engine = open_trained()
    assert set(variants(engine).values()) == {"control", "sim"}
    engine.checkpoint()
    assert build_offline(tmp_path / "data", engine.settings)["built"]
    engine.flush()
    assert engine.status()["variants"]["sim"]["index_offline"]
    engine.rollback(version)
    assert set(variants(engine).values()) == {"control"}
    assert_worker_equals_learner(engine)
    engine.close()
    assert list(tmp_path.glob("data/snapshots/variant.sim.*"))
    assert set(open_trained(variants={}).status()["variants"]) == {"control"}
    assert not list(tmp_path.glob("data/snapshots/variant.sim.*"))


def test_the_control_stands_in_for_untrained_weights_and_its_showings_count_for_no_one(open_trained):
    engine = open_trained(variants={"new": {"ranker": "lr", "share": 1}})
    assert engine.status()["variants"]["control"]["serving"]
    engine.ingest([event("u0", "hat", "impression", 31_500, request=engine.recommend("u0").request_id)])
    engine.ingest(tastes(400, seed=1, first=3000))
    engine.flush()
    new = engine.status()["variants"]["new"]
    assert (engine.status()["pending"], new["serving"], new["shown"]) == (0, True, 0)
    learner(engine)._guard["collapsed"][0] = True
    engine.checkpoint()
    assert engine.status()["reverts"] == 1 and engine.recommend("u0").variant == "control"


def test_clicks_count_for_the_variant_that_served_and_a_replay_does_not(open_engine):
    engine = taught(open_engine(variants=HALF))
    assert [one["shown"] for one in engine.status()["variants"].values()] == [0, 0]
    shown, clicks = Counter(), Counter()
    for user in EVERYONE:
        answer = engine.recommend(user, 5, exclude_seen=False)
        liked = 1 + (answer.variant == "sim")
        engine.ingest(
            {
                "user": user,
                "item": one.item,
                "action": "click" if place < liked else "skip",
                "time": time.time(),
            }
            | {"request": answer.request_id}
            for place, one in enumerate(answer.items)
        )
        shown[answer.variant] += 5
        clicks[answer.variant] += liked
    engine.flush()
    for name, rate in ("control", 0.2), ("sim", 0.4):
        own = engine.status()["variants"][name]
        assert (own["shown"], own["clicks"], own["click_rate"]) == (shown[name], clicks[name], rate)
        assert own["low"] < rate < own["high"]
    engine.close()
    engine = open_engine(variants={"sim": {"ranker": "sim-hard", "share": 0.9}})
    assert [one["shown"] for one in engine.status()["variants"].values()] == [0, 0]


def test_shares_are_kept_and_a_larger_one_keeps_its_users():
    def members(share):
        split = Split({"a": Variant(ranker="eta", share=share), "b": Variant(ranker="din", share=0.1)})
        split["open"][:] = True
        return [split.variant_of(stable_id(f"user-{n}")) for n in range(20_000)]

    small, large = members(0.2), members(0.5)
    assert Counter(small) == pytest.approx({"a": 4000, "b": 2000, "control": 14_000}, abs=200)
    assert all(later == "a" for first, later in zip(small, large, strict=True) if first == "a")


def test_the_interval_covers_the_true_rate_though_users_differ_widely():
    random, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(400):
        rate, shown = ClickRate(), random.integers(1, 200, 150)
        users = random.integers(0, 256, 150)
        np.add.at(rate["shown"], users, shown)
        np.add.at(rate["clicks"], users, random.binomial(shown, random.beta(1, 9, 150)))
        found = rate.summary()
        covered += found["low"] <= 0.1 <= found["high"]
        widths.append(found["high"] - found["low"])
    assert 0.92 <= covered / 400 <= 0.98 and np.mean(widths) < 0.04


@pytest.mark.parametrize(
    ("variants", "cause"),
    [
        ({"a": {"ranker": "nope"}}, "unknown ranker nope"),
        ({"control": {"ranker": "eta"}}, "choose another name"),
        ({"a/b": {"ranker": "eta"}}, "bad setting variants"),
        ({"a": {"ranker": "eta", "share": 0.6}, "b": {"ranker": "din", "share": 0.6}}, "add up to 1"),
        ({"a": {"ranker": "eta", "shar": 0.6}}, "variants.a.shar"),
    ],
)
def test_a_bad_experiment_is_refused(open_engine, variants, cause):
    with pytest.raises(FreshrankError, match=cause):
        open_engine(variants=variants)


def test_questions_that_wait_together_get_the_answers_that_they_would_alone(open_engine, monkeypatch):
    engine = taught(open_engine(variants=HALF))
    worker, users = engine._embedded.worker, EVERYONE[:6]
    alone = [scores(engine.recommend(user, time=LATER)) for user in users]
    monkeypatch.setattr(Ranker, "batching_pays", True)
    with ThreadPoolExecutor(len(users)) as threads:
        with worker._lock:
            futures = [threads.submit(engine.recommend, user, time=LATER) for user in users]
            eventually(lambda: len(worker._waiting) == len(users))
        for future, expected in zip(futures, alone, strict=True):
            assert scores(future.result()) == pytest.approx(expected, rel=1e-3)
