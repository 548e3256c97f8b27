import time

import pytest

from freshrank.events import FreshrankError
from freshrank.state import dedupe
from freshrank.state.dedupe import SeenIds
from freshrank.state.store import FORMAT, Store, named


def test_only_committed_writes_outlive_the_store(tmp_path):
    store = Store(tmp_path)
    store.put(b"kept", b"1")
    store.commit()
    store.put(b"lost", b"2")
    store.delete(b"kept")
    assert (store.get(b"kept"), store.get(b"lost")) == (None, b"2")
    store.close()
    store = Store(tmp_path)
    assert (store.get(b"kept"), store.get(b"lost")) == (b"1", None)
    store.close()


def test_a_scan_keeps_to_its_prefix_in_key_order(store):
    for key in b"b3", b"a9", b"b1", b"c0", b"b2":
        store.put(key, b"")
    store.commit()
    assert [key for key, _ in store.scan(b"b")] == [b"b1", b"b2", b"b3"]
    assert [key for key, _ in store.scan(b"b", b"b2")] == [b"b2", b"b3"]


def test_read_all_sees_uncommitted_changes(store):
    for number in 1, 2, 3:
        store.write(b"n%d" % number, number)
    store.commit()
    store.delete(b"n1")
    store.write(b"n2", 20)
    store.write(b"n4", 4)
    assert sorted(store.read_all(b"n", int)) == [3, 4, 20]


def test_a_newer_format_is_refused(tmp_path):
    store = Store(tmp_path)
    store.write(named("format"), FORMAT + 1)
    store.commit()
    store.close()
    with pytest.raises(FreshrankError, match="newer freshrank"):
        Store(tmp_path)


def test_an_id_repeats_only_for_its_user_and_within_the_window(store):
    seen = SeenIds(store, window=100)
    assert seen.add(b"00", "ann", "1", arrival=0)
    assert not seen.add(b"00", "ann", "1", arrival=99)
    assert seen.add(b"00", "bob", "1", arrival=99)
    assert seen.add(b"00", "an", "n1", arrival=99)
    assert seen.add(b"00", "ann", "1", arrival=101)


def test_expired_ids_leave_the_disk_and_fresh_ones_stay(store):
    seen = SeenIds(store, window=1000)
    for number in range(21_000):
        seen.add(b"00", "ann", str(number), arrival=number)
        if number % 500 == 499:
            store.commit(sync=False)
    assert sum(1 for _ in store.scan(b"00")) < 7000
    assert not any(seen.add(b"00", "ann", str(number), arrival=21_000) for number in range(20_001, 21_000))


def test_an_arrival_in_the_future_expires_no_other_id(store, monkeypatch):
    monkeypatch.setattr(dedupe, "_SWEEP_EVERY", 2)
    seen, now = SeenIds(store, window=1000), time.time()
    seen.add(b"00", "ann", "1", now)
    store.commit(sync=False)
    seen.add(b"00", "bob", "1", 1000 * now)
    assert not seen.add(b"00", "ann", "1", now)


def test_a_store_that_is_opened_again_keeps_its_filters_and_its_cache(tmp_path):
    Store(tmp_path).close()
    store = Store(tmp_path)
    assert "filter_policy=bloomfilter" in max(tmp_path.glob("OPTIONS-*")).read_text()
    assert store._db.property_int_value("rocksdb.block-cache-capacity") == 64 << 20
    store.close()
