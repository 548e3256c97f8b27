"""The topics, and what a new one is given."""

from confluent_kafka.admin import NewTopic

from freshrank.config import Settings

_DAY_MS = 86_400_000
# A century. Kafka expires nothing, and this value marks the topic as one that the learner may trim.
TRIMMED_MS = 36_525 * _DAY_MS
_TRIMMED = {"retention.ms": TRIMMED_MS, "retention.bytes": -1, "segment.ms": _DAY_MS}
# Not compacted: Kafka would then refuse an item that has no key.
_FOREVER = {"retention.ms": -1, "retention.bytes": -1}
# Limited by size alone: the last manifest, which names the snapshot, must outlast a stopped learner.
_LATEST_BYTES = {"retention.ms": -1, "retention.bytes": 4 << 30, "segment.bytes": 256 << 20}
_A_DAY = {"retention.ms": _DAY_MS, "segment.ms": _DAY_MS}


def new_topics(settings: Settings) -> dict[str, NewTopic]:
    wanted = {
        "events": (settings.partitions, _TRIMMED),
        "items": (1, _FOREVER),
        "deltas": (1, _LATEST_BYTES),
        "queries": (settings.partitions, _A_DAY),
        "answers": (1, _A_DAY),
        "dead-letters": (1, {"retention.ms": 30 * _DAY_MS}),
    }
    topics = [
        NewTopic(
            f"{settings.topic_prefix}.{name}",
            count,
            settings.replication or -1,
            config={k: str(v) for k, v in own.items()},
        )
        for name, (count, own) in wanted.items()
    ]
    return {topic.topic: topic for topic in topics}
