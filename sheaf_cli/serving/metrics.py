"""Prometheus metrics at /metrics. They need the owner's token, since they name private tasks."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from indexer_service.cluster.overview import replicas
from sheaf.errors import SheafError
from sheaf.server import app as web
from sheaf.server.openapi import file_answer

if TYPE_CHECKING:
    from schedules.local import LocalAdmin

_Measures = dict[str, tuple[str, list[float | None]]]


@dataclass
class _FixedCollector(Collector):
    """A Prometheus collector of metrics that have already been measured."""

    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def serve_metrics(
    app: web.ServerApp, answers: Mapping[int, int], admin: Callable[[], "LocalAdmin | None"]
) -> None:
    @app.get(
        "/metrics",
        tags=["status"],
        dependencies=web.OWNER,
        response_class=Response,
        responses=file_answer(CONTENT_TYPE_LATEST),
    )
    async def metrics() -> Response:
        """Prometheus's text format."""
        requests = CounterMetricFamily("sheaf_http_answers", "By status.", labels=["status"])
        for status, count in sorted(answers.items()):
            requests.add_metric([str(status)], count)
        process = ProcessCollector(registry=None).collect()
        measured = [*process, requests, *await _of_replicas(app), *_of_tasks(admin())]
        return Response(generate_latest(_FixedCollector(measured)), media_type=CONTENT_TYPE_LATEST)


async def _of_replicas(app: web.ServerApp) -> list[Metric]:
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


def _of_tasks(admin: "LocalAdmin | None") -> Iterator[Metric]:
    if not admin:
        return
    names = [task.name for task in admin.task_store.tasks() if task.state == "active"]
    task_states = [*map(admin.task_store.task_state, names)]
    runs = [*map(admin.task_store.last_run, names)]
    ages: list[float | None] = [
        abs(time.time() - (one.last_complete or one.created))  # A future time must alert too.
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
