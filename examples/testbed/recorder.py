"""Receives the shop's spans and logs by OTLP, and Alertmanager's webhooks, and saves them.

Spans and logs are written as the OpenTelemetry Collector's file exporter writes them, a request
of OTLP JSON to a line. Each minute has a file, named by the Unix time at which it starts.
"""

import base64
import gzip
import json
import re
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from examples.testbed.programs import CHECKOUT

_SIGNALS: dict[str, tuple[str, type[Message]]] = {
    "/v1/traces": ("spans", ExportTraceServiceRequest),
    "/v1/logs": ("logs", ExportLogsServiceRequest),
}
_ID = re.compile(r'("(?:traceId|spanId|parentSpanId)":")([^"]+)')
# Stack traces hold this machine's paths. They are given those of a container.
_PATHS = {
    sysconfig.get_path("purelib"): "/app/site-packages",
    sys.base_prefix + "/lib": "/usr/local/lib",
    str(CHECKOUT): "/app",
}


def as_line(path: str, body: bytes) -> str:
    request = MessageToDict(_SIGNALS[path][1].FromString(body), use_integers_for_enums=True)
    line = json.dumps(request, separators=(",", ":"))
    for real, neutral in _PATHS.items():
        line = line.replace(f"{real}/", f"{neutral}/")
    return _ID.sub(lambda found: found[1] + base64.b64decode(found[2]).hex(), line) + "\n"


@contextmanager
def recording(port: int, saved: Path, forward_to: str | None) -> Iterator[None]:
    """Listen on `port`. Spans and logs also go on to `forward_to`, whose answer is passed back."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 2  # a sender may be paused halfway

        def do_POST(self) -> None:
            size, status = int(self.headers["Content-Length"]), 200
            if len(body := self.rfile.read(size)) < size:  # the sender was killed
                return
            if self.path in _SIGNALS:
                (folder := saved / _SIGNALS[self.path][0]).mkdir(exist_ok=True)
                with (folder / f"{time.time() // 60 * 60:.0f}.jsonl.gz").open("ab") as file:
                    file.write(gzip.compress(as_line(self.path, body).encode(), 6))
                if forward_to:
                    kind = {"Content-Type": "application/x-protobuf"}
                    status = http.post(
                        forward_to + self.path, content=body, headers=kind
                    ).status_code
            else:
                with (saved / "alerts.jsonl").open("a") as alerts:
                    print(json.dumps({"ts": time.time(), "webhook": json.loads(body)}), file=alerts)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    class Server(HTTPServer):
        request_queue_size = 64

    with httpx.Client(trust_env=False) as http, Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
