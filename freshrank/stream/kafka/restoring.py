"""Makes a gained partition ready for the log's tail: from the worker's own disk, or from a snapshot."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from freshrank.events import FreshrankError, Unavailable
from freshrank.stream.kafka.archive import Archive, Damaged, Entries, Saved
from freshrank.stream.kafka.cluster import Cluster, Place
from freshrank.stream.kafka.redacting import without_secrets
from freshrank.stream.kafka.shelf import Shelf

log = logging.getLogger(__name__)

_AT_ONCE = 4
_RETRY_SECONDS = 2


class Restorer:
    """Works in threads of its own. `archive` gives None while no location of snapshots is known."""

    def __init__(self, cluster: Cluster, shelf: Shelf, archive: Callable[[], Archive | None]) -> None:
        self._cluster, self._shelf, self._archive = cluster, shelf, archive
        self._threads = ThreadPoolExecutor(_AT_ONCE, "restore")
        self._jobs: dict[int, tuple[Future[int], threading.Event]] = {}
        # Held while a partition is replaced or cleared, so a job that was called off ends before the next.
        self.locks = [threading.Lock() for _ in range(cluster.partitions)]
        self.damaged: set[Saved] = set()

    def start(self, partition: int) -> None:
        cancelled = threading.Event()
        self._jobs[partition] = self._threads.submit(self._insist, partition, cancelled), cancelled

    def cancel(self, partition: int) -> None:
        if job := self._jobs.pop(partition, None):
            job[1].set()

    def finished(self) -> dict[int, int]:
        """Partitions and the offsets that they go on from, until each is cancelled."""
        return {partition: job.result() for partition, (job, _) in self._jobs.items() if job.done()}

    def close(self) -> None:
        for partition in list(self._jobs):
            self.cancel(partition)
        self._threads.shutdown(cancel_futures=True)

    def _insist(self, partition: int, cancelled: threading.Event) -> int:
        with self.locks[partition]:
            while not cancelled.is_set():
                try:
                    return self._restore(partition, cancelled)
                except Unavailable as error:
                    log.warning("%s; trying again", error)
                    cancelled.wait(_RETRY_SECONDS)
        raise CancelledError

    def _restore(self, partition: int, cancelled: threading.Event) -> int:
        try:
            self._take_newer(partition, cancelled)
        except (FreshrankError, CancelledError):
            raise
        except Exception as error:  # each file system has errors of its own
            problem = without_secrets(f"cannot read the history snapshots of partition {partition}: {error}")
            place = Place(self._cluster.events, partition)
            if self._cluster.starts([place])[place] > self._shelf.offset(partition):
                raise Unavailable(problem) from None
            log.warning("%s; reading the log instead", problem)
        offset = self._shelf.offset(partition)
        if not offset and self._shelf.holds(partition):
            self._shelf.clear(partition)  # what is left of a restore that did not end
        return offset

    def _take_newer(self, partition: int, cancelled: threading.Event) -> None:
        if not (archive := self._archive()):
            return
        for saved in archive.saved(partition):
            if saved.offset <= self._shelf.offset(partition):
                return
            try:
                archive.verify(partition, saved)  # first, since the worker's own state may be the best left
            except Damaged as error:
                log.error("%s", without_secrets(error))
                self.damaged.add(saved)
                continue
            self._shelf.replace(partition, saved.offset, _until(cancelled, archive.read(saved)))
            log.info("restored partition %d from its snapshot at offset %d", partition, saved.offset)
            return


def _until(cancelled: threading.Event, blocks: Iterable[Entries]) -> Iterator[Entries]:
    for block in blocks:
        if cancelled.is_set():
            raise CancelledError
        yield block
