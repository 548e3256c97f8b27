"""A log, read and checked once and kept in a file that every seed then streams."""

import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from freshrank.compare.intervals import usual_span
from freshrank.events import IMPRESSION, Event, Item, Profile
from freshrank.state.tokens import category_id

if TYPE_CHECKING:
    from freshrank.stream.logs.reader import Log

Part = Sequence[Item | Profile | Event]
_DECODER = msgspec.msgpack.Decoder(list[Item | Profile | Event])


@dataclass(frozen=True)
class Source:
    name: str
    simulated: bool
    path: Path
    events: int
    users: int
    items: int
    span: float  # seconds
    categories: int
    lengths: np.ndarray  # [users] actions in each one's whole history
    arrival: float  # one wall-clock time for all records, so that a slow run closes no join window

    def parts(self) -> Iterator[Part]:
        with self.path.open("rb") as file:
            while size := file.read(8):
                yield _DECODER.decode(file.read(int.from_bytes(size)))

    def share_longer_than(self, actions: int, last_only: bool = False) -> float:
        """Of all actions, or of each user's last, the share that follow more than this many."""
        if last_only:
            return float(np.mean(self.lengths - 1 > actions))
        return float(np.maximum(0, self.lengths - actions - 1).sum() / max(1, self.lengths.sum()))


def log_parts(log: "Log") -> Iterable[Part]:
    return chain(log.items(), log.profiles(), log.events())


def prepare(
    parts: Iterable[Part], path: Path, name: str, simulated: bool = False, limit: int | None = None
) -> Source:
    """Writes the records to `path`, up to the first `limit` events."""
    times, items, categories = array("d"), set(), {}
    outcomes: Counter[str] = Counter()
    impressions: Counter[str] = Counter()
    with path.open("wb") as file:
        for part in parts:
            kept: list[Item | Profile | Event] = []
            for record in part:
                if isinstance(record, Event):
                    if len(times) == limit:
                        break
                    times.append(record.time)
                    items.add(record.item)
                    (impressions if record.action == IMPRESSION else outcomes)[record.user] += 1
                    # Repeats were dropped on reading, so the learner need not remember the ids.
                    record = msgspec.structs.replace(record, id=None)
                elif isinstance(record, Item):
                    categories[record.item] = category_id(record.attributes)
                kept.append(record)
            data = msgspec.msgpack.encode(kept)
            file.write(len(data).to_bytes(8) + data)
            if len(times) == limit:
                break
    # An impression and its outcome are one action of a history.
    lengths = np.array(list((outcomes | impressions).values()))
    span, used = usual_span(np.frombuffer(times)), {categories.get(item, 0) for item in items} - {0}
    return Source(
        name, simulated, path, len(times), len(lengths), len(items), span, len(used), lengths, time.time()
    )
