from uuid import uuid4

import pytest

from freshrank.config import load_settings
from freshrank.stream.kafka.cluster import Cluster


@pytest.fixture
def cluster(brokers):
    """New topics, with three partitions of events."""
    prefix = f"test-{uuid4().hex}"
    return Cluster(load_settings(brokers=brokers, topic_prefix=prefix, partitions=3, publish_interval=0.2))
