import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from freshrank.events import Deletion, Event, FreshrankError, Item, Profile, Rejection
from freshrank.learner import snapshots as snapshots_module
from freshrank.learner.snapshots import Delta, Snapshot, Snapshots
from freshrank.state.store import Store
from freshrank.stream import journal as journal_module
from freshrank.stream.journal import Journal

dtypes = st.sampled_from(["bool", "uint8", "int32", "int64", "uint64", "float32", "float64"])
sections = st.dictionaries(
    st.sampled_from(["a/x", "a/y", "b/x"]), arrays.arrays(dtypes, arrays.array_shapes(min_side=0))
)
text, times = st.text(max_size=5), st.floats(-1e10, 1e10)
scalars = text | st.booleans() | st.integers(-(2**62), 2**62) | times
attributes = st.dictionaries(text, scalars | st.lists(scalars, max_size=2), max_size=2)
records = st.one_of(
    st.builds(Event, text, text, text, times, st.none() | text, st.none() | text, st.none() | attributes),
    st.builds(Item, text, attributes, st.booleans()),
    st.builds(Profile, text, attributes),
    st.builds(Deletion, text, times),
)


def snapshot(version):
    return Snapshot(version, {"dim": 4}, {"events": 7}, {"a/x": np.arange(3)})


@given(sections)
def test_a_delta_round_trips(parts):
    decoded = Delta.decode(Delta(2**40 + 1, 2**40, parts).encode())
    assert (decoded.version, decoded.base, decoded.arrays.keys()) == (2**40 + 1, 2**40, parts.keys())
    for name, array in parts.items():
        np.testing.assert_array_equal(decoded.arrays[name], array, strict=True)


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_snapshots_round_trip_and_only_the_announced_and_those_before_it_stay(tmp_path, scheme):
    snapshots = Snapshots(f"{scheme}{tmp_path}/snapshots")
    assert (snapshots.latest(), snapshots.versions()) == (None, [])
    for version in 8, 9, 10, 11:
        snapshots.write(snapshot(version))
    snapshots.announce(10, keep=2)
    assert (snapshots.latest(), snapshots.versions()) == (10, [9, 10])
    read = snapshots.read(9)
    np.testing.assert_equal(read._replace(arrays=dict(read.arrays)), snapshot(9))
    with pytest.raises(FreshrankError, match="missing"):
        snapshots.read(8)


def test_a_damaged_or_newer_delta_is_refused(monkeypatch):
    delta = Delta(2, 1, {"a/x": np.arange(9)})
    with pytest.raises(FreshrankError, match="damaged"):
        Delta.decode(delta.encode()[:-5])
    with monkeypatch.context() as patch:
        patch.setattr(snapshots_module, "FORMAT", snapshots_module.FORMAT + 1)
        newer = delta.encode()
    with pytest.raises(FreshrankError, match="newer freshrank"):
        Delta.decode(newer)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    opened = Store(tmp_path_factory.mktemp("journal"))
    yield opened
    opened.close()


def commit(store, writes):
    for key, value in writes.items():
        if value is None:
            store.delete(key)
        else:
            store.put(key, value)
    store.commit(sync=False)


@given(st.lists(st.lists(records, max_size=3), max_size=4), st.integers(0, 12))
def test_the_journal_reads_on_from_any_position_that_it_was_trimmed_to(store, runs, skipped):
    journal = Journal(store)
    position = min(skipped, sum(map(len, runs))) + journal.ends["log"]
    for arrival, run in enumerate(runs):
        commit(store, journal.append("log", run, float(arrival)))
    commit(store, journal.trim("log", position))
    found = [(record, arrival) for run, arrival in Journal(store).read("log", position) for record in run]
    assert found == [(record, arrival) for arrival, run in enumerate(runs) for record in run][skipped:]
    commit(store, journal.trim("log", journal.ends["log"]))
    assert list(journal.read("log", 0)) == []


def test_the_journal_counts_every_rejection_and_keeps_the_latest(store, monkeypatch):
    monkeypatch.setattr(journal_module, "KEPT_REJECTIONS", 3)
    rejections = [Rejection(index, "bad time", "{}") for index in range(7)]
    for some in rejections[:2], rejections[2:]:
        commit(store, Journal(store).reject(some))
    assert (Journal(store).rejections(), Journal(store).reasons) == (rejections[-3:], {"bad time": 7})
