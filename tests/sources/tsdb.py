"""A real Prometheus and a real VictoriaMetrics, filled with OpenMetrics text."""

import asyncio
import subprocess
import threading
import time
from contextlib import aclosing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import httpx
import orjson

from blamerank.consumer.events import Edge, Sample
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics.poller import PrometheusSource
from blamerank.consumer.streams.private import free_port
from tests.servers import Process, need, status_of


class Prometheus(Process):
    """Each text is loaded alone, since promtool reads all of one again for each two hours."""

    def __init__(self, folder, *texts, port=None, options=()):
        for text in texts:
            (folder / "in.txt").write_text(text + "# EOF\n")
            load = [need("promtool"), "tsdb", "create-blocks-from", "openmetrics", "in.txt", "tsdb"]
            subprocess.run(load, check=True, capture_output=True, cwd=folder)
        (folder / "empty.yml").write_text("")
        address = f"127.0.0.1:{port or free_port()}"
        self.url = f"http://{address}"
        flags = ["--config.file=empty.yml", "--storage.tsdb.path=tsdb", *options]
        super().__init__(
            [need("prometheus"), *flags, f"--web.listen-address={address}"], folder / "server.log"
        )

    def is_up(self):
        return status_of(f"{self.url}/-/ready") == 200


class VictoriaMetrics(Process):
    def __init__(self, folder, *texts):
        self._texts, address = texts, f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        flags = [f"-storageDataPath={folder / 'data'}", f"-httpListenAddr={address}"]
        super().__init__([need("victoria-metrics"), *flags], folder / "server.log")

    def is_up(self):
        return status_of(f"{self.url}/health") == 200

    def start(self):
        super().start()
        with httpx.Client(base_url=self.url, timeout=120, trust_env=False) as client:
            for text in self._texts:
                in_millis = text.replace("\n", "000\n")
                client.post("/api/v1/import/prometheus", content=in_millis).raise_for_status()
            client.get("/internal/force_flush").raise_for_status()
        return self


def source_for(url, names=None, **config):
    return PrometheusSource(PrometheusConfig(url=url, **config), Names(NamesConfig(**names or {})))


def poll(url, now, since=0.0, times=100, **config):
    """Poll until caught up. Returns the last poll, with the events and the news of them all."""

    async def catch_up():
        events, until, news = [], since, {"kinds": {}, "addresses": {}, "kpis": {}}
        async with aclosing(source_for(url, **config)) as source:
            for _ in range(times):
                found = await source.poll(until, now + 2)
                events, until = [*events, *found.events], found.until
                news = {
                    field: known | (getattr(found, field) or {}) for field, known in news.items()
                }
                if not found.behind:
                    break
        return found._replace(events=events, **news)

    return asyncio.run(catch_up())


def subject(event):
    """A service's name, an edge as a pair, or `pod/NAME`; None for any other event or part."""
    if isinstance(event, Edge):
        return event.caller, event.callee
    if isinstance(event, Sample):
        if event.operation:
            return None
        return f"pod/{event.instance}" if event.instance else event.service
    return None


def at(events, ts, pods=False):
    """The KPIs of each service and edge at one time, or with `pods`, of each pod."""
    found = {subject(event): event.kpis for event in events if event.ts == ts and subject(event)}
    return {name: kpis for name, kpis in found.items() if str(name).startswith("pod/") == pods}


class Written:
    """Hand-made series of the twenty minutes up to `end`. Times are in seconds from `end`."""

    def __init__(self, end, interval_s=15):
        self.end, self._interval_s, self._lines = end, interval_s, []

    def gauge(self, metric, value=1, since=-1200, until=0, **labels):
        """`value` is a number, or a function of the time."""
        names = ",".join(f'{name}="{text}"' for name, text in labels.items())
        for offset in range(since, until + 1, self._interval_s):
            number = value(offset) if callable(value) else value
            self._lines.append(f"{metric}{{{names}}} {number} {self.end + offset}\n")

    def counter(self, metric, per_s, **labels):
        self.gauge(metric, lambda offset: (offset + 1200) * per_s, **labels)

    def timer(self, metric, per_s, latency, **labels):
        self.counter(f"{metric}_count", per_s, **labels)
        self.counter(f"{metric}_sum", per_s * latency, **labels)

    def __str__(self):
        return "".join(self._lines)


def hours_ago(hours):
    """A time late in one of Prometheus's two-hour blocks."""
    return int(time.time() - 3600 * hours) // 7200 * 7200 - 600


@contextmanager
def meddling(url, meddle):
    """A proxy for `url`. `meddle(query, reply)` gives the reply, or a status and body chunks."""

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            reply = meddle(form["query"], behind.post(self.path, data=form).json())
            status, chunks = reply if isinstance(reply, tuple) else (200, [orjson.dumps(reply)])
            with suppress(OSError):
                self.send_response(status)
                self.end_headers()
                for chunk in chunks:
                    self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    behind = httpx.Client(base_url=url, trust_env=False, timeout=60)
    with behind, ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
