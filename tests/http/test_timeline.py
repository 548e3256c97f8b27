from collections import deque
from types import SimpleNamespace

import pytest

from freshrank.serving.http import timeline
from freshrank.serving.http.metrics import Metrics
from freshrank.serving.http.timeline import KEPT_SECONDS, Timeline


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1, time=lambda: clock.now, monotonic=lambda: clock.now)
    monkeypatch.setattr(timeline, "time", clock)
    return clock


def test_totals_become_rates_and_a_restart_is_no_rate(clock):
    line = Timeline(deque())
    for events, rejected in (100, None), (160, {"a": 1, "b": 3}), (40, {"a": 1, "b": 3}), (None, {}):
        line.add({"events": events, "rejected": rejected})
        assert not line.due
        clock.now += 2
        assert line.due
    rates = [(sample.events_per_second, sample.rejected_per_second) for sample in line.after(0)]
    assert rates == [(None, None), (30, 2), (None, 0), (None, None)]
    assert [sample.time for sample in line.after(3)] == [5, 7]


def test_latency_is_of_answered_queries_since_the_last_sample(clock):
    metrics = Metrics()
    line = Timeline(metrics.latencies)
    for seconds in reversed(range(200)):
        metrics.observe("recommend", 200, seconds)
        metrics.observe("recommend", 429, 0)
        metrics.observe("timeline", 200, 1000)
    for _ in range(2):
        line.add({})
        clock.now += 2
    assert [(one.latency_p50, one.latency_p99) for one in line.after(0)] == [(100, 198), (None, None)]


def test_old_samples_go(clock):
    line = Timeline(deque())
    for clock.now in range(1, 3 * KEPT_SECONDS, 10):
        line.add({})
    assert len(line.after(0)) == KEPT_SECONDS // 10 + 1
