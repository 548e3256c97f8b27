from random import Random

import numpy as np
import pytest

from freshrank import Engine
from tests.engine.support import CATALOG, LATER, NAMES, answers, event, names, scores, tastes

finders = pytest.mark.parametrize("find", [Engine.match, Engine.recommend])


def share(found, prefix):
    return np.mean([name.startswith(prefix) for name in found])


def test_an_empty_system_gives_an_empty_answer(open_engine):
    engine = open_engine()
    assert engine.match("ann").items == engine.recommend("ann").items == engine.rank("ann", []).items == []
    assert names(engine.rank("ann", ["hat"])) == ["hat"]


@finders
def test_a_stranger_gets_what_is_trending_marked_as_a_fallback(trained, find):
    trained.ingest(event(f"fan{n}", NAMES[7], at=30_000 + n) for n in range(100))
    trained.flush()
    answer = find(trained, "stranger", 5)
    assert (answer.fallback, names(answer)[0], len(answer.items)) == ("trending", NAMES[7], 5)
    assert answer.model_version == trained.status()["model_version"]
    known = find(trained, "u0", 5)
    assert known.fallback is None and known.request_id != answer.request_id


def test_a_mature_system_learns_how_fast_trends_fade_for_strangers(open_engine):
    """A new story leads every 500 events. The last leader has had more clicks than the new one."""
    engine = open_engine(ranker="lr")
    engine.ingest(event(f"reader{n}", f"story{n // 500}", at=n) for n in range(10_650))
    engine.flush()
    answer = engine.recommend("stranger", 2, time=10_650)
    assert (answer.fallback, names(answer)[0]) == ("trending", "story21")


@pytest.mark.parametrize("sources", [None, {"mind"}, {"mind", "covisits"}])
def test_users_get_their_own_taste(open_trained, sources):
    engine = open_trained(**({"sources": sources} if sources else {}))
    for ask in engine.match, engine.recommend:
        found = [
            share(names(ask(f"u{n}", 10, exclude_seen=False, time=LATER)), f"g{n % 4}") for n in range(8)
        ]
        assert np.mean(found) > 0.6


def test_one_click_changes_that_users_next_answer_at_once_and_no_one_elses(trained):
    own, others, version = answers(trained, ["u0"]), answers(trained, ["u1", "stranger"]), trained.status()
    trained.ingest([event("u0", NAMES[50], at=31_000)])
    assert trained.status()["model_version"] == version["model_version"]
    assert all(new != old for new, old in zip(answers(trained, ["u0"]), own, strict=True))
    assert answers(trained, ["u1", "stranger"]) == others


def test_a_new_user_is_personalised_from_the_first_click(trained):
    trained.ingest(event(f"new{group}", f"g{group}-0", at=31_000) for group in range(4))
    found = [trained.recommend(f"new{group}", 10, time=1_700_031_010) for group in range(4)]
    assert np.mean([share(names(answer), f"g{group}") for group, answer in enumerate(found)]) > 0.5


@finders
def test_seen_items_are_left_out_on_request_and_those_the_user_hid_always(trained, find):
    actions = ["hide", "click", "skip", "impression", "cart"]
    trained.ingest(event("ann", item, action, 31_000) for item, action in zip(NAMES, actions, strict=False))
    assert sorted(names(find(trained, "ann", 1000))) == sorted(NAMES[5:])
    assert sorted(names(find(trained, "ann", 1000, exclude_seen=False))) == sorted(NAMES[1:])


@finders
@pytest.mark.parametrize("user", ["u0", "stranger"])
def test_a_hidden_item_is_not_served_until_it_is_put_back(trained, find, user):
    (best,) = names(find(trained, user, 1, exclude_seen=False))
    trained.put_items([{"item": best, "hidden": True}])
    assert set(NAMES) - set(names(find(trained, user, 1000, exclude_seen=False))) == {best}
    trained.put_items([{"item": best}])
    assert best in names(find(trained, user, 1000, exclude_seen=False))


def test_an_answer_has_k_distinct_items_best_first_or_all_there_are(open_trained):
    engine = open_trained(exploration=0.3)
    engine.put_items({"item": f"x{n}"} for n in range(2000))
    for find in engine.match, engine.recommend:
        for user in "u0", "stranger":
            for k in 0, 1, 10, 700, 5000:
                answer = find(user, k, exclude_seen=False)
                assert len(answer.items) == len(scores(answer)) == min(k, 2060)
                assert list(scores(answer).values()) == sorted(scores(answer).values(), reverse=True)


def test_rank_returns_every_item_given_best_first(trained):
    trained.put_items([{"item": NAMES[0], "hidden": True}])
    found = scores(trained.rank("u1", [*NAMES, "unknown", 42], time=LATER))
    assert found.keys() == {*NAMES, "unknown", "42"}
    assert list(found.values()) == sorted(found.values(), reverse=True)
    assert all(0 < score < 1 for score in found.values()) and share(list(found)[:15], "g1") > 0.7


def test_a_new_item_is_recommended_from_its_attributes(open_trained):
    engine = open_trained(exploration=0)
    engine.put_items({"item": f"new{n % 4}-{n}", "category": f"c{n % 4}"} for n in range(20))
    for ask in engine.match, engine.recommend:
        found = [
            [name for name in names(ask(f"u{n}", 80, time=LATER)) if "new" in name][:5] for n in range(8)
        ]
        assert np.mean([share(new, f"new{n % 4}") for n, new in enumerate(found)]) > 0.7


def test_exploration_shows_a_new_item_that_would_not_earn_a_place(open_trained):
    shown = {}
    for exploration in 0, 0.3:
        engine = open_trained(str(exploration), exploration=exploration)
        engine.put_items([{"item": "new", "category": "c0"}])
        users = [f"u{n}" for n in range(40) if n % 4]
        shown[exploration] = sum("new" in names(engine.recommend(u, 5, exclude_seen=False)) for u in users)
    assert shown[0] <= 3 and shown[0.3] >= 15


def test_a_content_vector_places_a_new_item_among_its_like(open_engine):
    random = np.random.default_rng(0)
    centres = random.standard_normal((4, 16))

    def entry(name, group):
        return {"item": name, "content": centres[group] + 0.1 * random.standard_normal(16)}

    engine = open_engine(batch_size=64)
    engine.put_items(entry(name, int(name[1])) for name in NAMES)
    engine.ingest(tastes(1500))
    new = [entry(f"new{n % 4}-{n}", n % 4) for n in range(20)]
    engine.put_items(new)
    found = [names(engine.rank(f"u{n}", [one["item"] for one in new], time=LATER))[:5] for n in range(8)]
    assert np.mean([share(best, f"new{n % 4}") for n, best in enumerate(found)]) > 0.7


@pytest.fixture(scope="module")
def one_time_visitors(tmp_path_factory):
    """No one has a history. The region decides which group is liked, and e-mail is mostly ignored."""
    random, events = Random(0), []
    for n in range(1500):
        group, surface = random.randrange(2), random.choice(["home", "email"])
        chance = (0.9 if group == n % 2 else 0.1) * (0.3 if surface == "email" else 1)
        action = "click" if random.random() < chance else "skip"
        events.append(
            event(f"v{n}", f"g{group}-{random.randrange(15)}", action, n, context={"surface": surface})
        )
    with Engine(tmp_path_factory.mktemp("visitors"), batch_size=64) as engine:
        engine.put_items(CATALOG[:30])
        engine.put_users({"user": f"v{n}", "region": f"r{n % 2}"} for n in range(1502))
        engine.ingest(events)
        yield engine


@pytest.mark.parametrize("group", [0, 1])
def test_a_profile_personalises_a_user_who_has_done_nothing(one_time_visitors, group):
    answer = one_time_visitors.recommend(f"v{1500 + group}", 10, context={"surface": "home"})
    assert answer.fallback is None and share(names(answer), f"g{group}") >= 0.8


def test_the_context_moves_the_probability(one_time_visitors):
    home, email = (
        np.mean(
            list(scores(one_time_visitors.rank("v1500", NAMES[:15], context={"surface": surface})).values())
        )
        for surface in ("home", "email")
    )
    assert home > email + 0.2
