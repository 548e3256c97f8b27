import msgspec
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from freshrank.events import Item
from freshrank.state.catalog import ITEM_TOKENS, LABEL_LENGTH, Catalog
from freshrank.state.tokens import category_id

ROWS = 7
categories = st.lists(st.sampled_from(["a", "b", "帽", "d"]), max_size=3, unique=True)
entries = st.none() | st.tuples(st.text(min_size=1, max_size=9), st.text(max_size=9), categories)


def describe(catalog, rows, items):
    catalog.describe(np.array(rows), items, np.zeros((len(rows), ITEM_TOKENS), np.int32))


def having(catalog, *names):
    return np.flatnonzero(catalog.categories.having(names, catalog.size)).tolist()


@given(st.lists(st.dictionaries(st.integers(1, ROWS), entries, min_size=1), min_size=1, max_size=12))
def test_a_catalog_and_its_copies_agree_with_a_plain_dict(turns):
    catalog, follower, restored, plain = Catalog(), Catalog(), Catalog(), {}
    for turn in turns:
        plain |= turn
        if put := {row: entry for row, entry in turn.items() if entry}:
            items = [Item(name, {"title": title, "category": of}) for name, title, of in put.values()]
            describe(catalog, list(put), items)
        catalog.erase(np.array([row for row in turn if row not in put], int))
        follower.load(catalog.changes())
    restored.load(catalog.dump())
    rows, expected = np.array(list(plain)), [entry or ("", "", []) for entry in plain.values()]
    for copy in catalog, follower, restored:
        assert copy.names.read(rows) == [name for name, _, _ in expected]
        assert copy.labels(rows) == [(title or None, of) for _, title, of in expected]
        assert having(copy, "A ", "帽") == sorted(
            r for r, e in plain.items() if e and {"a", "帽"} & set(e[2])
        )


def test_every_category_filters_and_only_labels_are_cut():
    catalog, many = Catalog(), [f"{'long ' * 40}{n}" for n in range(100)]
    attributes = [{"category": many, "name": "n" * 500}, {"category": 7}, {"category": [1.5, True]}]
    describe(catalog, [1, 2, 3], [Item("i", one) for one in attributes])
    asked = many[99], "7", 7.0, "1.5", 1.6, "TRUE", "absent"
    assert [having(catalog, name) for name in asked] == [[1], [2], [2], [3], [], [3], []]
    assert catalog.labels(np.array([1]))[0][0] == "n" * LABEL_LENGTH


def test_a_delta_holds_only_what_changed_and_churn_leaves_nothing_behind():
    catalog = Catalog()
    describe(catalog, range(1, 101), [Item(f"item{n}", {"category": "old"}) for n in range(100)])
    for turn in range(1500):
        catalog.changes()
        describe(catalog, [5], [Item("renamed", {"category": f"c{turn}"})])
    assert sum(array.nbytes for array in catalog.changes().values()) < 200
    assert len(catalog.names.arrays[0]) < 2000 and catalog.categories.count < 600
    assert having(catalog, "c1499") == [5] and len(having(catalog, "old", "c1498")) == 99


def test_a_format_1_catalog_filters_by_first_category_and_says_what_it_lacks():
    catalog, names = Catalog(), np.frombuffer(msgspec.msgpack.encode(["", "cap", "bare"]), np.uint8)
    assert not catalog.lacks_details
    first = np.array([0, category_id({"category": "hats"}), 0])
    catalog.load({"names": names, "category": first, "servable": np.array([False, True, True])})
    assert catalog.lacks_details and catalog.names[2] == "bare" and having(catalog, "Hats") == [1]
