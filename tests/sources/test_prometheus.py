"""The poller against a real Prometheus, loaded with the series that each producer writes."""

import asyncio
import signal
import ssl
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from blamerank.consumer.errors import SourceError
from blamerank.consumer.events import Alert, Edge
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics.conditions import RULES
from blamerank.consumer.sources.metrics.dialect import Dialect
from blamerank.consumer.sources.metrics.families import FAMILIES
from blamerank.consumer.sources.metrics.poller import PrometheusSource
from blamerank.consumer.sources.metrics.programs import GAUGES
from blamerank.consumer.sources.metrics.promql import Queries, meters_of, metric_names
from blamerank.consumer.sources.polling import BACKFILLING
from blamerank.consumer.streams.private import free_port
from tests.helpers import first, last_lead, send
from tests.servers import wait_for
from tests.sources import tsdb
from tests.sources.tsdb import at, poll, subject

GRAPH = "traces_service_graph_request"
FAULT_S = 180  # before now


def edge(client, server, latency, stem="_seconds", fails=0.0, server_side=True, **labels):
    """Metric, labels, and growth per second before and after the fault."""
    labels |= {"client": client, "server": server}
    yield f"{GRAPH}_total", labels, 10, 10
    if fails:
        yield f"{GRAPH}_failed_total", labels, None, 10 * fails
    for side, seconds in (("client", latency * 1.5), ("server", latency * server_side)):
        yield f"{GRAPH}_{side}{stem}_sum", labels, 10 * seconds, 10 * seconds
        yield f"{GRAPH}_{side}{stem}_count", labels, 10, 10
        for bound in ("0.1", "0.2", "+Inf"):
            yield (
                f"{GRAPH}_{side}{stem}_bucket",
                labels | {"le": bound},
                *[10 * (seconds <= float(bound))] * 2,
            )


def pod(namespace, name, cpu):
    for container in ("app", "", "POD"):
        labels = {"namespace": namespace, "pod": name, "container": container}
        yield "container_cpu_usage_seconds_total", labels, cpu, cpu
        yield "container_memory_working_set_bytes", labels, 0, 0
        yield "container_cpu_cfs_throttled_periods_total", labels, 1, 1
        yield "container_cpu_cfs_periods_total", labels, 10, 10
    yield "kube_pod_container_status_restarts_total", labels | {"container": "app"}, 0, 0


def tempo():
    for instance in "12":
        shard = {"__metrics_gen_instance": instance}
        yield from edge("user", "web", 0.05, fails=0.3, connection_type="virtual_node", **shard)
        yield from edge("web", "cart", 0.02, fails=0.3, **shard)
        yield from edge("web", "user", 0.02, **shard)
        yield from edge("user", "db", 0.01, server_side=False, connection_type="database", **shard)
    yield from pod("shop", "cart-7d4b9c6f5-x2x9z", 0.2)
    yield from pod("shop", "cart-7d4b9c6f5-b4b9z", 0.3)
    yield from pod("shop", "oddly-named", 0.4)
    yield from pod("canary", "cart-5d4b9c6f5-x2x9z", 0.9)
    owner = {"namespace": "shop", "pod": "oddly-named", "workload": "web"}
    yield "namespace_workload_pod:kube_pod_owner:relabel", owner, 0, 0
    yield "jobs_waiting", {"app": "cart"}, 0, 0


def collector():
    yield from edge(
        "web",
        "cart",
        20,
        stem="",
        failed="false",
        client_k8s_namespace_name="eu",
        server_k8s_namespace_name="eu",
    )
    yield from edge(
        "web",
        "cart",
        80,
        stem="",
        failed="false",
        client_k8s_namespace_name="us",
        server_k8s_namespace_name="us",
    )
    yield from edge("web", "unknown", 20, stem="", failed="false")


class Prometheus(tsdb.Prometheus):
    """Its series go on past `now`, as a live server's would while a test runs."""

    def __init__(self, folder, series, port=None):
        self.now, lines = time.time() // 15 * 15, defaultdict(list)
        for metric, labels, before, after in series:
            names, value = ",".join(f'{k}="{v}"' for k, v in labels.items()), 1000.0
            for offset in range(-2400, 900, 15):
                growth = after if offset > -FAULT_S else before
                if growth is not None:
                    value += 15 * growth
                    lines[metric].append(f"{metric}{{{names}}} {value} {self.now + offset}\n")
        super().__init__(
            folder, "".join(line for rows in lines.values() for line in rows), port=port
        )


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), tempo()) as server:
        yield server


def test_tempos_service_graph_and_container_metrics_are_backfilled(prometheus):
    found = poll(prometheus.url, prometheus.now)
    early, late = at(found.events, prometheus.now - 1800), at(found.events, prometheus.now)
    assert late.keys() == {
        "web",
        "cart",
        "user",
        "db",
        "canary/cart",
        ("web", "cart"),
        ("web", "user"),
        ("user", "db"),
    }
    expected = {"call_rate": 20, "error_ratio": 0.3, "latency_mean": 0.02, "latency_p95": 0.095}
    assert late["cart"] == pytest.approx(
        expected | {"cpu": 0.3, "cpu_throttled": 0.1, "memory": 1000, "restarts": 1000}
    )
    assert early["cart"]["error_ratio"] == 0  # while the failure counter does not exist
    assert late["web", "cart"]["latency_mean"] == pytest.approx(0.03)  # as the client saw it
    assert late["db"].keys() == {
        "call_rate",
        "error_ratio",
    }  # its server time of zero is no latency
    assert late["user", "db"]["latency_mean"] == pytest.approx(0.015)
    assert (late["web"]["cpu"], late["canary/cart"]["cpu"]) == pytest.approx((0.4, 0.9))
    assert (found.homes, found.problem) == ({"cart": "shop", "web": "shop"}, "")


def test_the_query_in_the_evidence_returns_the_value(prometheus):
    events = poll(prometheus.url, prometheus.now, since=prometheus.now - 15).events
    checked = [
        (event.kpis[kpi], query)
        for event in events
        if subject(event) in ("cart", ("web", "cart"))
        for kpi, query in (event.queries or {}).items()
    ]
    assert len(checked) == 12
    for value, query in checked:
        answer = httpx.get(
            f"{prometheus.url}/api/v1/query", params={"query": query, "time": prometheus.now}
        )
        assert max(
            float(row["value"][1]) for row in answer.json()["data"]["result"]
        ) == pytest.approx(value)


def test_the_collectors_names_units_and_namespaces(tmp_path):
    with Prometheus(tmp_path, collector()) as server:
        late = at(poll(server.url, server.now, latency_unit="ms").events, server.now)
    assert late.keys() == {
        "cart",
        "us/cart",
        ("web", "cart"),
        ("us/web", "us/cart"),
        ("web", "unknown-callee-of-web"),
    }
    assert (late["cart"]["latency_mean"], late["us/cart"]["latency_mean"]) == pytest.approx(
        (0.02, 0.08)
    )


def test_own_queries_work_and_a_broken_one_spoils_only_itself(prometheus):
    queries = [
        {"kpi": "queue_lag", "query": "jobs_waiting", "service_label": "app"},
        {"kpi": "bad", "query": "sum("},
    ]
    queries += [{"kpi": "idle", "query": "jobs_waiting * NaN", "service_label": "app"}]
    found = poll(prometheus.url, prometheus.now, queries=queries)
    cart = at(found.events, prometheus.now)["cart"]
    assert (cart["queue_lag"], "idle" in cart) == (1000, False)
    [warning] = found.warnings
    assert warning.startswith("the query for bad fails") and not found.problem


def test_a_long_backfill_comes_in_pieces(prometheus):
    found = poll(prometheus.url, prometheus.now, times=1, step_s=1, backfill_s=86400)
    assert (found.behind, found.problem, found.warnings) == (True, "", (BACKFILLING,))


def test_a_server_that_has_scraped_only_some_targets_is_soon_asked_again(tmp_path_factory):
    port = free_port()

    async def two_polls():
        config = PrometheusConfig(url=f"http://127.0.0.1:{port}", backfill_s=60)
        source, polls = PrometheusSource(config, Names(NamesConfig())), []
        for series in (pod("shop", "cart-7d4b9c6f5-x2x9z", 0.2), edge("web", "cart", 0.02)):
            with Prometheus(tmp_path_factory.mktemp("starting"), series, port):
                polls.append(await source.poll(0.0, now + 15 * len(polls)))
        await source.aclose()
        return polls

    now = time.time() - 15
    partial, whole = asyncio.run(two_polls())
    assert partial.events
    assert not any(isinstance(event, Edge) for event in partial.events)
    assert any(isinstance(event, Edge) for event in whole.events)


def test_every_familys_queries_are_accepted_with_classic_and_native_histograms(prometheus):
    asked = set()
    for family in FAMILIES:
        classic = set(metric_names(family))
        for metrics in (classic, {name for name in classic if not name.endswith("_count")}):
            for meter in {it.view: it for it in meters_of(family, metrics, False)}.values():
                queries = Queries(meter, 60, meter.labels)
                kpis = ["error_ratio"] * bool(meter.view.failed or meter.view.failed_in)
                kpis += ["latency_mean", "latency_p95"] * bool(meter.timer)
                asked.add(" + ".join(map(queries.of_kpi, ["call_rate", *kpis])))
    asked |= {Dialect({"a": "b"}).write(gauge.query(60, 'c="d"')) for gauge in GAUGES}
    asked |= {Dialect({"a": "b"}).write(rule.query) for rule in RULES}
    assert any("histogram_sum" in query and "_bucket" not in query for query in asked)
    with httpx.Client(base_url=prometheus.url) as client:
        for query in asked:
            assert client.post("/api/v1/query", data={"query": query}).is_success, query


def test_mimirs_path_prefix_tenant_token_and_tls(prometheus, certificate):
    """A gateway that insists on all four stands in front of the real server."""

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            allowed = (self.headers["X-Scope-OrgID"], self.headers["Authorization"]) == (
                "team",
                "Bearer t0ken",
            )
            self.send_response(200 if allowed and self.path.startswith("/prometheus/") else 401)
            self.end_headers()
            url = prometheus.url + self.path.removeprefix("/prometheus")
            self.wfile.write(
                behind.post(
                    url, content=body, headers={"Content-Type": self.headers["Content-Type"]}
                ).content
            )

    behind = httpx.Client()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    with behind, HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        gateway.socket = context.wrap_socket(gateway.socket, server_side=True)
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        url, trust = (
            f"https://127.0.0.1:{gateway.server_port}/prometheus",
            {"ca_file": certificate[0]},
        )
        try:
            assert poll(
                url, prometheus.now, backfill_s=0, tenant="team", token="t0ken", **trust
            ).events
            with pytest.raises(SourceError, match="HTTP 401"):
                poll(url, prometheus.now, token="t0ken", **trust)
            with pytest.raises(SourceError, match="CERTIFICATE"):
                poll(url, prometheus.now)
        finally:
            gateway.shutdown()


def test_the_first_alert_has_a_baseline_and_an_outage_is_a_warning_that_clears(
    tmp_path, worker, client, prefix, cli, redis_url
):
    def lead(name):
        send(client, prefix, [Alert(time.time(), name, "A", "web", namespace="shop")])
        return last_lead(client, prefix)

    def polled_until():
        return float(client.hget(f"{prefix}:sources", "prometheus") or 0)

    with (
        Prometheus(tmp_path, tempo()) as server,
        worker("--prometheus", server.url, prometheus__step_s=5) as running,
    ):
        wait_for(lambda: polled_until() >= server.now)
        calm = lead("before")
        assert (first(calm), calm["warnings"]) == ("cart", [])
        assert 'server="cart"' in calm["candidates"][0]["evidence"][0]["query"]
        report = cli(
            "doctor",
            "--redis",
            redis_url,
            "--prefix",
            prefix,
            env={"BLAMERANK_PROMETHEUS": f'{{"url": "{server.url}"}}'},
        )
        assert "service graph found" in report.stdout

        server.kill()
        wait_for(lambda: b"down" in client.xrevrange(f"{prefix}:events", count=1)[0][1][b"data"])
        during, stopped_at = lead("during"), polled_until()
        assert first(during) == "cart"
        assert "source prometheus is down" in during["warnings"][0]

        server.start()
        wait_for(lambda: polled_until() > stopped_at)
        assert lead("after")["warnings"] == []

        # A paused leader that wakes up must not poll: each step is then in the log just once.
        with worker("--prometheus", server.url, prometheus__step_s=5) as standby:
            running.process.send_signal(signal.SIGSTOP)
            wait_for(standby.leads)
            paused_at = polled_until()
            wait_for(lambda: polled_until() > paused_at + 5)
            running.process.send_signal(signal.SIGCONT)
            wait_for(lambda: not running.leads())
    log = b"".join(fields[b"data"] for _, fields in client.xrange(f"{prefix}:events"))
    assert log.count(b'"ts":%.1f,"service":"cart","kpis":{"call_rate"' % (paused_at + 5)) == 1
