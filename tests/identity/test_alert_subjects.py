"""From an alert's labels to a known service or node."""

import pytest

from blamerank.consumer.events import Alert
from blamerank.consumer.identity.aliases import Names, NamesConfig
from blamerank.consumer.identity.known import Known, name_alert, unmatched_warning
from blamerank.consumer.identity.names import workload_of_pod
from blamerank.consumer.sources.alerts.alertmanager import parse_alerts
from tests.payloads import NOW

LONG = "storefront-recommendation-engine-background-workers"
LONGER = "storefront-recommendation-engine-background-workers-for-the-night"
# Once kube-state-metrics is read, every reporter is a known service too.
REPORTERS = {
    "kps-kube-state-metrics": "monitoring",
    "blackbox-exporter": "monitoring",
    "node-exporter": "monitoring",
    "tempo": "monitoring",
    "orders-db-exporter": "shop",
    "cert-manager": "cert-manager",
    "helm-controller": "flux-system",
    "argocd-application-controller": "argocd",
    "ingress-nginx-controller": "ingress-nginx",
    "traefik": "kube-system",
}
SHOP = [
    "web",
    "cart",
    "cart-api",
    "orders-db",
    "redis",
    "invoice",
    "invoice-exporter",
    LONG,
    LONGER,
]
HOMES = dict.fromkeys(SHOP, "shop") | REPORTERS | {"search": "back-office"}
NODES = ["node/worker-1", "node/ip-10-0-3-7.ec2.internal"]
ADDRESSES = {"10.0.0.1": NODES[0], "10.0.1.2": "cart", "10.1.0.9": "kps-kube-state-metrics"}
KNOWN = Known({*HOMES, *NODES, "eu/web"}, HOMES, {"web-legacy-pod": "web"}, addresses=ADDRESSES)

KSM = (
    "job=kube-state-metrics service=kps-kube-state-metrics container=kube-rbac-proxy-main"
    " pod=kps-kube-state-metrics-6b7f9c5d4-x2x9z namespace=shop instance=10.1.0.9:8080 "
)
POD = "job=kube-state-metrics namespace=shop "
NGINX = "job=ingress-nginx pod=ingress-nginx-controller-6b7f9c5d4-x2x9z ingress=store "
FLUX = "namespace=flux-system job=monitoring/flux-system pod=helm-controller-6b7f9c5d4-x2x9z "
ARGO = "namespace=argocd pod=argocd-application-controller-0 job=argocd-metrics "
BLACKBOX = "job=blackbox namespace=monitoring pod=blackbox-exporter-6b7f9c5d4-x2x9z "
HOST = "job=node-exporter namespace=monitoring pod=node-exporter-x2x9z "


def named(labels, /, known=KNOWN, **config):
    sent = {"labels": dict(pair.split("=", 1) for pair in labels.split())}
    [alert] = parse_alerts([sent], Names(NamesConfig(**config)), NOW)
    return name_alert(alert, known)


SHAPES = [
    # kube-prometheus
    (KSM + "deployment=cart", "cart"),
    (KSM + "statefulset=orders-db", "orders-db"),
    (KSM + "horizontalpodautoscaler=cart-hpa", "cart"),
    (KSM + "horizontalpodautoscaler=keda-hpa-cart", "cart"),
    (KSM + "poddisruptionbudget=cart-pdb", "cart"),
    (KSM + "horizontalpodautoscaler=cart-api-cpu", "cart-api"),
    ("alertname=CPUThrottlingHigh pod=pdf-exporter-7d4b9c6f5-x2x9z", "pdf-exporter"),
    (KSM + "replicaset=cart-7d4b9c6f5", "cart"),
    (KSM + "job_name=backup-28312345 queue=cart", "backup"),
    (KSM + "exported_pod=orders-db-0 exported_namespace=data", "data/orders-db"),
    (KSM + "resourcequota=compute", None),
    (KSM + "node=worker-1 alertname=KubeNodeNotReady", "node/worker-1"),
    (POD + "pod=cart-api-7d4b9c6f5-x2x9z container=redis node=worker-1", "cart-api"),
    (POD + "pod=fresh-7d4b9c6f5-x2x9z container=app node=worker-1", "fresh"),
    (POD + "pod=invoice-exporter-7d4b9c6f5-x2x9z container=invoice-exporter", "invoice-exporter"),
    (POD + "pod=web-legacy-pod", "web"),
    (POD + f"pod={LONG}-7d4b9cx2x9z", LONG),
    (POD + f"pod={LONGER[:58]}x2x9z", LONGER),
    ("job=kubelet namespace=shop node=worker-1 pod=cart-0", "cart"),
    (
        "job=kubelet namespace=shop persistentvolumeclaim=data-orders-db-0 node=worker-1",
        "orders-db",
    ),
    ("job=kubelet service=kps-kubelet node=worker-1", "node/worker-1"),
    ("job=kubelet service=kps-kubelet node=gone", None),
    (HOST + "instance=worker-1:9100", "node/worker-1"),
    (HOST + "instance=10.0.3.7:9100", "node/ip-10-0-3-7.ec2.internal"),
    (HOST + "instance=10.9.9.9:9100", None),
    ("alertname=HostHighCpuLoad job=node instance=worker-1.lan:9100", "node/worker-1"),
    ("alertname=TargetDown job=cart-metrics service=cart-metrics namespace=shop", "cart"),
    # Meshes and traces
    ("destination_workload=cart destination_workload_namespace=shop source_workload=web", "cart"),
    ("destination_workload=unknown destination_service=cart.shop.svc.cluster.local", "cart"),
    ("destination_service_name=web destination_service_namespace=eu namespace=shop", "eu/web"),
    ("destination_service_name=api.bank.example source_workload=web", "web"),
    ("destination_workload=cart-v2 job=envoy-stats namespace=istio-system", "cart"),
    ("job=linkerd-proxy namespace=shop deployment=web dst_deployment=cart", "cart"),
    ("authority=cart.shop.svc.cluster.local:8080 direction=inbound", "cart"),
    ("envoy_cluster_name=outbound|80||cart.shop.svc.cluster.local", "cart"),
    ("job=tempo namespace=monitoring pod=tempo-0 server=cart client=web", "cart"),
    ("job=tempo namespace=monitoring pod=tempo-0 service=cart", "cart"),
    ("service_name=CartService", "cart"),
    ("service.name=web k8s.namespace.name=eu", "eu/web"),
    ("job=otel-demo/cart", "cart"),
    ("job=eu/web", "eu/web"),
    ("exported_job=otel-demo/cart job=otel-collector namespace=monitoring", "cart"),
    # SLOs
    ("sloth_id=cart-availability sloth_service=cart sloth_slo=availability", "cart"),
    ("slo=cart-api-errors exhaustion=2d short=5m long=1h", "cart-api"),
    # GitOps
    (FLUX + "kind=HelmRelease name=cart exported_namespace=shop", "cart"),
    (FLUX + "kind=HelmRelease name=cart-prod exported_namespace=flux-system", "cart"),
    (FLUX + "kind=Kustomization name=apps", None),
    (KSM + "customresource_kind=HelmRelease name=cart exported_namespace=shop", "cart"),
    (ARGO + "name=shop-cart dest_namespace=shop health_status=Degraded project=web", "cart"),
    (ARGO + "name=everything dest_namespace=shop", None),
    ("rollout=cart-api namespace=shop", "cart-api"),
    # Databases and brokers
    ("namespace=shop cnpg_cluster=orders-db", "orders-db"),
    ("namespace=shop cluster=orders-db", "orders-db"),
    ("namespace=shop pod=orders-db-1 job=orders-db-metrics server=localhost:5432", "orders-db"),
    ("alertname=PostgresqlDown namespace=shop job=orders-db-exporter", "orders-db"),
    ("job=orders-db-prometheus-postgres-exporter namespace=shop", "orders-db"),
    ("job=redis-exporter instance=redis://redis.shop:6379", "redis"),
    ("job=kafka-exporter consumergroup=invoice-consumer topic=cart", "invoice"),
    ("alertname=HighErrorRate job=invoice-exporter namespace=shop", "invoice-exporter"),
    # Probes and certificates
    (BLACKBOX + "instance=http://cart.shop.svc:8080/health", "cart"),
    (BLACKBOX + "instance=orders-db-0.orders-db-headless.shop.svc.cluster.local:5432", "orders-db"),
    (BLACKBOX + "instance=https://cart.bank.example/", None),
    (
        "namespace=cert-manager exported_namespace=shop name=store-tls job=cert-manager"
        " pod=cert-manager-6b7f9c5d4-x2x9z",
        None,
    ),
    ("job=cert-manager namespace=shop name=store-tls pod=cert-manager-6b7f9c5d4-x2x9z", None),
    (BLACKBOX + "instance=https://www.shop.example service=web", "web"),
    ("job=uptime instance=https://www.bank.example", None),
    # Ingress controllers
    (NGINX + "namespace=ingress-nginx exported_namespace=shop exported_service=cart", "cart"),
    (NGINX + "namespace=ingress-nginx exported_namespace=qa exported_service=cart", "qa/cart"),
    (NGINX + "namespace=shop service=cart-svc", "cart"),
    ("job=traefik exported_service=shop-cart-api-8080@kubernetes", "cart-api"),
    ("job=traefik service=back-office-search-http@kubernetes", "search"),
    ("job=traefik exported_service=qa-cart-80@kubernetescrd", "qa/cart"),
    ("service=cart@docker", "cart"),
    ("exported_service=shop.cart.pnum-80", "cart"),
    ("proxy=shop_cart_8080", "cart"),
    ("envoy_cluster_name=httproute/shop/cart/rule/0", "cart"),
    ("exported_service=shop-cart-api-route-a1b2c3d4e5f6a7b8c9d0@kubernetescrd", "cart-api"),
    ("service=shop-cart-8080", "cart"),
    ("alertname=NginxLatencyHigh host=cart.example.com node=worker-1", None),
    # A name inside something else is no service
    ("alertname=KafkaTopicsReplicas topic=cart", None),
    ("alertname=PostgresqlHighRollbackRate namespace=shop datname=cart", None),
    ("alertname=HaproxyHighHttp5xxErrorRateServer server=SRV_1", None),
    (HOST + "alertname=NodeSystemdServiceFailed instance=worker-1 name=web.service", NODES[0]),
    ("instance=worker-1 name=k8s_app_cart-6c9f7b5d48-b7kq2_shop_0c1d2e3f-1111_0", "cart"),
    # Addresses that the poller reported
    (HOST + "alertname=NodeMemoryHighUtilization instance=10.0.0.1:9100", "node/worker-1"),
    ("alertname=JvmMemoryFillingUp instance=10.0.1.2:8080", "cart"),
    # Labels of people's own
    ("service=cart.shop", "cart"),
    ("grpc_service=shop.v1.CartService", "cart"),
    ("component=cart_api team=web grafana_folder=redis", "cart-api"),
    ("service=checkout-flow app=cart", "cart"),
    ("team=web severity=redis", None),
]


@pytest.mark.parametrize(("labels", "expected"), SHAPES)
def test_an_alert_is_about_the_known_subject_and_never_its_reporter(labels, expected):
    assert named(labels).service == expected


ONE_MACHINE = Known(
    {"haproxy", "traefik", "caddy", "cadvisor", "node/box", "api.bank.example"}
    | {"payments", "pay-worker", "web", "postgres", "cache", "sessions"},
    addresses={
        "localhost": "node/box",
        "localhost:8001": "payments",
        "localhost:9100": "node/box",
        "localhost:9121": "cache",
        "localhost:5432": "postgres",
        "redis-exporter:9121": "sessions",
        "node-exporter:9100": "node/box",
        "www.shop.example": "web",
        "legacy": "web",
    },
)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("alertname=InstanceDown job=payments instance=localhost:8001", "payments"),
        ("alertname=InstanceDown job=apps instance=127.0.0.1:8001", "payments"),
        ("alertname=InstanceDown job=apps instance=web:8080", "web"),
        ("alertname=InstanceDown job=postgres_exporter instance=box:9187", "postgres"),
        ("alertname=InstanceDown job=node instance=node-exporter:9100", "node/box"),
        ("alertname=HostOutOfMemory job=node_exporter instance=localhost:9100", "node/box"),
        ("alertname=HostSystemdServiceCrashed instance=box:9100 name=web.service", "web"),
        ("alertname=HostSystemdServiceCrashed instance=box:9100 name=cron.service", "node/box"),
        ("alertname=RedisDown job=redis instance=localhost:9121", "cache"),
        ("alertname=RedisDown job=redis_exporter instance=redis-exporter:9121", "sessions"),
        ("alertname=PostgresqlDown job=exporters instance=box:9187", "postgres"),
        ("alertname=PostgresqlDeadLocks datname=payments", "postgres"),
        ("alertname=ProbeFailed job=blackbox_http instance=http://127.0.0.1:8001/ok", "payments"),
        ("alertname=ProbeFailed job=blackbox-tcp instance=localhost:5432", "postgres"),
        ("alertname=ProbeFailed job=blackbox instance=https://www.shop.example/", "web"),
        (
            "alertname=ProbeFailed job=blackbox instance=https://api.bank.example",
            "api.bank.example",
        ),
        ("alertname=ProbeFailed job=blackbox instance=http://localhost:1/", None),
        ("alertname=HighErrorRate proxy=payments_api", "payments"),
        ("job=haproxy instance=haproxy:8404 proxy=be_payments server=SRV_1", "payments"),
        ("job=haproxy backend=legacy", "web"),
        ("job=haproxy proxy=http-in", "haproxy"),
        ("alertname=HaproxyServerDown server=web-2", "web"),
        ("job=traefik service=payments@file", "payments"),
        ("job=traefik service=pay-worker-shop@docker", "pay-worker"),
        ("job=caddy upstream=127.0.0.1:8001", "payments"),
        ("job=web backend=cache", "web"),
        (
            "alertname=ContainerKilled instance=cadvisor:8080 name=my-shop-pay-worker-1",
            "pay-worker",
        ),
        ("job=cadvisor instance=box:8080 name=shop_web_2", "web"),
        ("job=cadvisor name=shop_web.1.q3n5v0c8x1z7b2m4k6j9h0g1f", "web"),
        ("job=cadvisor name=x container_label_com_docker_compose_service=web", "web"),
        ("alertname=ContainerKilled instance=cadvisor:8080 name=other-1", None),
    ],
)
def test_alerts_of_a_stack_without_kubernetes(labels, expected):
    assert named(labels, ONE_MACHINE).service == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (KSM + "horizontalpodautoscaler=cart-hpa", ("cart", "shop")),
        (POD + f"pod={LONG}-7d4b9cx2x9z", (LONG, "shop")),
        ("job=otel-demo/cart", ("cart", None)),
        ("job=tempo namespace=monitoring service=cart", ("cart", None)),
        ("service=cart.shop.svc.cluster.local:8080", ("cart", "shop")),
        ("exported_service=shop-cart-8080@kubernetes", ("cart", "shop")),
        ("queue=cart node=worker-1", (None, None)),
    ],
)
def test_with_nothing_known_the_surest_label_is_believed(labels, expected):
    alert = named(labels, Known((), {}))
    assert (alert.service, alert.namespace) == expected


def test_only_an_alert_that_matches_nothing_gets_a_warning():
    assert unmatched_warning(named("app=cart")) is None
    assert unmatched_warning(named("app=crat queue=emails")).endswith("(tried crat, emails)")


def test_our_own_alert_events_are_taken_as_written():
    assert name_alert(Alert(NOW, "a", "A", "CartService"), KNOWN).service == "CartService"


@pytest.mark.parametrize(
    "pod", ["cart-api-7d4b9c6f5-x2x9z", "cart-api-2", "cart-api-x2x9z", "cart-api-28312345-x2x9z"]
)
def test_pods_resolve_to_their_workload(pod):
    assert workload_of_pod(pod) == workload_of_pod("cart-api") == "cart-api"


@pytest.mark.parametrize("length", range(44, 58))
def test_a_pod_whose_name_was_cut_resolves_too(length):
    name = "a" * length
    assert workload_of_pod(f"{name}-7d4b9c6f5d-"[:58] + "x2x9z") == name


def test_aliases_own_labels_and_namespaces():
    config = {
        "aliases": {"Basket": "cart", "eu/shopfront": "web"},
        "labels": ("team_app",),
        "namespaces": ("shop",),
    }
    for labels, expected in [
        ("team_app=Basket deployment=web", "cart"),
        ("horizontalpodautoscaler=Basket-hpa", "cart"),
        ("deployment=shopfront namespace=eu", "web"),
        ("deployment=cart namespace=qa container=redis", "qa/cart"),
        ("job=otel-demo/cart", "cart"),
    ]:
        assert named(labels, **config).service == expected, labels
