"""What an operator alerts on, for Prometheus. Names of private tasks make it the owner's alone."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from fastapi import FastAPI, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from indexer_service.cluster.overview import replicas
from sheaf.errors import SheafError
from sheaf.server import app as web

_Measures = dict[str, tuple[str, list[float | None]]]


class _MetricsCollector(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> list[Metric]:
        return self._metrics


def serve_metrics(app: FastAPI, answers: Mapping[int, int]) -> None:
    @app.get("/metrics", tags=["status"], dependencies=web.OWNER, response_class=Response)
    async def metrics() -> Response:
        """Prometheus's text format."""
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = CounterMetricFamily("sheaf_http_answers", "By status.", labels=["status"])
        for status, count in sorted(answers.items()):
            requests.add_metric([str(status)], count)
        registry.register(_MetricsCollector([requests, *await _of_replicas(app), *_of_tasks(app)]))
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


async def _of_replicas(app: FastAPI) -> list[Metric]:
    views = []
    with suppress(SheafError):
        views = await replicas(app)
    measures: _Measures = {
        "up": ("Whether the replica answers.", [not one.error for one in views]),
        "documents": ("Documents held.", [one.documents for one in views]),
        "position": ("The last log position applied.", [one.position for one in views]),
        "lag": ("Positions behind the foremost replica.", [one.lag for one in views]),
    }
    urls = [one.url for one in views]
    return [_gauge("replica", name, urls, *measure) for name, measure in measures.items()]


def _of_tasks(app: FastAPI) -> Iterator[Metric]:
    if not (admin := getattr(app.state, "admin", None)):
        return
    names = [task.name for task in admin.task_store.tasks() if task.state == "active"]
    task_states, runs = (
        [*map(admin.task_store.task_state, names)],
        [*map(admin.task_store.last_run, names)],
    )
    ages: list[float | None] = [
        abs(time.time() - (one.last_complete or one.created))  # A wrong clock is no health.
        for one in task_states
    ]
    measures: _Measures = {
        "complete_age_seconds": ("Since the last complete run began.", ages),
        "held_removals": ("Awaiting confirmation.", [run.held if run else 0 for run in runs]),
        "failures": ("Runs in a row that did not complete.", [one.failures for one in task_states]),
    }
    yield from (_gauge("task", name, names, *measure) for name, measure in measures.items())
    yield from admin.runner.kick_latency.collect()


def _gauge(
    subject: str, name: str, labels: list[str], help: str, values: Iterable[float | None]
) -> Metric:
    gauge = GaugeMetricFamily(f"sheaf_{subject}_{name}", help, labels=[subject])
    for label, value in zip(labels, values, strict=True):
        if value is not None:
            gauge.add_metric([label], value)
    return gauge
