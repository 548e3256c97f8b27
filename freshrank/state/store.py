"""RocksDB behind a write buffer, so that state and the position it covers land together."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from rocksdict import (
    AccessType,
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
)

from freshrank.events import FreshrankError

FORMAT = 1
_FORMAT_KEY = b"\xff\xffformat"
_CACHE = Cache(64 << 20)  # for all of a process's stores
_MEMTABLE_BYTES = 16 << 20


def named(name: str) -> bytes:
    """The key, or key prefix, of something that belongs to no partition."""
    return b"\xff\xff" + name.encode()


class Store:
    """Bytes by key. Writes are visible to `get` at once and reach the disk, all or none, at `commit`."""

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        """`read_only` takes no lock, and sees the commits made until now by the process that has it."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            access = AccessType.read_only() if read_only else AccessType.read_write()
            # Unless the column family is named, a folder that exists loses its filters and its cache.
            self._db = Rdict(str(folder), _options(), {"default": _options()}, access)
        except Exception as error:  # rocksdict raises nothing narrower
            cause = "another freshrank is using it" if "lock" in str(error).lower() else error
            raise FreshrankError(f"cannot open {folder}: {cause}") from None
        self._writes: dict[bytes, bytes | None] = {}
        self.pending_bytes = 0  # at most this much was put since the last commit
        found = self.read(_FORMAT_KEY, int)
        if found is None and not read_only:
            self.write(_FORMAT_KEY, FORMAT)
            self.commit()
        elif found is not None and found > FORMAT:
            self.close()
            raise FreshrankError(f"{folder} has format {found}, from a newer freshrank: upgrade to open it")

    def get(self, key: bytes) -> bytes | None:
        return self._writes[key] if key in self._writes else self._db.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        self._writes[key] = value
        self.pending_bytes += len(value)

    def delete(self, key: bytes) -> None:
        self._writes[key] = None

    def read(self, key: bytes, kind: Any) -> Any:
        """What `write` stored, as the type `kind`, or None."""
        value = self.get(key)
        return None if value is None else msgspec.msgpack.decode(value, type=kind)

    def write(self, key: bytes, value: object) -> None:
        self.put(key, msgspec.msgpack.encode(value))

    def scan(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Committed entries under `prefix`, in key order, from the key `start`."""
        options = ReadOptions()
        options.set_total_order_seek(True)
        for key, value in self._db.items(from_key=max(prefix, start), read_opt=options):
            if not isinstance(key, bytes) or not key.startswith(prefix):
                return
            yield key, value

    def keys(self, prefix: bytes) -> set[bytes]:
        """Every key under `prefix`, committed or not."""
        keys = {key for key, _ in self.scan(prefix)} | {key for key in self._writes if key.startswith(prefix)}
        return {key for key in keys if self._writes.get(key, b"") is not None}

    def read_all(self, prefix: bytes, kind: Any) -> Iterator[Any]:
        """`read` of every key under `prefix`, committed or not, in no stated order."""
        for key, value in self.scan(prefix):
            if key not in self._writes:
                yield msgspec.msgpack.decode(value, type=kind)
        for key, written in list(self._writes.items()):
            if written is not None and key.startswith(prefix):
                yield msgspec.msgpack.decode(written, type=kind)

    def drop(self, prefix: bytes) -> None:
        """Remove every key under `prefix` at once, committed or not."""
        self._writes = {key: value for key, value in self._writes.items() if not key.startswith(prefix)}
        self._db.delete_range(prefix, (int.from_bytes(prefix) + 1).to_bytes(len(prefix)))

    def commit(self, sync: bool = True) -> None:
        """Without `sync`, a commit survives the death of the process but not a power cut."""
        batch = WriteBatch(raw_mode=True)
        for key in sorted(self._writes):  # RocksDB inserts neighbours far sooner
            if (value := self._writes[key]) is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        with self._writing():
            self._db.write(batch)
        self._writes, self.pending_bytes = {}, 0
        if sync:
            self.sync()

    def sync(self) -> None:
        """Make every commit so far outlast a power cut. Unlike a synced write, this releases the GIL."""
        with self._writing():
            self._db.flush_wal(True)

    def close(self) -> None:
        """Uncommitted writes are dropped."""
        with suppress(Exception):  # it repeats the error of a failed commit, but closes all the same
            self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise FreshrankError(f"cannot write to {self._db.path()}: {error}") from None


def _options() -> Options:
    """Indexes and filters are paged through the cache, or memory would grow with the number of keys."""
    tables = BlockBasedOptions()
    tables.set_block_cache(_CACHE)
    tables.set_bloom_filter(10, False)
    tables.set_index_type(BlockBasedIndexType.two_level_index_search())
    tables.set_partition_filters(True)
    tables.set_cache_index_and_filter_blocks(True)
    tables.set_pin_top_level_index_and_filter(True)
    tables.set_pin_l0_filter_and_index_blocks_in_cache(True)
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(tables)
    options.set_write_buffer_size(_MEMTABLE_BYTES)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_memtable_whole_key_filtering(True)
    options.set_allow_concurrent_memtable_write(False)  # it costs, and one thread writes at a time
    options.create_if_missing(True)
    options.set_keep_log_file_num(2)
    return options
