from uuid import uuid4

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.events import FreshrankError
from freshrank.stream.kafka import archive as module
from freshrank.stream.kafka.archive import Archive, Damaged

TOPIC = {"topic_id": -5, "partitions": 3}
ENTRIES = st.lists(st.tuples(st.binary(), st.binary() | st.just(bytes(20_000))), max_size=8)


def contents(archive, saved):
    archive.verify(1, saved)
    return [entry for block in archive.read(saved) for entry in block]


@given(ENTRIES, st.data())
def test_a_file_gives_its_entries_back_or_is_known_to_be_damaged(entries, data):
    archive, files = Archive(f"memory://{uuid4().hex}", TOPIC), fsspec.filesystem("memory")
    archive.write(1, 7, entries)
    (saved,) = archive.saved(1)
    assert (saved.offset, contents(archive, saved)) == (7, entries)

    whole = files.cat_file(saved.path)
    at = data.draw(st.integers(0, len(whole) - 1))
    files.pipe_file(saved.path, whole[:at])
    with pytest.raises(Damaged):
        archive.verify(1, saved)
    files.pipe_file(saved.path, whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
    try:
        found = contents(archive, saved)
    except Damaged:
        return
    assert found == entries  # the bit was one that gzip ignores, such as of its date


def test_a_write_that_fails_leaves_nothing(tmp_path):
    def entries():
        yield b"key", bytes(100_000)
        assert not archive.saved(1)
        raise OSError("No space left on device")

    archive = Archive(str(tmp_path), TOPIC)
    with pytest.raises(OSError, match="No space"):
        archive.write(1, 7, entries())
    assert not list(tmp_path.rglob("*.*"))


def test_pruning_keeps_the_two_newest_good_files_whoever_wrote_last(tmp_path):
    archive = Archive(str(tmp_path), TOPIC)
    for offset in 30, 9, 100, 20:
        archive.write(1, offset, [])
    (folder,) = tmp_path.glob("histories/*/1")
    for name in "25-1.unfinished", "200-1.unfinished":
        (folder / name).touch()
    archive.prune(1, damaged=archive.saved(1)[:1])
    assert sorted(int(file.name.split("-")[0]) for file in folder.iterdir()) == [20, 30, 200]


def test_a_file_of_another_topic_partition_or_format_is_not_used(tmp_path, monkeypatch):
    archive = Archive(str(tmp_path), TOPIC)
    archive.write(1, 7, [])
    other, (saved,) = Archive(str(tmp_path), TOPIC | {"topic_id": 6}), archive.saved(1)
    assert not other.saved(1)
    for reader, partition in (other, 1), (archive, 2):
        with pytest.raises(Damaged, match="another topic, partition or offset"):
            reader.verify(partition, saved)
    monkeypatch.setattr(module, "FORMAT", 0)
    with pytest.raises(FreshrankError, match="upgrade") as raised:
        archive.verify(1, saved)
    assert not isinstance(raised.value, Damaged)  # or it would be pruned
