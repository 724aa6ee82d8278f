"""Scrape targets, containers, queues and deploys off Kubernetes, as hand-made series."""

import asyncio
import time
from contextlib import aclosing

import pytest

from blamerank.consumer.cli.checks import run_checks
from blamerank.consumer.events import Alert, Change, KpiMeaning, Sample
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.settings import Settings
from blamerank.consumer.sources.metrics import operations
from blamerank.consumer.sources.metrics.api import Batch
from blamerank.consumer.sources.metrics.firing import firing_alerts
from tests.sources.tsdb import Prometheus, Written, at, hours_ago, poll, source_for

LIVES, NAMES, COMPOSE, QUEUES, PORTS = map(hours_ago, (2, 6, 10, 14, 18))
STARTED = "process_start_time_seconds"


def target(written, job, instance, up=1, **labels):
    labels |= {"job": job, "instance": instance}
    written.gauge("up", up, **labels)
    return labels


def lives():
    written = Written(LIVES)
    for host, deployed in (("cart-1", -600), ("cart-2", -450)):
        cart = target(written, "cart", f"{host}:80")
        written.gauge(
            STARTED,
            lambda offset, at=deployed: LIVES + at * (offset >= at) - 2e3 * (offset < at),
            **cart,
        )
        written.gauge("cart_build_info", version="1.0", until=deployed - 15, **cart)
        written.gauge("cart_build_info", version="1.1", revision="abc", since=deployed, **cart)
    flaky = target(written, "flaky", "flaky:80")
    written.gauge(STARTED, lambda offset: LIVES + max(offset, -315) // 150 * 150, **flaky)
    for number in range(3):
        target(written, "web", f"10.0.0.{number}:80", lambda at, n=number: int(n > 0 or at < -60))
    target(written, "web", "10.0.0.9:80", 0)  # was never there
    # One database dies behind its exporter. The other hangs, and the scrape times out.
    written.gauge("pg_up", lambda offset: int(offset < -60), **target(written, "pg", "a:9187"))
    hanging = target(written, "redis", "b:9121", lambda offset: int(offset < -60))
    written.gauge("redis_up", until=-75, **hanging)
    written.gauge("redis_exporter_build_info", version="1", until=-315, **hanging)
    written.gauge("redis_exporter_build_info", version="2", since=-300, **hanging)
    # At 4 calls a second, 20 ms became 800 ms a minute ago.
    proxy = target(written, "haproxy", "haproxy:8404") | {"proxy": "legacy"}
    written.counter("haproxy_backend_http_responses_total", 4, code="2xx", **proxy)
    written.gauge(
        "haproxy_backend_response_time_average_seconds",
        lambda offset: round(0.8 - 0.78 * (1 - 1 / 1024) ** (4 * max(offset + 60, 0)), 3),
        **proxy,
    )
    lone = target(written, "lone", "lone:80", lambda offset: int(offset <= -90))
    written.timer("http_server_request_duration_seconds", 1, 0.1, until=-90, **lone)
    written.gauge("ALERTS", since=-120, alertname="Down", alertstate="firing", job="web")
    written.gauge("ALERTS", since=-30, alertname="Soon", alertstate="pending", job="web")
    written.gauge("ALERTS", until=-600, alertname="Over", alertstate="firing", job="web")
    return str(written)


def names():
    written = Written(NAMES)

    def serving(labels, metric="http_requests_total", **more):
        written.counter(metric, 1, code="200", **labels, **more)

    for machine in ("alpha", "beta"):  # replicas, although their hosts differ
        serving(target(written, "shop", f"{machine}:8080"))
        written.gauge("node_memory_MemTotal_bytes", **target(written, "node", f"{machine}:9100"))
    for port, name in ((1, "tax"), (2, "stock")):
        serving(target(written, "labelled", f"localhost:800{port}", service=name))
        serving(target(written, "mixed", f"localhost:900{port}"), service=f"{name}-two")
    for job in ("one", "two"):  # a label that all jobs share names none
        serving(target(written, job, f"{job}:80", app="store"))
    for name in ("orders-db", "users-db"):
        written.gauge("pg_up", **target(written, "postgres", f"{name}-exporter:9187"))
    written.gauge("redis_up", **target(written, "redis-exporter", "localhost:9121"))
    serving(target(written, "invoice-exporter", "localhost:7000"))

    otel = target(written, "otel", "localhost:9464")
    written.gauge("target_info", service_name="billing", **otel)
    written.timer("http_server_duration_milliseconds", 2, 20, net_host_port="8090", **otel)
    caller = target(written, "front", "localhost:9465")
    for host, port in [("127.0.0.1", 8001), ("localhost", 8090), ("localhost", 6379), ("::1", 1)]:
        peer = {"server_address": host, "server_port": port}
        written.timer("http_client_request_duration_seconds", 1, 0.02, **peer, **caller)
    written.timer("upstream_call_duration_ms", 3, 40, upstream="two:80", status="error", **caller)
    written.timer(
        "cache_op_duration_seconds", 1, 0.001, **target(written, "one", "one:80", app="store")
    )
    ids = target(written, "ids", "ids:80")
    for number in range(150):
        written.counter(
            "http_requests_total", 1, code="200", path=f"/item/{number}", since=-90, **ids
        )
    for number in range(25):
        written.counter(
            "http_requests_total", 10 + number, code="200", path=f"/{number}", since=-90, **ids
        )
    return "".join(dict.fromkeys(str(written).splitlines(keepends=True)))


def ports():
    """Each service has its metrics on another port than its requests."""
    written = Written(PORTS)
    front = target(written, "front", "localhost:9000")
    for port, name, per_s, latency in [
        (1, "backend", 5, 0.02),
        (2, "admission", 5, 0.3),
        (3, None, 5, 0.1),  # a third party
        (4, "twin", 9, 0.02),
        (5, "other-twin", 9, 0.02),
    ]:
        peer = {"target": f"http://127.0.0.1:800{port}", "code": "200"}
        written.timer("outbound_request_seconds", per_s, latency + 0.004, **peer, **front)
        if name:
            own = target(written, name, f"localhost:900{port}", service=name)
            metric = f"{name.replace('-', '_')}_request_seconds"
            written.timer(metric, per_s, latency, code="200", **own)
    written.timer("http_client_seconds", 1, 0.01, **own)  # its `service` is no callee
    return str(written)


def compose():
    written = Written(COMPOSE)

    def container(name, image, service=None, started=-5000, **span):
        labels = {"name": name, "image": image, "id": f"/docker/{name}-{image}", **span}
        labels |= {"container_label_com_docker_compose_service": service} if service else {}
        written.counter("container_cpu_usage_seconds_total", 0.5, **labels)
        written.gauge("container_memory_working_set_bytes", 9e7, **labels)
        written.gauge("container_spec_memory_limit_bytes", 1e8 * bool(service), **labels)
        written.gauge("container_start_time_seconds", COMPOSE + started, **labels)

    container("shop-api-1", "acme/api:1", "api", until=-615)
    container("shop-api-1", "acme/api:2", "api", -600, since=-600)
    container("shop-db-1", "postgres:16", "db")
    container("my-shop-search-1", "acme/search:1")
    written.counter("container_cpu_usage_seconds_total", 4, id="/")
    written.counter("process_cpu_seconds_total", 0.1, **target(written, "backend", "api:80"))
    written.gauge("pg_up", **target(written, "postgres", "postgres-exporter:9187"))
    target(written, "search", "localhost:8000")
    return str(written)


def queues():
    written = Written(QUEUES)
    kafka, rabbit = target(written, "kafka-exporter", "k:9308"), target(written, "mq", "r:15692")
    written.gauge("kafka_brokers", 3, **kafka)
    written.gauge("rabbitmq_connections", 3, **rabbit)
    for name in ("billing", "orders"):
        written.counter("http_requests_total", 1, code="200", **target(written, name, f"{name}:80"))
    for group, lag in (("billing-group", 40), ("elsewhere", 7)):
        for partition in "01":
            own = {"consumergroup": group, "topic": "orders", "partition": partition}
            written.gauge("kafka_consumergroup_lag", lag, **own, **kafka)
    for worker, queue, depth in (("resizer", "images", 900), ("mailer", "mail", 5)):
        own = target(written, worker, f"{worker}:80")
        for result, per_s in (("ok", 3), ("failed", 1)):
            written.counter("jobs_processed_total", per_s, queue=queue, result=result, **own)
        written.gauge("rabbitmq_queue_messages", depth, queue=queue, **rabbit)
    written.gauge("rabbitmq_queue_messages", 1e4, queue="mail.dlq", **rabbit)
    operated = target(
        written, "shop/orders-db", "10.0.0.5:9187", namespace="shop", pod="orders-db-1"
    )
    written.gauge("cnpg_collector_up", **operated)
    written.gauge("cnpg_backends_waiting_total", 12, **operated)
    java = target(written, "java", "java:80")
    for area, pool, used, most in (
        ("heap", "old", 7e8, 1e9),
        ("heap", "eden", 1e8, -1),
        ("nonheap", "m", 5e7, -1),
    ):
        written.gauge("jvm_memory_used_bytes", used, area=area, id=pool, **java)
        written.gauge("jvm_memory_max_bytes", most, area=area, id=pool, **java)
    return str(written)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    now = Written(int(time.time()))
    now.counter("http_requests_total", 1, until=900, code="200", **target(now, "api", "api:80"))
    now.gauge("widgets", 3, until=900, **target(now, "factory", "factory:80"))
    now.gauge("mongodb_up", until=900, **target(now, "mongodb-exporter", "localhost:9216"))
    target(now, "gone", "gone:80", 0)
    target(now, "grafana", "grafana:3000")
    texts = lives(), names(), compose(), queues(), ports(), str(now)
    with Prometheus(tmp_path_factory.mktemp("targets"), *texts) as server:
        yield server.url


def changes(events, end):
    return [(it.services, it.ts - end, it.summary) for it in events if type(it) is Change]


def test_a_new_version_is_one_deploy_and_any_other_start_a_restart(url):
    events = poll(url, LIVES, backfill_s=900).events
    assert changes(events, LIVES) == [(("cart",), -600, "version 1.0 → 1.1 (abc)")]
    kpis = at(events, LIVES)
    assert (kpis["cart"]["restarts"], kpis["flaky"]["restarts"]) == (0, 3)
    assert at(events, LIVES - 165)["flaky"]["restarts"] == 1


def test_up_is_the_share_of_the_instances_that_have_ever_answered(url):
    kpis = at(poll(url, LIVES, backfill_s=300).events, LIVES)
    up = {name: kpis[name]["up"] for name in ("web", "postgres", "redis")}
    assert up == pytest.approx({"web": 2 / 3, "postgres": 0, "redis": 0})


def test_a_poll_does_not_wait_for_a_scraped_job_that_has_died(url):
    assert at(poll(url, LIVES, backfill_s=0).events, LIVES).keys() >= {"web", "cart"}


def test_haproxys_slow_average_is_turned_into_the_latency_of_the_last_minute(url):
    events = poll(url, LIVES, backfill_s=90).events
    latencies = [at(events, LIVES - age)["legacy"]["latency_mean"] for age in (60, 0)]
    assert latencies == pytest.approx([0.02, 0.8], rel=0.03)


def test_the_alerts_that_were_firing_are_dated_and_get_no_lead(url):
    async def read():
        async with aclosing(source_for(url)) as source:
            return await firing_alerts(Batch(source.api), Names(NamesConfig()), LIVES, 900, 15)

    [alert] = asyncio.run(read())
    assert type(alert) is Alert and not alert.answer
    assert (alert.name, alert.service, alert.starts_at) == ("Down", "web", LIVES - 120)


def test_targets_and_the_addresses_of_their_clients_get_the_operators_names(url):
    events = poll(url, NAMES, backfill_s=0).events
    kpis = at(events, NAMES)
    assert {name for name in kpis if isinstance(name, str)} == {
        *("shop", "node/alpha", "node/beta", "tax", "stock", "tax-two", "stock-two", "one", "two"),
        *("orders-db", "users-db", "redis", "invoice-exporter", "billing", "front", "ids"),
    }
    assert {name for name in kpis if isinstance(name, tuple)} == {
        *(("front", callee) for callee in ("tax", "billing", "redis", "localhost:1", "two")),
        ("one", "redis"),
    }
    assert kpis["front", "two"] == {"call_rate": 3, "error_ratio": 1, "latency_mean": 0.04}
    replicas = [it for it in events if type(it) is Sample and it.service == "shop" and it.instance]
    assert [(it.instance, it.node) for it in replicas] == [
        *(("alpha:8080", "alpha"), ("beta:8080", "beta"))
    ]


def test_a_port_goes_to_the_one_service_whose_traffic_agrees_with_it(url):
    edges = {it for it in at(poll(url, PORTS, backfill_s=300).events, PORTS) if type(it) is tuple}
    unknown = (f"localhost:800{port}" for port in (3, 4, 5))
    assert edges == {("front", callee) for callee in ("backend", "admission", *unknown)}


def test_paths_with_ids_do_not_become_operations_and_the_others_are_capped(url):
    events = poll(url, NAMES, backfill_s=0).events
    routes = {it.operation for it in events if type(it) is Sample and it.operation}
    assert routes == {f"/{number}" for number in range(25 - operations.MAX_PER_SERVICE, 25)}


def test_containers_join_their_targets_and_a_new_image_is_a_deploy(url):
    events = poll(url, COMPOSE, backfill_s=900).events
    kpis, used = at(events, COMPOSE), {"up": 1, "cpu": 0.5, "memory": 9e7, "restarts": 0}
    limited = used | {"memory_limit": 1e8}
    assert kpis == {"backend": limited, "postgres": limited, "search": used}
    assert changes(events, COMPOSE) == [(("backend",), -600, "image acme/api:1 → acme/api:2")]


def test_a_backlog_goes_to_its_consumer_or_else_stays_with_its_broker(url):
    kpis = at(poll(url, QUEUES, backfill_s=0).events, QUEUES)
    lags = {name: own["queue_lag"] for name, own in kpis.items() if "queue_lag" in own}
    assert lags == {"billing": 80, "kafka": 14, "resizer": 900, "mailer": 5}
    assert {("billing", "kafka"), ("resizer", "mq"), ("mailer", "mq")} < kpis.keys()
    assert (kpis["mailer"]["call_rate"], kpis["mailer"]["error_ratio"]) == (4, 0.25)
    assert kpis["orders-db"] == {"up": 1, "blocked_queries": 12}
    assert kpis["java"] == {"up": 1, "heap": 8e8, "heap_limit": 1e9}


def test_own_queries_have_instances_roles_and_units_and_say_when_they_are_of_no_use(url):
    own = {"kpi": "wait", "query": 'up{job="cart"} * 250', "service_label": "job"}
    queries = [
        own | {"instance_label": "instance", "role": "latency", "unit": "ms"},
        own | {"kpi": "empty", "query": "no_such_metric"},
        own | {"kpi": "unnamed", "service_label": "app"},
    ]
    found = poll(url, LIVES, backfill_s=0, queries=queries)
    assert at(found.events, LIVES)["cart"]["wait"] == 0.25
    assert at(found.events, LIVES, pods=True)["pod/cart-2"]["wait"] == 0.25
    assert found.kpis == {"wait": KpiMeaning("latency", "s")}
    assert found.warnings == (
        "your query for empty returns nothing",
        "your query for unnamed lacks the label `app`; it has instance, job",
    )


def test_doctor_names_what_is_not_seen_and_says_nothing_of_kubernetes(url):
    checks = asyncio.run(run_checks(Settings(prometheus=url)))
    warnings = [check.finding for check in checks if check.level == "warning"]
    listed = [warning.rpartition(": ")[2] for warning in warnings if ": " in warning]
    assert listed == ["factory, mongodb-exporter", "gone"]
    assert any("no call graph" in warning for warning in warnings)
    assert not [check for check in checks if "kube" in str(check) or "cAdvisor" in str(check)]
