"""One site's figures, for Prometheus. No label holds a user's id or words."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector


class Metrics(Collector):
    def __init__(self, loads: Mapping[str, int]) -> None:
        self._loads, self.registry = loads, CollectorRegistry()
        self.requests = Counter(
            "bam_requests", "Answers.", ["route", "status"], registry=self.registry
        )
        self.seconds = Histogram(
            "bam_request_seconds", "Time to an answer.", ["route"], registry=self.registry
        )
        self.active = Gauge("bam_active_requests", "In progress.", registry=self.registry)
        self.audio = Counter("bam_audio_seconds", "Audio recognised.", registry=self.registry)
        self.cloud = Counter("bam_cloud", "Arbitrations.", ["outcome"], registry=self.registry)
        self.unlogged = Counter("bam_log_failures", "Failed writes.", registry=self.registry)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily("bam_user_loads", "Users' models loaded.", labels=["source"])
        for source, count in self._loads.items():
            family.add_metric([source], count)
        yield family
