"""Filters, caps and pages, on a catalog that is larger than one pool of candidates."""

import shutil
import time
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pytest

from freshrank import Engine
from freshrank.events import Invalid
from freshrank.serving.nearest import nearest_among
from tests.engine.support import CATALOG, LATER, NAMES, event, names, served

EXTRA = [{"item": f"x{n}", "category": [f"c{n % 4}", f"shelf{n % 300}"]} for n in range(2400)]
RARE = [{"item": f"rare{n}", "category": [*(f"tag{t}" for t in range(30)), "Rare"]} for n in range(7)]
CATEGORIES = {one["item"]: set(np.atleast_1d(one["category"])) for one in CATALOG + EXTRA + RARE}
ASKS = {
    "match": lambda engine, k, **rules: engine.match("u0", k, time=LATER, **rules),
    "recommend": lambda engine, k, **rules: engine.recommend("u0", k, time=LATER, **rules),
    "stranger": lambda engine, k, **rules: engine.recommend("stranger", k, time=LATER, **rules),
    "visitor": lambda engine, k, **rules: engine.recommend(None, k, recent=["g1-0"], time=LATER, **rules),
    "similar": lambda engine, k, **rules: engine.similar("g2-0", k, user="u0", time=LATER, **rules),
}
every_ask = pytest.mark.parametrize("ask", ASKS.values(), ids=list(ASKS))


@pytest.fixture(scope="module")
def shop(trained_folder, tmp_path_factory):
    folder = shutil.copytree(trained_folder, tmp_path_factory.mktemp("shop") / "data")
    with Engine(folder, exploration=0.1) as engine:
        engine.put_items(RARE + EXTRA)
        yield engine


@every_ask
def test_filters_keep_to_and_drop_any_of_an_items_categories_and_fill_k(shop, ask):
    assert sorted(names(ask(shop, 10, categories=[" rare"]))) == [one["item"] for one in RARE]
    assert ask(shop, 10, categories=["absent"]).items == []
    found = names(ask(shop, 16, categories=["shelf1", "shelf2", "shelf3"], exclude_categories=["C2"]))
    assert len(found) == 16 and all(CATEGORIES[name] & {"shelf1", "shelf3"} for name in found)
    best = names(ask(shop, 300))
    others = names(ask(shop, 300, exclude=[*best, "unknown"]))
    assert len(others) == 300 and not set(others) & set(best)


@every_ask
def test_a_cap_holds_for_every_category_and_is_filled(shop, ask):
    for cap, k, expected in (1, 10, 5), (2, 10, 10), (100, 350, 350):
        found = names(ask(shop, k, max_per_category=cap))
        assert len(set(found)) == expected
        assert max(Counter(one for name in found for one in CATEGORIES[name]).values()) <= cap


def test_a_tight_cap_over_many_categories_fills_k_in_few_searches(open_engine, monkeypatch):
    engine, sizes = open_engine(ranker="lr", candidates=5), []
    engine.put_items({"item": n, "category": n // 20} for n in range(4000))
    engine.ingest([event("ann", 0)])
    served(engine).ranker.register_forward_hook(lambda _, given, __: sizes.append(given[1].items.size))
    assert len({int(name) // 20 for name in names(engine.recommend("ann", 500, max_per_category=1))}) == 200
    assert sum(sizes) < 400


@every_ask
@pytest.mark.parametrize("rules", [{}, {"max_per_category": 150}, {"categories": ["c1"]}])
def test_pages_of_any_sizes_join_into_one_list(shop, ask, rules):
    whole, joined, random = names(ask(shop, 700, offset=0, **rules)), [], Random(0)
    while page := names(
        ask(shop, min(random.choice([1, 7, 30, 260]), 700 - len(joined)), offset=len(joined), **rules)
    ):
        joined += page
    assert joined == whole and len(set(whole)) == len(whole) >= 600


def test_pages_reach_every_item_once_and_start_with_the_plain_answer(shop):
    pages = [names(shop.recommend("u0", 1000, offset=n, exclude_seen=False)) for n in range(0, 4000, 1000)]
    assert sorted(name for page in pages for name in page) == sorted(CATEGORIES)
    for user in (f"u{n}" for n in range(12)):
        plain, paged = (shop.recommend(user, 20, time=LATER, offset=offset) for offset in (None, 0))
        assert set(names(plain)) == set(names(paged))


def test_the_clock_alone_moves_no_page(shop, monkeypatch):
    shop.ingest([{"user": "lately", "item": NAMES[0]}])
    page, plain = (shop.recommend("lately", offset=offset).items for offset in (0, None))
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    assert shop.recommend("lately", offset=0).items == page and shop.recommend("lately").items != plain


def test_a_heavy_filter_leaves_the_index_alone_and_a_starved_index_is_searched_past(shop, monkeypatch):
    def best(**rules):
        return names(shop.match("u0", 5, time=LATER, **rules))

    index, expected, searches = shop._embedded.worker.recommender.matcher.index, best(exclude=["x0"]), []
    monkeypatch.setattr(index, "search", lambda *_: searches.append(1) or np.zeros(0, np.int32))
    assert len(best(categories=["shelf0"])) == 5 and not searches
    assert best(exclude=["x0"]) == expected and searches


@pytest.mark.parametrize("k", [1, 17, 100, 500])
def test_the_search_among_rows_agrees_with_a_plain_sort(k):
    random = np.random.default_rng(k)
    fingerprints, queries = (random.integers(0, 2**64, (n, 2), np.uint64) for n in (400, 3))
    rows = np.flatnonzero(random.random(400) < 0.5)
    distances = np.unpackbits((fingerprints[rows, None] ^ queries).view(np.uint8), axis=2).sum(2).min(1)
    expected = np.sort(rows[np.argsort(distances, kind="stable")[:k]])
    assert np.array_equal(nearest_among(fingerprints, rows, queries, k), expected)


def test_hidden_deleted_and_self_hidden_items_pass_no_rule(trained):
    trained.put_items([{"item": NAMES[1], "category": "c0", "hidden": True}])
    trained.delete_item(NAMES[2])
    trained.ingest([event("u0", NAMES[3], "hide", 31_000)])
    for rules in {}, {"offset": 0}, {"categories": ["c0"]}, {"max_per_category": 20}, {"explain": True}:
        for kind in "match", "recommend", "similar":
            answer = ASKS[kind](trained, 100, exclude_seen=False, **rules)
            offered = {*names(answer), *(name for one in answer.interests or () for name in one.items)}
            assert set(NAMES[:15]) - offered == set(NAMES[1:4])


def test_a_format_1_folder_gets_its_categories_back(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/format-1.tar.xz", tmp_path)
    with Engine(tmp_path / "data") as engine:
        answer = engine.match("stranger", 40, explain=True)
        (category,) = answer.catalog[names(answer)[0]].categories
        expected = {name for name in names(answer) if name.startswith(category)}
        assert set(names(engine.match("stranger", categories=[category]))) == expected


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"exclude": "x0"}, "bad exclude"),
        ({"exclude": iter(lambda: "x", None)}, "too many items"),
        ({"recent": ["x"] * 1001}, "too many items"),
        ({"recent": [None]}, "missing item"),
        ({"categories": "c0"}, "bad categories"),
        ({"categories": [None]}, "bad categories"),
        ({"exclude_categories": [["c0"]]}, "bad exclude_categories"),
        ({"categories": range(1001)}, "too many categories"),
        ({"max_per_category": 0}, "bad max_per_category"),
        ({"offset": 9991}, "bad offset"),
        ({"explain": "yes"}, "bad explain"),
        ({"explain": True, "k": 201}, "too many to explain"),
        ({"category": ["c0"]}, "unknown field"),
        ({"user": None}, "missing user"),
        ({"user": "", "recent": []}, "missing user"),
    ],
)
def test_a_bad_field_is_refused(shop, fields, reason):
    with pytest.raises(Invalid) as refusal:
        shop.recommend(**{"user": "u0"} | fields)
    assert refusal.value.reason == reason
