"""The deltas topic: each delta in chunks that fit a message, closed by a manifest."""

import logging
import zlib
from contextlib import closing
from typing import Any

import msgspec
from msgspec import Struct

from freshrank.events import FreshrankError
from freshrank.stream.kafka.cluster import Cluster, Place
from freshrank.stream.kafka.reader import Reader
from freshrank.stream.kafka.sender import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

FORMAT = 1
_LOOK_BACK = 8  # messages


class Chunk(Struct, tag=True):
    run: int
    index: int
    data: bytes
    format: int = FORMAT


class Manifest(Struct, tag=True):
    """Where the learner stands. One without chunks carries only news: a snapshot, or its status."""

    run: int  # the topic's end when this learner started, so a later start has a higher one
    version: int  # of the model, with this delta applied
    snapshot: int  # the version of the latest snapshot
    since: int  # the offset from which this topic leads on from that snapshot
    snapshots: str  # the path or URL of their folder
    status: dict[str, Any] = {}
    chunks: int = 0
    checksum: int = 0
    format: int = FORMAT
    highest: int = 0  # the version, of all that any learner has announced on these topics
    known: int | None = None  # the sum of the ends of `events` and `items` that the status's lag is of


class Plea(Struct, tag=True):
    """From a worker that lacks a delta. The learner finds that an offset is not its own, and checkpoints."""

    format: int = FORMAT


class _Versioned(Struct):
    format: int


def pack(manifest: Manifest, delta: bytes, size: int = MAX_MESSAGE_BYTES) -> list[bytes]:
    starts = range(0, len(delta), size)
    chunks = [Chunk(manifest.run, index, delta[start : start + size]) for index, start in enumerate(starts)]
    last = msgspec.structs.replace(manifest, chunks=len(chunks), checksum=zlib.crc32(delta))
    return [msgspec.msgpack.encode(part) for part in (*chunks, last)]


class Assembler:
    """Puts deltas together again. A repeated chunk does no harm, and a lost one costs only its delta."""

    def __init__(self) -> None:
        self._chunks: dict[tuple[int, int], bytes] = {}

    def add(self, message: bytes) -> tuple[Manifest, bytes] | None:
        """At a manifest: it and its delta, which is empty unless all of it came intact."""
        try:
            if (found := msgspec.msgpack.decode(message, type=_Versioned).format) > FORMAT:
                raise FreshrankError(f"the learner writes deltas of format {found}: upgrade this worker")
            part: Chunk | Manifest | Plea = msgspec.msgpack.decode(message, type=Chunk | Manifest | Plea)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            log.warning("a message in the deltas topic is not the learner's: %s", error)
            return None
        if isinstance(part, Plea):
            return None
        if isinstance(part, Chunk):
            self._chunks[part.run, part.index] = part.data
            return None
        delta = b"".join(self._chunks.get((part.run, index), b"") for index in range(part.chunks))
        self._chunks = {key: data for key, data in self._chunks.items() if key[0] > part.run}
        return part, delta if zlib.crc32(delta) == part.checksum else b""


def latest_manifest(cluster: Cluster) -> tuple[int, Manifest] | None:
    """The newest learner's last word, and its offset. A learner that died may have left chunks after it."""
    place = Place(cluster.deltas, 0)
    start, end = cluster.starts([place])[place], cluster.ends([place])[place]
    while end > start:
        begin, found = max(start, end - _LOOK_BACK), []
        with closing(Reader(cluster, lossy=True)) as reader:
            reader.add({place: begin})
            while reader.next[place] < end and reader.catching_up:
                for message in reader.read(0.1):
                    if closed := Assembler().add(message.value() or b""):
                        found.append((message.offset() or 0, closed[0]))
        if found:
            return max(found, key=lambda one: (one[1].run, one[0]))
        end = begin
    return None
