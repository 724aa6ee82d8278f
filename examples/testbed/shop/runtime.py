"""What every service of the shop starts with: name resolution, telemetry and its fault switch."""

import json
import logging
import os
import random
import socket
import time
from pathlib import Path
from typing import Any

import psycopg
from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.exporter.zipkin.json import ZipkinExporter
from opentelemetry.instrumentation.logging.handler import LoggingHandler
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from prometheus_client import Info, start_http_server

SERVICE, INSTANCE, VERSION = (os.environ[name] for name in ("SERVICE", "INSTANCE", "VERSION"))
_PORTS: dict[str, list[int]] = json.loads(os.environ["PORTS"])  # by `host:port`
_RESOURCE = Resource.create(
    {"service.name": SERVICE, "service.version": VERSION, "service.instance.id": INSTANCE}
)


def real_port(address: str) -> int:
    return _PORTS[address][0]


def own_port(usual: int) -> int:
    return real_port(f"{INSTANCE}:{usual}")


def _resolve(host: str, port: int, *_: Any, **__: Any) -> list[Any]:
    """Stands in for Compose's DNS: a name gives all its replicas, in any order."""
    ports = _PORTS.get(f"{host}:{port}", [int(port)])
    found = random.sample(ports, len(ports))
    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", own)) for own in found]


def start() -> None:
    """Resolve the shop's names, and send spans and warnings by OTLP."""
    socket.getaddrinfo = _resolve  # type: ignore[assignment]
    spans, logs = TracerProvider(resource=_RESOURCE), LoggerProvider(_RESOURCE)
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    if "OTEL_EXPORTER_ZIPKIN_ENDPOINT" in os.environ:
        spans.add_span_processor(BatchSpanProcessor(ZipkinExporter()))
    trace.set_tracer_provider(spans)
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    logging.basicConfig(handlers=[logging.StreamHandler(), LoggingHandler(logger_provider=logs)])


def serve_otel_metrics() -> None:
    metrics.set_meter_provider(MeterProvider([PrometheusMetricReader()], _RESOURCE))
    start_http_server(own_port(9464), "127.0.0.1")


def export_build_info() -> None:
    Info(f"{SERVICE}_build", "The version that runs.").info({"version": VERSION})


def connect_to_postgres() -> psycopg.Connection[Any]:
    """A connection for each request, as in an application with no pool."""
    return psycopg.connect(
        host="postgres",
        port=real_port("postgres:5432"),
        user="shop",
        connect_timeout=2,
        autocommit=True,
    )


def switch() -> str:
    """The fault that the lab has switched on in this process, or the empty string."""
    return Path(f"{INSTANCE}.fault").read_text()


def work(route: str = "") -> None:
    """A few milliseconds of a handler's own time, and any fault of its code."""
    fault = switch()
    time.sleep(random.uniform(0.002, 0.008))
    if fault == "delay":
        time.sleep(random.uniform(0.9, 1.5))
    elif fault == "errors" and random.random() < 0.6:
        raise KeyError("currency")
    elif fault == "route" and route:
        raise ValueError(f"the template of {route} is missing")
