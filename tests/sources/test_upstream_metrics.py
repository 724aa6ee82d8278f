"""Spellings and quirks of exporters and servers, as their own source code has them."""

import pytest

from blamerank.consumer.events import Condition
from blamerank.consumer.sources.metrics.dialect import Dialect
from tests.sources.tsdb import Prometheus, VictoriaMetrics, Written, at, hours_ago, poll

CLUSTER, TWO_CLUSTERS = hours_ago(2), hours_ago(6)
HASHES = ("0123456789abcdef0123", "abcdef0123456789abcd")


def cluster():
    written, shop = Written(CLUSTER), {"namespace": "shop"}
    for number, name in enumerate(("cart", "ledger", "tax-api")):
        pod = shop | {"pod": f"{name}-0"}
        written.gauge("kube_pod_info", node="n1", pod_ip=f"10.0.0.{number}", **pod)
    for service, ip, ready in (("basket", "10.0.0.0", "true"), ("books", "10.0.0.1", "false")):
        own = shop | {"endpointslice": f"{service}-x7k2p"}
        written.gauge("kube_endpointslice_info", **own)
        written.gauge("kube_endpointslice_endpoints", address=ip, ready=ready, **own)
    sidecar, status = (
        shop | {"pod": "ledger-0", "container": "proxy"},
        "kube_pod_init_container_status",
    )
    written.gauge(f"{status}_restarts_total", lambda offset: int(offset > -120), **sidecar)
    written.gauge(f"{status}_last_terminated_reason", since=-105, reason="OOMKilled", **sidecar)
    written.gauge(
        "kube_pod_container_status_restarts_total", 0, container="app", pod="ledger-0", **shop
    )

    for backend in (
        *(f"shop-site-{it}@kubernetescrd" for it in HASHES),
        f"httproute-shop-site-gw-edge-main-ep-web-0-{HASHES[0]}-svc-shop-tax-api-0@kubernetesgateway",
    ):
        written.counter("traefik_service_requests_total", 1, service=backend)
    for status, per_s in (("2", 3), ("5", 1)):
        own = {"envoy_cluster_name": "shop_basket_80", "envoy_response_code_class": status}
        written.counter("envoy_cluster_upstream_rq_xx", per_s, **own)
    written.timer("envoy_cluster_upstream_rq_time", 4, 30, envoy_cluster_name="shop_basket_80")

    tunnel = {"source_workload": "cart", "destination_workload": "waypoint"}
    tunnel |= {"destination_service_name": "books", "destination_service_namespace": "shop"}
    written.counter("istio_tcp_connections_opened_total", 0, response_flags="-", **tunnel)
    written.counter("istio_tcp_connections_failed_total", 2, response_flags="CONNECT", **tunnel)

    meshed = {"direction": "inbound", "deployment": "meshed", "classification": "success"}
    written.counter("response_total", 2, route_name="probe", **meshed)
    written.counter("response_total", 1, route_name="default", grpc_status="14", **meshed)
    for code, per_s in (("NOT_FOUND", 9), ("UNAVAILABLE", 1)):
        own = {
            "job": "asker",
            "server_address": "cart",
            "error_type": code,
            "rpc_status_code": code,
        }
        written.timer("rpc_client_call_duration_seconds", per_s, 0.01, **own)
    for code, per_s in (("ERROR", 6), ("OK", 4)):
        own = {"service_name": "traced", "span_kind": "SPAN_KIND_SERVER", "otel_status_code": code}
        written.counter("traces_span_metrics_calls", per_s, **own)
    return str(written)


def two_clusters():
    written = Written(TWO_CLUSTERS)
    for name, code in (("prod", "200"), ("test", "500")):
        own = {"job": "api", "instance": "api:80", "cluster": name}
        written.gauge("up", **own)
        written.counter("http_requests_total", 1, code=code, **own)
    for name in ("orders", "users"):  # an operator's databases
        written.gauge("up", job=f"db/{name}", instance=f"{name}:9187", cluster=name)
    return str(written)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("upstream"), cluster(), two_clusters()) as server:
        yield server.url


@pytest.fixture(scope="module")
def events(url):
    found = poll(url, CLUSTER, backfill_s=300)
    assert found.warnings == ()
    return found.events


def test_endpoint_slices_and_native_sidecars_give_conditions(events):
    conditions = {(it.service, it.reason) for it in events if type(it) is Condition}
    assert conditions == {("ledger", "NoEndpoints"), ("ledger", "OOMKilled")}
    assert at(events, CLUSTER)["ledger"]["restarts"] == 1


def test_the_backends_of_traefiks_routes_stay_apart_and_envoys_are_found(events):
    kpis = at(events, CLUSTER)
    callees = {name[1] for name in kpis if name[0] == "traefik"}
    assert callees == {"site-012345", "site-abcdef", "tax-api"}
    assert kpis["envoy", "cart"] == {"call_rate": 4, "error_ratio": 0.25, "latency_mean": 0.03}


@pytest.mark.parametrize(
    ("whose", "ratio"),
    [(("cart", "ledger"), 1), ("meshed", 1), (("asker", "cart"), 0.1), ("traced", 0.6)],
    ids=["ztunnel", "Linkerd's probes", "NOT_FOUND", "span metrics without a suffix"],
)
def test_only_the_callees_own_failures_count_and_all_of_them(events, whose, ratio):
    assert at(events, CLUSTER)[whose]["error_ratio"] == pytest.approx(ratio)


def test_two_clusters_are_a_warning_until_a_setting_picks_one(url):
    [warning] = poll(url, TWO_CLUSTERS, backfill_s=0).warnings
    assert "(prod, test)" in warning and 'prometheus.match = {cluster = "prod"}' in warning
    found = poll(url, TWO_CLUSTERS, backfill_s=0, match={"cluster": "prod"})
    assert at(found.events, TWO_CLUSTERS) == {"api": {"call_rate": 1, "error_ratio": 0, "up": 1}}
    assert found.warnings == ()
    assert all('cluster="prod"' in query for it in found.events for query in it.queries.values())


def test_names_with_dots_are_read_from_a_server_that_keeps_them(tmp_path):
    written, timer = Written(CLUSTER), "http.server.request.duration"
    for code, per_s in (("200", 3), ("503", 1)):
        own = {"service.name": "cart", "http.response.status_code": code}
        written.timer(timer, per_s, 0.05, **own)
        written.timer(
            timer.replace("server", "client"), per_s, 0.02, **own, **{"server.address": "tax"}
        )
    with VictoriaMetrics(tmp_path, str(written)) as server:
        found = poll(server.url, CLUSTER, backfill_s=0)
    kpis = {"call_rate": 4, "error_ratio": 0.25}
    assert at(found.events, CLUSTER) == {
        "cart": kpis | {"latency_mean": 0.05},
        ("cart", "tax"): kpis | {"latency_mean": 0.02},
    }
    assert found.warnings == ()


def test_prometheus_3_gets_names_with_dots_in_quotes():
    dialect = Dialect({"cluster": "a"})
    dialect.learn({"rpc.client.duration_count"}, ())
    assert dialect.write(
        'sum by (job, service_name) (rate(rpc_client_duration_sum{error_type!="error_type"}[60s]))'
    ) == (
        'sum by (job, service_name, "service.name") (rate({__name__="rpc.client.duration_sum",'
        ' cluster="a", "error.type"!="error_type"}[60s]))'
    )
