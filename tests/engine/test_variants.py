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
    scores,
    served,
    tastes,
)
from tests.stream.rigs import eventually

HALF = {"sim": {"ranker": "sim-hard", "share": 0.5}}
EVERYONE = [f"u{n}" for n in range(USERS)]


def taught(engine, count=600):
    engine.put_items(CATALOG)
    engine.ingest(tastes(count))
    engine.flush()
    return engine


def variants(engine):
    return {user: engine.rank(user, NAMES[:1]).variant for user in EVERYONE}


def test_a_shadow_learns_and_is_scored_but_changes_no_answer(open_engine):
    alone = taught(open_engine("alone"), 1500)
    shadowed = taught(open_engine("shadowed", variants={"shadow": {"ranker": "din"}}), 1500)
    assert answers(shadowed) == answers(alone)
    assert set(variants(shadowed).values()) == {"control"}
    shadow = shadowed.status()["variants"]["shadow"]
    assert (shadow["ranker"], shadow["serving"]) == ("din", False)
    assert shadow["auc"] > 0.6 and shadow["auc"] != alone.status()["recent_auc"]


def test_each_user_keeps_one_variant_and_its_ranker_through_a_restart(open_engine):
    alone, engine = taught(open_engine("alone")), taught(open_engine(variants=HALF))
    split, before = variants(engine), answers(engine, EVERYONE[:8])
    assert set(split.values()) == {"control", "sim"}
    for user, variant in split.items():
        same = scores(engine.rank(user, NAMES, time=LATER)) == scores(alone.rank(user, NAMES, time=LATER))
        assert same == (variant == "control")
        assert engine.recommend(user).variant == variant
    assert_worker_equals_learner(engine)
    engine.close()
    engine = open_engine()  # the experiment is stored with the model
    assert (variants(engine), answers(engine, EVERYONE[:8])) == (split, before)


def test_a_variant_added_later_gets_users_once_it_has_learned_and_can_be_ended(
    open_trained, monkeypatch, tmp_path
):
    monkeypatch.setattr(experiment, "_WARM_AFTER", 200)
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
    assert_worker_equals_learner(engine)
    engine.close()
    assert set(open_trained(variants={}).status()["variants"]) == {"control"}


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
