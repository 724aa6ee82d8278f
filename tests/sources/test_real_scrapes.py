"""What real programs and libraries answered to a scrape, read through a real Prometheus.

Each file in `scrapes` is one answer, without its help texts and allocator statistics. Its counters
are made to grow by their own value in every 100 s, so each ratio is the one in the file.
"""

import gzip
import re
from pathlib import Path

import httpx
import pytest

from blamerank.consumer.events import Edge, Sample
from tests.sources.tsdb import Prometheus, VictoriaMetrics, at, hours_ago, poll, subject

ON_LOOPBACK, IN_COMPOSE, OLD_EXPORTER = hours_ago(2), hours_ago(6), hours_ago(10)
# The file, the job and the target.
STACKS = {
    ON_LOOPBACK: [
        ("traefik", "traefik", "localhost:18001"),  # 3.7
        ("caddy", "caddy", "localhost:18021"),  # 2.6
        ("haproxy", "lb", "localhost:18041"),  # 2.6
        ("nginx", "nginx-exporter", "localhost:18061"),  # exporter 0.11
        ("express", "web", "localhost:18010"),  # express-prom-bundle 8
        ("django", "accounts", "localhost:18030"),  # django-prometheus 2.5
        ("starlette", "search", "localhost:18051"),  # starlette-exporter 0.24
        ("redis", "redis_exporter", "localhost:18071"),  # 7.0, exporter 1.45
        ("mysql", "mysqld", "localhost:18081"),  # MariaDB 10.11, exporter 0.14
        ("coredns", "dns", "localhost:18054"),  # 1.8
    ],
    IN_COMPOSE: [
        ("otel", "apps", "storefront-1:9464"),  # Python's SDK 1.45, with the stable conventions
        ("otel_old", "apps", "checkout:9464"),  # and with the older ones, and a gRPC client
        ("flask", "apps", "cart:5000"),  # prometheus_flask_exporter 0.23
        ("fastapi", "apps", "catalog-1:8000"),  # prometheus-fastapi-instrumentator 8.1
        ("grpc", "apps", "inventory:9102"),  # py-grpc-prometheus 0.8
        ("worker", "apps", "mailer:9102"),  # prometheus_client 0.27
        ("postgres", "exporters", "postgres-exporter:9187"),  # 15, exporter 0.11
        ("redis", "exporters", "redis-exporter:9121"),
        ("rabbitmq", "rabbitmq", "rabbitmq:15692"),  # 3.10
        ("blackbox", "blackbox", "http://shop.example.com/"),  # 0.23
    ],
    OLD_EXPORTER: [("haproxy_exporter", "haproxy-exporter", "localhost:9101")],  # 0.14
}
_LINE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_COUNTER = re.compile(r"_(total|count|sum|bucket|questions|xact_\w+|active_time)$")
_GAUGES = ("pg_stat_activity_count", "pg_locks_count")


def lines(name):
    text = gzip.decompress((Path(__file__).with_name("scrapes") / f"{name}.prom.gz").read_bytes())
    return [_LINE.fullmatch(it).groups("") for it in text.decode().splitlines() if it[0] != "#"]


def total(name, metric, labels=""):
    values = [float(value) for it, own, value in lines(name) if it == metric and labels in own]
    assert values
    return sum(values)


def openmetrics(end):
    for name, job, instance in STACKS[end]:
        for metric, labels, text in {("up", "", "1"), *lines(name)}:
            labels = ",".join(filter(None, [labels, f'job="{job}",instance="{instance}"']))
            counts = _COUNTER.search(metric) and metric not in _GAUGES
            for age in range(0, 91, 15):
                value = float(text) * (1 + age / 100 if counts else 1) + age * ("uptime" in metric)
                yield f"{metric}{{{labels}}} {value} {end - 90 + age}\n"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    texts = ("".join(openmetrics(end)) for end in STACKS)
    with Prometheus(tmp_path_factory.mktemp("scrapes"), *texts) as server:
        yield server.url


@pytest.fixture(scope="module")
def polls(url):
    return {end: poll(url, end, backfill_s=0) for end in STACKS}


def entities_and_edges(found, end):
    names = at(found.events, end).keys()
    edges = {name for name in names if isinstance(name, tuple)}
    return names - edges, edges


def test_on_loopback_each_program_has_its_operators_name_and_each_backend_is_found(polls):
    found = polls[ON_LOOPBACK]
    entities, edges = entities_and_edges(found, ON_LOOPBACK)
    proxies, stores = {"traefik", "caddy", "lb", "nginx", "dns"}, {"redis", "mysql"}
    assert entities == {*proxies, *stores, "web", "accounts", "search"}
    assert edges == {
        *(("traefik", "web"), ("traefik", "accounts"), ("caddy", "accounts")),
        *(("lb", "search"), ("lb", "redis")),
    }
    assert found.kinds == dict.fromkeys(stores, "datastore")
    listening = {"localhost:18070": "redis", "localhost:18080": "mysql", "be_search": "search"}
    assert listening.items() <= found.addresses.items()
    assert (found.warnings, found.unread) == ((), ())


def test_in_compose_the_hosts_tell_the_services_of_one_job_apart(polls):
    found = polls[IN_COMPOSE]
    entities, edges = entities_and_edges(found, IN_COMPOSE)
    services = {"storefront", "checkout", "cart", "catalog", "inventory", "mailer"}
    assert entities == {*services, "postgres", "redis", "rabbitmq", "shop.example.com"}
    assert edges == {
        *(("storefront", callee) for callee in ("catalog", "cart", "checkout")),
        *(("checkout", callee) for callee in ("cart", "inventory", "api.paygate.example")),
        *(("mailer", "rabbitmq"), ("shop.example.com", "storefront")),
    }
    assert {"pod/storefront-1", "pod/catalog-1"} < at(found.events, IN_COMPOSE, pods=True).keys()
    assert found.kinds == {"postgres": "datastore", "redis": "datastore", "rabbitmq": "queue"}
    assert (found.warnings, found.unread) == ((), ())


DJANGO = "django_http_responses_total_by_status_view_method_total"
BACKEND = "haproxy_backend_http_responses_total"


@pytest.mark.parametrize(
    ("end", "whose", "name", "counter", "only", "failed"),
    [
        (ON_LOOPBACK, ("traefik", "web"), "traefik", "traefik_service_requests_total", "web-", 232),
        (ON_LOOPBACK, "traefik", "traefik", "traefik_entrypoint_requests_total", "", 404),
        (ON_LOOPBACK, "caddy", "caddy", "caddy_http_request_duration_seconds_count", "", 140),
        (ON_LOOPBACK, ("lb", "search"), "haproxy", BACKEND, "be_search", 232),
        (OLD_EXPORTER, ("haproxy", "search"), "haproxy_exporter", BACKEND, "be_search", 232),
        (ON_LOOPBACK, "accounts", "django", DJANGO, "profile", 78),
        (ON_LOOPBACK, "search", "starlette", "starlette_requests_total", "/search", 117),
        (ON_LOOPBACK, "dns", "coredns", "coredns_dns_responses_total", "", 0),
        (IN_COMPOSE, "cart", "flask", "flask_http_request_total", "", 0),
        (IN_COMPOSE, "inventory", "grpc", "grpc_server_handled_total", "", 0),
        (IN_COMPOSE, ("checkout", "inventory"), "otel_old", "grpc_client_handled_total", "", 0),
    ],
)
def test_each_request_counts_once_and_health_checks_do_not(
    polls, end, whose, name, counter, only, failed
):
    kpis, calls = at(polls[end].events, end)[whose], total(name, counter, only)
    assert (kpis["call_rate"], kpis["error_ratio"]) == pytest.approx((calls / 100, failed / calls))
    assert 1e-5 < kpis["latency_mean"] < 1


def test_libraries_that_share_a_name_keep_their_own_routes_and_statuses(polls):
    def routes(end, service):
        samples = [it for it in polls[end].events if type(it) is Sample and it.service == service]
        return {it.operation: it.kpis for it in samples if it.operation}

    timer, express = "http_request_duration_seconds", routes(ON_LOOPBACK, "web")
    assert {route: kpis["error_ratio"] for route, kpis in express.items()} == pytest.approx(
        {"/home": 0, "/find/#val": 232 / total("express", f"{timer}_count", "/find")}
    )
    fastapi = routes(IN_COMPOSE, "catalog")
    assert fastapi.keys() == {"/products", "/products/{product}", "/search"}
    mean = total("fastapi", f"{timer}_sum", "/search") / 24
    assert fastapi["/search"] == pytest.approx(
        {"call_rate": 0.24, "error_ratio": 0, "latency_mean": mean}
    )
    assert len(routes(IN_COMPOSE, "storefront")) == 5


def test_an_exporter_speaks_of_its_program_and_not_of_its_own_process(polls):
    kpis = at(polls[ON_LOOPBACK].events, ON_LOOPBACK) | at(polls[IN_COMPOSE].events, IN_COMPOSE)
    expected = {
        "postgres": {"up": 1, "connections": 2, "connections_limit": 40, "oldest_transaction": 0},
        "mysql": {"connections_limit": 30, "blocked_queries": 0, "restarts": 0},
        "redis": {"memory": total("redis", "redis_memory_used_bytes"), "memory_limit": 2**24},
        "rabbitmq": {"memory": 130379776, "blocking_publishers": 0, "restarts": 0},
        "nginx": {"up": 1, "call_rate": total("nginx", "nginx_http_requests_total") / 100},
        "mailer": {"queue_lag": 0, "consumers": 1, "call_rate": 0.44},
        "shop.example.com": {"error_ratio": 0, "latency_mean": 0.141995116},
        "web": {"heap": total("express", "nodejs_heap_size_used_bytes"), "healthy": 1},
        "caddy": {"threads": total("caddy", "go_goroutines"), "restarts": 0},
    }
    for entity, values in expected.items():
        assert {kpi: kpis[entity].get(kpi) for kpi in values} == pytest.approx(values), entity
    assert kpis["postgres"].keys().isdisjoint({"cpu", "memory", "threads"})
    assert [name for name, own in kpis.items() if "queue_lag" in own] == ["mailer"]


@pytest.mark.parametrize("end", [ON_LOOPBACK, IN_COMPOSE])
def test_the_query_in_the_evidence_shows_the_value(url, polls, end):
    described = [it for it in polls[end].events if isinstance(it, Sample | Edge) and it.queries]
    assert len(described) > 20
    with httpx.Client(base_url=url, params={"time": end}, trust_env=False) as client:
        for event in described:
            for kpi, query in event.queries.items():
                rows = client.post("/api/v1/query", data={"query": query}).json()["data"]["result"]
                shown = [float(row["value"][1]) for row in rows]
                is_age = kpi == "restarts" and shown  # the query shows how long it has run
                assert is_age or pytest.approx(event.kpis[kpi], 1e-5) in shown, subject(event)


@pytest.mark.extended
def test_victoriametrics_gives_the_same_entities_edges_and_kpis(polls, tmp_path):
    def seen(found, end):
        return {name: kpis.keys() for name, kpis in at(found.events, end).items()}, found.warnings

    with VictoriaMetrics(tmp_path, *("".join(openmetrics(end)) for end in STACKS)) as server:
        for end in STACKS:
            assert seen(poll(server.url, end, backfill_s=0), end) == seen(polls[end], end)
