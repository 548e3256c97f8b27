"""Removes old messages from `events`, but none that a worker or the learner may still need.

Kafka's own retention cannot promise that. It runs while every worker is down or failing to write
snapshots, and it goes by the producers' timestamps, so a backfill would be dropped within minutes.
"""

import logging
import threading
import time

from freshrank.stream.kafka.archive import KEPT, Archive
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.redacting import without_secrets
from freshrank.stream.kafka.topics import TRIMMED_MS

log = logging.getLogger(__name__)

_MOST_SECONDS = 600


class Trimmer:
    """Runs beside the learner, which keeps `learned` at the position of its last checkpoint."""

    def __init__(self, cluster: Cluster, snapshots: str) -> None:
        self._cluster, self._snapshots = cluster, snapshots
        self.learned: dict[str, int] = {}

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(min(_MOST_SECONDS, self._cluster.settings.retention / 4)):
            try:
                self.trim(time.time())
            except Exception as error:  # each file system has errors of its own, and learning must go on
                log.warning("cannot trim %s: %s", self._cluster.events, without_secrets(error))

    def trim(self, now: float) -> None:
        cluster = self._cluster
        if cluster.retention() != TRIMMED_MS / 1000:
            return
        archive, places = Archive(self._snapshots, cluster.identity()), cluster.places(cluster.events)
        starts, recent = (
            cluster.starts(places),
            cluster.offsets_since(places, now - cluster.settings.retention),
        )
        cuts = {}
        for place in places:
            saved = archive.saved(place.partition)
            covered = saved[KEPT - 1].offset if len(saved) >= KEPT else 0
            cut = min(covered, self.learned.get(str(place), 0), recent.get(place, covered))
            if cut > starts[place]:
                cuts[place] = cut
        if cuts:
            cluster.delete_before(cuts)
