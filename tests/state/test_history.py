import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.config import MAX_HISTORY
from freshrank.events import Deletion, Event, Profile
from freshrank.state import users as users_module
from freshrank.state.history import CHUNK, History
from freshrank.state.ids import action_code, context_code, stable_id
from freshrank.state.users import Outcome, Users

runs = st.tuples(st.integers(0, 30), st.sampled_from([1, 2, CHUNK - 1, CHUNK]))


@given(st.lists(runs | st.sampled_from(["save", "reload", "clear"]), max_size=14))
def test_a_history_equals_a_sorted_list_across_saves_and_reloads(fresh_key, steps):
    store, key = fresh_key()
    history, expected, serial = History(store, key), [], 0
    for step in [*steps, "reload"]:
        if step == "clear":
            assert history.clear() == [action[-1] for action in expected]
            expected = []
        elif step in ("save", "reload"):
            history.save()
            history = History(store, key) if step == "reload" else history
        else:
            time, count = step
            for _ in range(count):
                assert history.add(time, -serial, 4, 9) == serial
                expected.append((time, -serial, 4, 9, serial))
                serial += 1
            expected.sort(key=lambda action: action[0])
        assert history.actions.tolist() == expected


def test_an_append_rewrites_only_the_last_chunk(store, monkeypatch):
    history = History(store, b"ann")
    for time in range(10 * CHUNK + 5):
        history.add(time, 1, 4, 0)
    history.save()
    written = []
    monkeypatch.setattr(store, "put", lambda key, value: key == history.key or written.append(len(value)))
    history.add(1e6, 1, 4, 0)
    history.save()
    assert written == [6 * history.actions.itemsize]


def test_a_history_keeps_its_latest_16384_actions_and_frees_the_rest(store):
    users, total = Users(store, 0, keep_events=True), MAX_HISTORY + 3 * CHUNK + 7
    for time in range(total):
        users.apply(Event("ann", "hat", "click", float(time)), 0)
    users.apply(Event("ann", "ancient", "click", -1.0), 0)
    users.save()
    store.commit(sync=False)
    events = Users(store, 0, keep_events=True).events("ann")
    assert [event.time for event in events] == list(range(total - 16_384, total))
    assert sum(1 for _ in store.scan(users.get("ann").key + b"e")) < MAX_HISTORY + CHUNK
    assert sum(1 for _ in store.scan(users.get("ann").key + b"c")) == MAX_HISTORY // CHUNK + 1


def test_a_user_pushed_out_of_the_cache_loses_nothing(store, monkeypatch):
    monkeypatch.setattr(users_module, "_CACHED_ACTIONS", 100)
    users = Users(store, 0, keep_events=True)
    first = users.get("u0")
    events = [Event(f"u{n % 20}", f"i{n}", "click", float(n)) for n in range(200)]
    for event in events:
        users.apply(event, 0)
    assert users.get("u0") is not first
    assert [users.events(f"u{n}") for n in range(20)] == [events[n::20] for n in range(20)]


def test_the_cache_stays_bounded_when_no_new_user_comes(store, monkeypatch):
    monkeypatch.setattr(users_module, "_CACHED_ACTIONS", 400)
    users = Users(store, 0)
    for n in range(1000):
        users.apply(Event(f"u{n % 10}", "hat", "click", float(n)), 0)
    assert sum(len(history.actions) for history in users._cache.values()) <= 500


def test_a_deletion_leaves_only_a_tombstone(store):
    users = Users(store, 0, keep_events=True)
    users.apply(Profile("ann", {"age": 30}), 0)
    for time in range(2 * CHUNK + 1):
        users.apply(Event("ann", "hat", "click", float(time)), 0)
    users.save()
    users.apply(Deletion("ann", 1000.0), 0)
    users.save()
    store.commit()
    users = Users(store, 0, keep_events=True)
    assert [key for key, _ in store.scan(b"\0\0")] == [users.get("ann").key]
    assert users.get("ann").header.profile is None
    assert users.apply(Event("ann", "hat", "click", 999.0), 0) is Outcome.DELETED
    assert users.apply(Event("ann", "hat", "click", 1001.0), 0) is Outcome.STORED


@pytest.mark.parametrize(
    ("found", "stored"),
    [
        (stable_id("hat"), 388389035021076837),
        (action_code("cart"), 194183370),
        (context_code({"b": 1, "a": "x"}), 1444344831),
    ],
)
def test_the_codes_in_stored_histories_never_change(found, stored):
    assert found == stored
