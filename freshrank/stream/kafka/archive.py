"""History snapshots: files that each hold all of one partition's keys, as they stood at an offset.

A file is one gzip stream, whose CRC-32 and length cover all of it. In it are blocks of MessagePack, each
behind its 4-byte length: a header, then lists of (key, value). Keys are stored without their partition.
"""

import gzip
import os
import re
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import msgspec
from fsspec.implementations.local import LocalFileSystem

from freshrank.events import FreshrankError
from freshrank.learner.snapshots import sync_path
from freshrank.state import store

FORMAT = 1
KEPT = 2  # so that one damaged file loses nothing
# Small, because the thread that fills a block keeps the GIL from the queries until it is compressed.
_BLOCK_BYTES = 16_384
_NAME = re.compile(r"/(\d+)-(\d+)\.(histories|unfinished)$")

Entries = list[tuple[bytes, bytes]]


class Damaged(FreshrankError):
    """A file that will never be of use, unlike one that cannot be reached just now."""


class Saved(NamedTuple):
    offset: int  # of the first message that it does not cover
    nanoseconds: int  # since 1970, when it was begun
    path: str

    @property
    def age(self) -> float:
        return time.time() - self.nanoseconds / 1e9


class Archive:
    """The snapshots of one events topic. Names never repeat, so two owners may write at the same time."""

    def __init__(self, url: str, identity: dict[str, int]) -> None:
        self._files, root = fsspec.url_to_fs(url)
        self._identity = identity
        self._root = f"{root}/histories/{identity['topic_id'] % 2**64:016x}-{identity['partitions']}"

    def saved(self, partition: int) -> list[Saved]:
        """The newest first."""
        return sorted(self._list(partition, "histories"), reverse=True)

    def write(self, partition: int, offset: int, entries: Iterable[tuple[bytes, bytes]]) -> int:
        """The file gets its name only when it is whole. Returns the number of entries."""
        folder, count = f"{self._root}/{partition}", 0
        stem, local = f"{folder}/{offset}-{time.time_ns()}", isinstance(self._files, LocalFileSystem)
        formats = {"format": FORMAT, "store": store.FORMAT}  # of the file, and of its keys and values
        self._files.makedirs(folder, exist_ok=True)
        try:
            with self._files.open(f"{stem}.unfinished", "wb") as file:
                with gzip.GzipFile("", "wb", 1, file) as stream:
                    stream.write(_framed(formats | self._subject(partition, offset)))
                    for block in _blocks(entries):
                        stream.write(_framed(block))
                        count += len(block)
                        time.sleep(0)
                if local:
                    file.flush()
                    os.fsync(file.fileno())
            self._files.mv(f"{stem}.unfinished", f"{stem}.histories")
        except BaseException:
            with suppress(OSError):
                self._files.rm_file(f"{stem}.unfinished")
            raise
        if local and os.name == "posix":
            sync_path(Path(folder))
        return count

    def verify(self, partition: int, saved: Saved) -> None:
        """Reads the whole file, since the checksum is at its end."""
        try:
            with self._files.open(saved.path, "rb") as file, gzip.GzipFile("", "rb", fileobj=file) as stream:
                while stream.read(1 << 20):
                    pass
                stream.seek(0)
                header = msgspec.msgpack.decode(_unframe(stream), type=dict[str, int])
        except (EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError) as error:
            raise Damaged(f"the history snapshot {saved.path} is damaged: {error}") from None
        if header.get("format", 0) > FORMAT or header.get("store", 0) > store.FORMAT:
            raise FreshrankError(f"{saved.path} is from a newer freshrank: upgrade this worker to read it")
        if not self._subject(partition, saved.offset).items() <= header.items():
            raise Damaged(f"the history snapshot {saved.path} is of another topic, partition or offset")

    def read(self, saved: Saved) -> Iterator[Entries]:
        """Of a file that `verify` has passed."""
        with self._files.open(saved.path, "rb") as file, gzip.GzipFile("", "rb", fileobj=file) as stream:
            _unframe(stream)
            while block := _unframe(stream):
                yield msgspec.msgpack.decode(block, type=Entries)

    def prune(self, partition: int, damaged: Collection[Saved] = ()) -> None:
        """Leaves the newest good files, and unfinished ones that would be newer still."""
        saved = self.saved(partition)
        kept = [one for one in saved if one not in damaged][:KEPT]
        abandoned = [one for one in self._list(partition, "unfinished") if kept and one < kept[0]]
        for one in {*saved, *abandoned}.difference(kept):
            with suppress(FileNotFoundError):
                self._files.rm_file(one.path)

    def _subject(self, partition: int, offset: int) -> dict[str, int]:
        return {**self._identity, "partition": partition, "offset": offset}

    def _list(self, partition: int, suffix: str) -> list[Saved]:
        self._files.invalidate_cache()
        try:
            paths = self._files.ls(f"{self._root}/{partition}", detail=False)
        except FileNotFoundError:
            return []
        names = filter(None, map(_NAME.search, paths))
        return [Saved(int(name[1]), int(name[2]), name.string) for name in names if name[3] == suffix]


def _blocks(entries: Iterable[tuple[bytes, bytes]]) -> Iterator[Entries]:
    block, size = [], 0
    for entry in entries:
        block.append(entry)
        size += len(entry[0]) + len(entry[1])
        if size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


def _framed(value: Any) -> bytes:
    data = msgspec.msgpack.encode(value)
    return len(data).to_bytes(4, "big") + data


def _unframe(stream: gzip.GzipFile) -> bytes:
    return stream.read(int.from_bytes(stream.read(4), "big"))
