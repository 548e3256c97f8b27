"""RocksDB behind a write buffer, so that state and the position it covers land together."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from rocksdict import AccessType, Options, Rdict, ReadOptions, WriteBatch, WriteOptions

from freshrank.events import FreshrankError

FORMAT = 1
_FORMAT_KEY = b"\xff\xffformat"


def named(name: str) -> bytes:
    """The key, or key prefix, of something that belongs to no partition."""
    return b"\xff\xff" + name.encode()


class Store:
    """Bytes by key. Writes are visible to `get` at once and reach the disk, all or none, at `commit`."""

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        """`read_only` takes no lock, and sees the commits made until now by the process that has it."""
        options = Options(raw_mode=True)
        options.create_if_missing(True)
        options.optimize_for_point_lookup(64)
        options.set_keep_log_file_num(2)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            access = AccessType.read_only() if read_only else AccessType.read_write()
            self._db = Rdict(str(folder), options, access_type=access)
        except Exception as error:  # rocksdict raises nothing narrower
            cause = "another freshrank is using it" if "lock" in str(error).lower() else error
            raise FreshrankError(f"cannot open {folder}: {cause}") from None
        self._writes: dict[bytes, bytes | None] = {}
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

    def delete(self, key: bytes) -> None:
        self._writes[key] = None

    def read(self, key: bytes, kind: Any) -> Any:
        """What `write` stored, as the type `kind`, or None."""
        value = self.get(key)
        return None if value is None else msgspec.msgpack.decode(value, type=kind)

    def write(self, key: bytes, value: object) -> None:
        self._writes[key] = msgspec.msgpack.encode(value)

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
        batch, options = WriteBatch(raw_mode=True), WriteOptions()
        options.sync = sync
        for key, value in self._writes.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        try:
            self._db.write(batch, options)
        except Exception as error:
            raise FreshrankError(f"cannot write to {self._db.path()}: {error}") from None
        self._writes.clear()

    def close(self) -> None:
        """Uncommitted writes are dropped."""
        with suppress(Exception):  # it repeats the error of a failed commit, but closes all the same
            self._db.close()
