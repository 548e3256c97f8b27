"""The Prometheus page: what the HTTP layer counts, and the service's own figures."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from freshrank.serving.http.paths import QUERY_FIELDS

_BUCKETS = (0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.latencies: deque[float] = deque(maxlen=8192)  # of the latest answered queries
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "freshrank_http_requests", "Requests answered", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "freshrank_http_request_seconds", "Time to answer", ["route"], registry=registry, buckets=_BUCKETS
        )

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
        if status == 200 and route in QUERY_FIELDS:
            self.latencies.append(seconds)

    def page(self, status: Mapping[str, Any]) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Figures(status))


class _Figures(Collector):
    def __init__(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        rejected = CounterMetricFamily("freshrank_rejected", "Records rejected", labels=["reason"])
        for reason, count in (self._status.get("rejected") or {}).items():
            rejected.add_metric([reason], count)
        yield rejected
        for name, value in self._status.items():
            if isinstance(value, int | float):
                metric = "freshrank_" + re.sub(r"\W", "_", name)
                yield GaugeMetricFamily(metric, f"{name} of /v1/status", float(value))
        yield from _by_variant(self._status.get("variants") or {})


def _by_variant(variants: Mapping[str, Mapping[str, Any]]) -> Iterable[Metric]:
    families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
    for variant, figures in variants.items():
        for name, value in figures.items():
            if isinstance(value, int | float):
                if name not in families:
                    kind = CounterMetricFamily if name in ("shown", "clicks") else GaugeMetricFamily
                    families[name] = kind(
                        f"freshrank_variant_{name}", f"{name} of a variant in /v1/status", labels=["variant"]
                    )
                families[name].add_metric([variant], value)
    return families.values()
