"""The server's figures, for Prometheus."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

_ENGINE_GAUGES = {
    "running": ("onward_requests_running", "Prompts that have a share of the KV cache."),
    "waiting": ("onward_requests_waiting", "Prompts that wait for a share of the KV cache."),
    "used_bytes": ("onward_cache_used_bytes", "The KV cache that running prompts hold."),
    "allocated_bytes": ("onward_cache_allocated_bytes", "The memory that the KV cache takes."),
    "limit_bytes": ("onward_cache_limit_bytes", "The most that the KV cache may take."),
}
_ENGINE_COUNTERS = {
    "steps": ("onward_steps", "Runs of the language model."),
    "preemptions": ("onward_preemptions", "Times that a prompt had to give up its KV cache."),
}
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300)


class _Engines(Collector):
    def __init__(self) -> None:
        self.statistics: dict[str, Callable[[], Mapping[str, int]]] = {}

    def collect(self) -> Iterator[Metric]:
        latest = {model: read() for model, read in self.statistics.items()}
        for kind, table in (
            (GaugeMetricFamily, _ENGINE_GAUGES),
            (CounterMetricFamily, _ENGINE_COUNTERS),
        ):
            for key, (name, meaning) in table.items():
                family = kind(name, meaning, labels=["model"])
                for model, figures in latest.items():
                    family.add_metric([model], figures[key])
                yield family


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.engines = _Engines()
        registry.register(self.engines)

        def by_model(name: str, meaning: str) -> Counter:
            return Counter(name, meaning, ["model"], registry=registry)

        def seconds(name: str, meaning: str) -> Histogram:
            return Histogram(name, meaning, ["model"], registry=registry, buckets=_SECONDS)

        self.requests = Counter(
            "onward_http_requests", "Requests that have ended.", ["status"], registry=registry
        )
        self.in_progress = Gauge(
            "onward_http_requests_in_progress", "Requests that count as queued.", registry=registry
        )
        self.prompt_tokens = by_model("onward_prompt_tokens", "Tokens of prompts and inputs.")
        self.cached_tokens = by_model("onward_cached_tokens", "Prompt tokens found in the cache.")
        self.generated_tokens = by_model("onward_generated_tokens", "Tokens that were generated.")
        self.first_token = seconds("onward_time_to_first_token_seconds", "From submission.")
        self.generation = seconds("onward_generation_seconds", "From submission to the end.")
