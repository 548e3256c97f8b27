import os

import pytest
from hypothesis import HealthCheck, settings

from tests import kafka_broker

# The same examples on every run, and no deadline: a first call may compile.
settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def brokers():
    """The address of a real Kafka broker. All tests share it, so each names its own topics and groups."""
    if address := os.environ.get("FRESHRANK_TEST_BROKERS"):
        yield address
        return
    try:
        kafka_broker.fetch()
    except kafka_broker.MissingTool as error:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{error}; install it, or name a broker in FRESHRANK_TEST_BROKERS")
    with kafka_broker.broker() as address:
        yield address
