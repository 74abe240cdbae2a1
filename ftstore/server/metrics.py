"""Prometheus metrics. No label's value comes from a client, so their number is bounded."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from starlette.responses import Response

from ftstore.io import jsontext

MAX_MODEL_LABELS = 1000  # a store's names can come and go for ever
OTHER = "(other)"
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "ftstore_requests", "Requests answered", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "ftstore_request_seconds",
            "Time to answer a request",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self._results = Counter(
            "ftstore_results", "Vectors, neighbours and predictions returned", ["model"], registry=registry
        )
        # Finding a series by its labels takes longer than a lookup in the model.
        self._by_request: dict[tuple[str, int], tuple[Any, Any]] = {}
        self._by_model: dict[str, Any] = {}

    def count_request(self, route: str, status: int, seconds: float) -> None:
        if (route, status) not in self._by_request:
            self._by_request[route, status] = (
                self._requests.labels(route, status),
                self._seconds.labels(route),
            )
        requests, histogram = self._by_request[route, status]
        requests.inc()
        histogram.observe(seconds)

    def count_results(self, model: str, results: int) -> None:
        if model not in self._by_model:
            model = model if len(self._by_model) < MAX_MODEL_LABELS else OTHER
            self._by_model[model] = self._results.labels(jsontext.valid(model))
        self._by_model[model].inc(results)

    def reply(self) -> Response:
        return Response(
            generate_latest(self._registry), media_type="text/plain; version=0.0.4; charset=utf-8"
        )
