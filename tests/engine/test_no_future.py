"""Invariants 2, 3 and 4."""

from random import Random

import numpy as np
import pytest

from freshrank.learner.encoding import Encoder
from tests.engine.support import LATER, NAMES, START, answers, event, learner, scores


def recorded(engine, count):
    """The probabilities that the learner gave its latest examples."""
    return 1 / (1 + np.exp(-learner(engine).progress.latest(count)[2].astype(float)))


def test_real_labels_give_a_high_progressive_auc(trained):
    assert trained.status()["auc"] > 0.75


@pytest.mark.parametrize("kind", ["skips", "impressions", "follow-ups"])
def test_shuffled_labels_give_a_progressive_auc_near_one_half(open_engine, kind):
    random, events = Random(0), []
    for n in range(2000):
        user, item, clicked = f"u{random.randrange(30)}", f"i{random.randrange(200)}", random.random() < 0.4
        shown = ["impression"] + ["click"] * clicked if kind != "skips" else ["click" if clicked else "skip"]
        if kind == "follow-ups":
            shown = shown[n % 2 :] or ["skip"]
            shown += ["cart", "click"] if clicked else ["hide"] * (n % 3 == 0)
        events += [
            event(user, item, action, 10 * n + i * (n % 4), request=n) for i, action in enumerate(shown)
        ]
    engine = open_engine()
    engine.ingest(events)
    status = engine.status()
    assert status["examples"] > 1700
    assert status["auc"] == pytest.approx(0.5, abs=0.05)


def test_later_events_in_a_batch_and_its_own_label_do_not_change_an_examples_score(open_trained):
    past = [event(f"u{n % 3}", NAMES[3 * n], "click" if n % 2 else "skip", 31_000 + n) for n in range(10)]
    found = []
    for action, others in ("click", NAMES[40:50]), ("skip", NAMES[50:]):
        engine = open_trained(action)
        future = [event(f"u{n % 3}", item, action, 31_010 + n) for n, item in enumerate(others)]
        engine.ingest([*past, event("u0", NAMES[1], action, 31_010), *future])
        engine.flush()
        found.append(recorded(engine, 21))
    assert found[0][:11] == pytest.approx(found[1][:11], abs=1e-6)
    assert found[0][11:] != pytest.approx(found[1][11:], abs=1e-3)


def test_a_late_event_lands_in_time_order_and_is_scored_without_what_followed_it(open_trained):
    first, late = event("ann", NAMES[0], at=31_000), event("ann", NAMES[1], at=31_050)
    following = [event("ann", item, at=31_100) for item in NAMES[20:25]]
    with_following, without = open_trained("with"), open_trained("without")
    for engine, events in (with_following, [first, *following, late]), (without, [first, late]):
        engine.ingest(events)
        engine.flush()
    assert [one.item for one in with_following.history("ann")] == NAMES[:2] + NAMES[20:25]
    assert recorded(with_following, 1) == pytest.approx(recorded(without, 1), abs=1e-6)


def test_an_event_past_max_lateness_is_stored_and_counted_but_not_trained_on(open_trained):
    engine = open_trained(max_lateness=3600)
    before, answered = engine.status(), answers(engine)
    engine.ingest([event("ann", NAMES[0], at=0)])
    engine.flush()
    after = engine.status()
    assert [after[name] - before[name] for name in ("events", "late", "examples")] == [1, 1, 0]
    assert len(engine.history("ann")) == 1 and answers(engine) == answered


def test_a_query_for_a_past_time_sees_no_later_action(trained):
    before = trained.rank("u0", NAMES, time=START + 31_000).items
    trained.ingest([event("u0", NAMES[20], at=31_001)])
    assert trained.rank("u0", NAMES, time=START + 31_000).items == before
    assert trained.rank("u0", NAMES, time=START + 31_001).items != before


def test_the_learner_records_the_score_that_rank_gave_just_before(open_trained):
    engine = open_trained(batch_size=1)
    engine.put_users([{"user": "u1", "region": "north"}])
    engine.ingest([event("u1", NAMES[59], "skip", 30_500, context={"surface": "home"})])
    for n, item in enumerate(NAMES[::3]):
        user, context = ("u0", "u1", "newcomer")[n % 3], {"surface": "home"} if n % 2 else None
        given = scores(engine.rank(user, NAMES, time=START + 31_000 + n, context=context))[item]
        engine.ingest([event(user, item, "click" if n % 4 else "skip", 31_000 + n, context=context)])
        assert recorded(engine, 1)[0] == pytest.approx(given, abs=1e-5)


def test_a_joined_outcome_is_judged_by_the_score_at_its_impression(open_trained):
    engine = open_trained(batch_size=1, max_pending=1)
    given = engine.rank("u0", [NAMES[20]], time=START + 31_000).items[0].score
    engine.ingest([event("u0", NAMES[20], "impression", 31_000), event("u0", NAMES[20], "click", 31_005)])
    assert engine.rank("u0", [NAMES[20]], time=START + 31_006).items[0].score != pytest.approx(
        given, abs=1e-4
    )
    engine.ingest([event("u1", NAMES[0], "impression", 31_010)])  # pushes the first one out
    assert recorded(engine, 1)[0] == pytest.approx(given, abs=1e-5)


@pytest.mark.parametrize("kind", ["match", "rank", "recommend"])
def test_a_query_encodes_its_history_once_and_tallies_it_once_a_stage(trained, monkeypatch, kind):
    calls = []
    for name in "requests", "candidates":

        def counting(*arguments, name=name, method=getattr(Encoder, name), **keywords):  # noqa: B008
            calls.append(name)
            return method(*arguments, **keywords)

        monkeypatch.setattr(Encoder, name, counting)
    more = {"items": NAMES} if kind == "rank" else {"k": 60, "exclude_seen": False}
    assert len(getattr(trained, kind)("u0", time=LATER, **more).items) == 60
    assert calls == ["requests"] + ["candidates"] * (2 if kind == "recommend" else 1)
