"""Anonymous visitors, similar items, explanations, and questions that are answered together."""

import msgspec
import numpy as np
import pytest

from freshrank.serving.answers import Details, parse_question
from freshrank.serving.asked import Asked
from tests.engine.support import LATER, NAMES, START, event, names, scores, served


def in_group(answer, group):
    return np.mean([name.startswith(f"g{group}") for name in names(answer)])


def sources(answer):
    return {one.item: one.explanation.source for one in answer.items}


def test_a_visitor_is_served_from_recent_items_and_nothing_is_stored(trained):
    before = trained.users(), trained.status()["events"]
    found = [trained.recommend(recent=[f"g{group}-{n}" for n in range(3)]) for group in range(4)]
    assert np.mean([in_group(answer, group) for group, answer in enumerate(found)]) > 0.6
    assert not any(answer.fallback or f"g{group}-0" in names(answer) for group, answer in enumerate(found))
    assert [trained.recommend(recent=recent).fallback for recent in ([], ["unknown"])] == ["trending"] * 2
    assert (trained.users(), trained.status()["events"]) == before


def test_recent_items_count_as_a_users_latest_clicks(trained):
    recent = NAMES[20], NAMES[40]
    as_if = scores(trained.rank("u0", NAMES, time=LATER, recent=recent))
    assert as_if != pytest.approx(scores(trained.rank("u0", NAMES, time=LATER)))
    trained.ingest(
        event("u0", item, at=LATER - START - ago) for item, ago in zip(recent, (60, 30), strict=True)
    )
    assert as_if == pytest.approx(scores(trained.rank("u0", NAMES, time=LATER)))


def test_similar_items_share_a_taste_or_for_want_of_events_attributes(trained, open_engine):
    found = [trained.similar(f"g{group}-0") for group in range(4)]
    assert np.mean([in_group(answer, group) for group, answer in enumerate(found)]) > 0.8
    assert "g0-0" not in names(trained.similar("g0-0", 100, exclude_seen=False))
    assert (found[0].fallback, trained.similar("unknown").fallback) == (None, "trending")
    empty = open_engine("empty")
    empty.put_items({"item": name, "category": name[:2]} for name in NAMES)
    assert in_group(empty.similar("g3-0"), 3) == 1


def test_an_explanation_changes_no_item_and_describes_all_that_it_mentions(trained):
    trained.put_items([{"item": NAMES[0], "category": ["c0", "Sale"], "title": "<b>Boots</b>"}])
    trained.ingest([event("u0", NAMES[0], "cart", 31_000)])
    plain, told = (trained.recommend("u0", 60, time=LATER, exclude_seen=False, explain=on) for on in (0, 1))
    assert scores(plain) == scores(told) and plain.variant == told.variant == "control"
    shown = msgspec.to_builtins(plain)
    assert shown.keys() == {"items", "model_version", "request_id", "fallback", "variant"}
    assert shown["items"][0].keys() == {"item", "score"}
    assert told.catalog[NAMES[0]] == Details("<b>Boots</b>", ["c0", "Sale"])

    done = {(one.item, one.action) for one in trained.history("u0")}
    attended = {(one.item, one.action) for scored in told.items for one in scored.explanation.attended}
    assert (NAMES[0], "cart") in attended and attended <= done
    assert all(0 < sum(one.weight for one in scored.explanation.attended) < 1.001 for scored in told.items)
    assert {one.explanation.interest for one in told.items} <= {None, *range(len(told.interests))}
    assert NAMES[0] in [name for interest in told.interests for name in interest.actions]

    few = trained.match("u0", 1, exclude_seen=False, explain=True)
    latest = {one.item for one in trained.history("u0", 50)}
    assert few.catalog.keys() == latest.union(names(few), *(one.items for one in few.interests))
    assert few.items[0].explanation.attended == []  # no ranker took part


def test_a_profile_alone_and_an_empty_answer_are_explained(trained):
    trained.put_users([{"user": "fresh", "region": "north"}])
    (interest,) = trained.recommend("fresh", explain=True).interests
    assert (interest.actions, len(interest.items)) == ([], 5)
    nothing = trained.recommend("u0", categories=["absent"], explain=True)
    assert nothing.items == [] and not any(interest.items for interest in nothing.interests)


def test_each_source_is_credited_with_what_only_it_could_find(open_engine, monkeypatch):
    engine = open_engine(ranker="lr", batch_size=32, exploration=0.5, candidates=4)
    engine.put_items({"item": name} for name in ["cup", "saucer", "hit", "habit", "near", "idle"])
    engine.ingest(event(f"t{n}", item, at=n) for n in range(40) for item in ("cup", "saucer"))
    engine.ingest(event(f"f{n}", "hit", at=100 + n) for n in range(100))
    engine.ingest(event("ann", item, at=300 + n) for n, item in enumerate(["habit"] * 60 + ["cup"]))
    engine.flush()
    near = np.array([served(engine).catalog.names.read(np.arange(7)).index("near")], np.int32)
    monkeypatch.setattr(engine._embedded.worker.recommender.matcher, "nearest", lambda *_: near)
    found = sources(engine.match("ann", exclude_seen=False, explain=True))
    expected = {
        "saucer": "covisits",
        "hit": "trending",
        "habit": "repeats",
        "near": "interest",
        "idle": "latest",
    }
    assert found.items() >= expected.items()
    assert sources(engine.match("stranger", explain=True))["saucer"] == "trending"
    assert (
        sources(engine.similar("cup", explain=True)).items()
        >= {"saucer": "covisits", "near": "similar"}.items()
    )
    assert sources(engine.rank("ann", ["cup", "unknown"], explain=True)) == {
        "cup": "given",
        "unknown": "given",
    }


def test_only_an_item_that_exploration_brought_is_called_new(open_trained):
    told = {}
    for exploration in 0, 0.5:
        engine = open_trained(str(exploration), exploration=exploration)
        engine.put_items([{"item": "new", "category": "c0"}])
        asks = [(f"u{n}", offset) for n in (1, 2, 3) for offset in (None, 0)]
        told[exploration] = [
            sources(engine.recommend(user, 6, offset=offset, exclude_seen=False, time=LATER, explain=True))
            for user, offset in asks
        ]
    called_new = [{name for name, source in one.items() if source == "new"} for one in told[0.5]]
    assert any(called_new) and not any("new" in one.values() for one in told[0])
    assert called_new == [after.keys() - before.keys() for before, after in zip(*told.values(), strict=True)]


def test_a_user_is_scored_by_the_variant_that_the_answer_names(open_trained):
    engine, scorers = open_trained(variants={"b": {"ranker": "lr", "share": 0.5}}), []
    served(engine).split.set_open("b", True)  # a new variant would first have to learn
    for name, ranker in served(engine).rankers.items():
        ranker.register_forward_hook(lambda *_, name=name: scorers.append(name))
    users = [None, *(f"u{n}" for n in range(12))]
    named = [engine.recommend(user, recent=NAMES[:1], exclude_seen=False).variant for user in users]
    assert named == scorers and named[0] == "control" and "b" in named


def test_questions_share_a_ranker_call_and_fail_alone(trained, monkeypatch):
    worker, calls = trained._embedded.worker, []
    fields = {"time": LATER, "exclude_seen": False, "items": NAMES}
    kinds = {"u0": "recommend", "u1": "rank", "u2": "match", "u3": "recommend"}
    asked = [(parse_question(kind, fields | {"user": u}), worker._users.get(u)) for u, kind in kinds.items()]
    alone = [scores(worker.recommender.answer(*one)) for one in asked]
    served(trained).ranker.register_forward_hook(lambda *_: calls.append(1))
    assert [scores(one) for one in worker.recommender.answer_all(asked)] == [
        pytest.approx(one, 1e-4) for one in alone
    ]
    assert len(calls) == 1

    def spoiled(self, candidates, with_actions, scoring=Asked.scoring):
        return scoring(self, None if self.question.user == "u1" else candidates, with_actions)

    monkeypatch.setattr(Asked, "scoring", spoiled)
    answers = worker.recommender.answer_all([(asked[0][0], None), *asked])
    assert [isinstance(one, Exception) for one in answers] == [True, False, True, False, False]
    assert scores(answers[-1]) == alone[-1]
