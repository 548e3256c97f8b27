import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from freshrank.events import Item
from freshrank.state.catalog import ITEM_TOKENS, Catalog
from freshrank.state.table import Table, Values
from freshrank.state.vocabulary import Vocabulary

# Ids with equal low bits fight for one slot, and −1 makes the probe wrap around.
IDS = np.array(
    [high << 40 | low for high in range(1, 16) for low in (0, 1)] + [-1 - (n << 40) for n in range(15)]
)
id_lists = st.lists(st.sampled_from([0, *IDS.tolist()]), max_size=25).map(lambda ids: np.array(ids, np.int64))


def mapping(vocabulary):
    return {key: row for key, row in zip(IDS.tolist(), vocabulary.find(IDS).tolist(), strict=True) if row}


@given(
    st.integers(1, 50), st.lists(st.tuples(st.sampled_from("aaadr"), id_lists, st.booleans()), max_size=20)
)
def test_a_vocabulary_behaves_as_a_dict_that_evicts_the_least_recently_used(capacity, steps):
    vocabulary, follower, rows, used, dropped = Vocabulary(capacity), Vocabulary(capacity), {}, {}, []
    vocabulary.on_drop.append(dropped.extend)
    for turn, (verb, ids, publish) in enumerate(steps):
        dropped.clear()
        vocabulary.next_turn()
        asked = set(ids.tolist()) - {0}
        if verb == "a":
            found, new = vocabulary.admit(ids)
            used |= dict.fromkeys(asked, turn)
            gone = [key for key, row in rows.items() if row in dropped]
            assert not gone or len(rows.keys() | asked) > capacity
            rows = {key: row for key, row in rows.items() if key not in gone}
            assert all(used[old] < turn and used[old] <= used[kept] for old in gone for kept in rows)
            given_rows = {key: row for key, row in zip(ids.tolist(), found.tolist(), strict=True) if row}
            assert len(given_rows) == min(len(asked), capacity)
            assert sorted(new) == sorted(row for key, row in given_rows.items() if key not in rows)
            rows = given_rows | rows
        elif verb == "d":
            vocabulary.drop(vocabulary.find(ids))
            assert sorted(dropped) == sorted(rows.pop(key) for key in asked & rows.keys())
        if (publish or verb == "r") and (changes := vocabulary.changes()):
            follower.load(changes)
        if verb == "r":
            saved, vocabulary = vocabulary.dump(), Vocabulary(capacity)
            vocabulary.load(saved)
            vocabulary.on_drop.append(dropped.extend)
        assert mapping(vocabulary) == rows
        assert len(set(rows.values())) == len(rows) and vocabulary.size <= capacity + 1
        assert not publish or mapping(follower) == rows


def test_a_vocabulary_grows_without_a_preset_size():
    ids = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 20_000)
    vocabulary = Vocabulary(10**6)
    rows = np.concatenate([vocabulary.admit(part)[0] for part in np.split(ids, [1, 10, 5000])])
    assert sorted(rows) == list(range(1, 20_001))
    assert np.array_equal(vocabulary.find(ids), rows)


def new_table():
    return Table(vector=(np.float32, 2), train_sum=(np.float32,))


@given(st.lists(st.lists(st.tuples(st.integers(1, 99), st.integers(0, 5)), max_size=8), max_size=8))
def test_a_delta_holds_just_the_changed_rows_and_brings_a_copy_level(rounds):
    table, copy = new_table(), new_table()
    for writes in rounds:
        for row, value in writes:
            if value:
                table.grow(row + 1)
                table["vector"][row] = table["train_sum"][row] = value
                table.touch(np.array([row]))
            else:
                table.reset(np.array([row]))
        changes = table.changes()
        assert list(changes.get("rows", [])) == sorted({row for row, _ in writes})
        assert "train_sum" not in changes
        copy.load(changes)
        assert np.array_equal(copy.dump()["vector"], table.dump()["vector"])


def test_no_touched_row_is_forgotten_over_many_steps():
    table = new_table()
    for row in range(1, 1000):
        table.reset(np.array([row]))
    assert table.changes()["rows"].tolist() == list(range(1, 1000))


def test_a_delta_is_not_changed_by_later_training():
    table, values = new_table(), Values(weights=np.zeros(2), train_steps=np.zeros(1))
    table.reset(np.array([1]))
    values.touch()
    rows, whole = table.changes(), values.changes()
    table["vector"][1] = values["weights"][:] = 5
    assert not rows["vector"].any() and not whole["weights"].any()
    assert list(whole) == ["weights"] and values.changes() == {}


def test_a_catalog_carries_names_in_deltas_and_dumps():
    catalog, follower, restored = Catalog(), Catalog(), Catalog()
    tokens = np.full((3, ITEM_TOKENS), [[7], [8], [9]])
    items = [Item("帽子", {}), Item("cap", {}, hidden=True), Item("gone", {})]
    catalog.describe(np.array([3, 1, 2]), items, tokens)
    follower.load(catalog.changes())
    catalog.erase(np.array([2]))
    catalog.forget_tokens(np.array([8]))
    follower.load(catalog.changes())
    restored.load(catalog.dump())
    for copy in follower, restored:
        assert copy.names.read(np.arange(4)) == ["", "cap", "", "帽子"]
        assert copy["servable"][:4].tolist() == [False, False, False, True]
        assert copy["tokens"][:4, 0].tolist() == [0, 0, 0, 7]
