"""Prometheus metrics of all the workers together. No label's value comes from a client.

Each worker counts in its own row of one shared mapping, with no lock, and any of them can add up the rows.
"""

import mmap
import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ftstore.io import jsontext
from ftstore.server.replies import Reply

if TYPE_CHECKING:
    from prometheus_client import Metric

MAX_MODEL_LABELS = 1000  # a store's names can come and go for ever
OTHER = "(other)"
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_STATUSES = 600
_NAME_BYTES = 512


class Metrics:
    def __init__(self, routes: Iterable[str], workers: int = 1) -> None:
        self._routes = [*routes, OTHER]
        row = np.dtype(
            [
                ("process", "i8"),
                ("connections", "i8"),
                ("requests", "i8", (len(self._routes), _STATUSES)),
                ("buckets", "i8", (len(self._routes), len(_SECONDS) + 1)),
                ("seconds", "f8", (len(self._routes), 1)),
                ("results", "i8", MAX_MODEL_LABELS + 1),
                ("names", f"S{_NAME_BYTES}", MAX_MODEL_LABELS + 1),
            ]
        )
        # A lone worker's row is private, since a program that mounts the application may fork.
        shared = mmap.mmap(-1, workers * row.itemsize) if workers > 1 else None
        self._rows = np.zeros(1, row) if shared is None else np.frombuffer(shared, row)
        self.count_as(0)

    def count_as(self, worker: int) -> None:
        """A worker that takes the place of another carries on with its row."""
        self._rows["process"][worker] = os.getpid()
        # Adding through a memoryview takes a fraction of numpy's time, or of prometheus_client's.
        self._by_route = {
            route: [self._rows[field][worker, at].data for field in ("requests", "buckets", "seconds")]
            for at, route in enumerate(self._routes)
        }
        self._results, self._names = self._rows["results"][worker].data, self._rows["names"][worker]
        self._places: dict[str, int] = {}
        self._worker, self._connections = worker, self._rows["connections"].data
        self.count_connections(0)

    def count_connections(self, count: int) -> None:
        self._connections[self._worker] = count

    def fewest_connections(self) -> int:
        """That any worker has."""
        return min(self._connections)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        requests, buckets, total = self._by_route[route]
        requests[status] += 1
        buckets[bisect_left(_SECONDS, seconds)] += 1
        total[0] += seconds

    def count_results(self, model: str, results: int) -> None:
        place = self._places.get(model)
        self._results[self._new_place(model) if place is None else place] += results

    def _new_place(self, model: str) -> int:
        name = jsontext.valid(model).encode()[:_NAME_BYTES]
        for place in range(MAX_MODEL_LABELS):
            if self._names[place] in (name, b""):
                self._names[place], self._places[model] = name, place
                return place
        self._names[MAX_MODEL_LABELS] = OTHER
        return MAX_MODEL_LABELS

    def reply(self) -> Reply:
        from prometheus_client import generate_latest

        return Reply(generate_latest(self), kind=b"text/plain; version=0.0.4; charset=utf-8")

    def collect(self) -> Iterator["Metric"]:
        """prometheus_client calls this."""
        yield from self._of_processes()
        yield from self._of_requests()
        yield self._of_results()

    def _of_processes(self) -> Iterable["Metric"]:
        from prometheus_client import Metric, ProcessCollector

        if len(self._rows) == 1:
            return ProcessCollector(registry=None).collect()
        families: dict[str, Metric] = {}
        for worker, process in enumerate(self._rows["process"].tolist()):
            for own in ProcessCollector(pid=process.__int__, registry=None).collect():
                family = families.setdefault(own.name, Metric(own.name, own.documentation, own.type))
                family.samples += [sample._replace(labels={"worker": str(worker)}) for sample in own.samples]
        return families.values()

    def _of_requests(self) -> Iterable["Metric"]:
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        requests = CounterMetricFamily("ftstore_requests", "Requests answered", labels=["route", "status"])
        times = HistogramMetricFamily("ftstore_request_seconds", "Time to answer a request", labels=["route"])
        bounds = [*(str(float(bound)) for bound in _SECONDS), "+Inf"]
        totals = (self._rows[field].sum(axis=0) for field in ("requests", "buckets", "seconds"))
        for route, counts, buckets, seconds in zip(self._routes, *totals, strict=True):
            for status in np.flatnonzero(counts):
                requests.add_metric([route, str(status)], counts[status])
            if counts.any():
                times.add_metric([route], list(zip(bounds, buckets.cumsum(), strict=True)), seconds[0])
        return requests, times

    def _of_results(self) -> "Metric":
        from prometheus_client.core import CounterMetricFamily

        totals = Counter[str]()
        for worker, place in zip(*np.nonzero(self._rows["results"]), strict=True):
            name = self._rows["names"][worker, place].decode(errors="ignore")
            totals[name] += self._rows["results"][worker, place]
        about = "Vectors, neighbours and predictions returned"
        results = CounterMetricFamily("ftstore_results", about, labels=["model"])
        for name, total in totals.items():
            results.add_metric([name], total)
        return results
