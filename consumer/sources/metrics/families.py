"""The families of request metrics. A new family is one entry of `FAMILIES`."""

from blamerank.consumer.sources.metrics.proxies import PROXIES
from blamerank.consumer.sources.metrics.views import (
    DATABASE_SYSTEM,
    GRPC_FAULT,
    GRPC_NO_FAULT,
    INSTANCE,
    K8S,
    LISTENING,
    POD,
    SCRAPED,
    SERVICE_LABELS,
    TARGET,
    By,
    Family,
    View,
    without_probes,
)

GRAPH = "traces_service_graph_request_"


def _service_graph() -> Family:
    def named(side: str) -> tuple[By, ...]:
        return (By(side, tuple(f"{side}_{label}" for label in K8S)),)

    def timed(view: View, *sides: str) -> View:
        return view._replace(
            seconds=tuple(GRAPH + side + unit for side in sides for unit in ("_seconds", "")),
            millis=tuple(f"{GRAPH}{side}_milliseconds" for side in sides),
        )

    view = View(
        named("server"),
        counter=f"{GRAPH}total",
        failed_in=(f"{GRAPH}failed_total",),
        split_by=("connection_type",),
    )
    edges = view._replace(caller=named("client"))
    return Family("service graph", (timed(view, "server"), timed(edges, "client", "server")))


# `pod` comes after the names that the SDK gives, and before `job`, which a scrape may have set.
_RESOURCE = (By("service_name", K8S), *SCRAPED)
_PEERS = (
    *(By(label, (), "peer") for label in ("peer_service", "service_peer_name")),
    *(By(label, (), "database") for label in ("server_address", "net_peer_name", "http_host")),
    *(By(label, (), "peer") for label in DATABASE_SYSTEM),
)
_PEER_DETAILS = ("server_port", "net_peer_port")
_RPC_STATUS = ("rpc_grpc_status_code", "rpc_status_code", "rpc_response_status_code")
# A client marks a call as an error even when the fault was its own, as with 404 or NOT_FOUND.
_NOT_THE_CALLERS = ", ".join(
    [f'{label}!~"{GRPC_NO_FAULT}"' for label in _RPC_STATUS]
    + [f'{label}!~"4.."' for label in ("http_response_status_code", "http_status_code")]
)


def _opentelemetry() -> Family:
    def both_sides(protocol: str, new: str, old: str, *failed: str) -> list[View]:
        route = ("http_route", "http_target") if protocol == "http" else ("rpc_method",)
        server = View(
            _RESOURCE,
            pod=("k8s_pod_name", *INSTANCE),
            route=route,
            where=without_probes(*route) if protocol == "http" else "",
            split_by=LISTENING,
        )
        client = View(_PEERS, _RESOURCE, split_by=_PEER_DETAILS)
        return [
            view._replace(
                seconds=(f"{stem}_{new}_seconds", f"{stem}_{new}", f"{stem}_{old}_seconds"),
                millis=(f"{stem}_{old}_milliseconds", f"{stem}_{old}"),
                failed=(f'error_type!~"|4..|{GRPC_NO_FAULT}"', *failed),
                protocol=protocol,
            )
            for view, stem in ((server, f"{protocol}_server"), (client, f"{protocol}_client"))
        ]

    http = ('http_response_status_code=~"5.."', 'http_status_code=~"5.."')
    rpc = (f'{label}=~"{GRPC_FAULT}"' for label in _RPC_STATUS)
    database = View(
        _PEERS,
        _RESOURCE,
        seconds=("db_client_operation_duration_seconds", "db_client_operation_duration"),
        failed=('error_type!=""',),
        split_by=_PEER_DETAILS,
        protocol="db",
    )
    views = (
        *both_sides("http", "request_duration", "duration", *http),
        *both_sides("rpc", "call_duration", "duration", *rpc),
        database,
    )
    return Family("OpenTelemetry or Beyla", views)


def _span_metrics() -> Family:
    # Tempo's come with `service`; on the Collector's, a scrape may have set that label.
    named = (By("service_name", K8S), By("exported_service", K8S), By("service", K8S))
    server = View(
        named,
        pod=("k8s_pod_name",),
        where='span_kind=~"SPAN_KIND_(SERVER|CONSUMER)"',
        route=("span_name",),
        serves="span_name",
    )
    # By default no label names the callee, but both spans of an RPC bear the method's name.
    callee = (*_PEERS, By("span_name", (), "operation"))
    client = View(
        callee, named, where='span_kind=~"SPAN_KIND_(CLIENT|PRODUCER)"', split_by=_PEER_DETAILS
    )
    failed = ('status_code="STATUS_CODE_ERROR"', 'otel_status_code="ERROR"')
    prefixes = ("traces_spanmetrics_", "traces_span_metrics_", "span_metrics_", "spanmetrics_", "")
    views = (
        view._replace(
            counter=f"{prefix}calls_total",
            seconds=(f"{prefix}duration_seconds", *([f"{prefix}latency"] if prefix else [])),
            millis=(f"{prefix}duration_milliseconds", f"{prefix}duration", f"{prefix}latency"),
            failed=tuple(f"{it}, {_NOT_THE_CALLERS}" if view.caller else it for it in failed),
        )
        for prefix in prefixes
        for view in (server, client)
    )
    return Family("span metrics", tuple(views))


def _istio() -> Family:
    source = (By("source_workload", ("source_workload_namespace",)),)
    destination = (
        By("destination_workload", ("destination_workload_namespace",)),
        # With no pod to answer, only the Service is known.
        By("destination_service_name", ("destination_service_namespace",), "peer"),
        By("destination_service", (), "peer"),
    )
    view = View(
        destination,
        counter="istio_requests_total",
        millis=("istio_request_duration_milliseconds",),
        failed=('response_code=~"5..|0"', f'grpc_response_status=~"{GRPC_FAULT}"'),
    )
    views = (
        view._replace(
            where='reporter="destination"', pod=("pod", "pod_name", "kubernetes_pod_name")
        ),
        view._replace(where='reporter="waypoint"'),
        *(
            view._replace(caller=source, where=f'reporter="{reporter}"')
            for reporter in ("source", "waypoint", "destination")
        ),
        View(
            destination,
            source,
            counter="istio_tcp_connections_opened_total",
            where='source_workload!~".*waypoint"',
            failed=('response_flags!~"-?"',),
            # A sidecar flags a connection as it opens it, and ztunnel only afterwards.
            failed_in=tuple(
                f"istio_tcp_connections_{it}_total" for it in ("failed", "closed", "opened")
            ),
            requests=False,
        ),
    )
    return Family("Istio", views)


def _linkerd() -> Family:
    kinds = ("deployment", "statefulset", "daemonset")
    own = (*(By(kind, ("workload_ns", "namespace")) for kind in kinds), POD)
    callee = (
        *(By(f"dst_{kind}", ("dst_namespace",)) for kind in kinds),
        By("dst_service", ("dst_namespace",), "peer"),
        By("authority", (), "peer"),
    )
    inbound = View(
        own,
        pod=("pod",),
        counter="response_total",
        millis=("response_latency_ms",),
        # Without the proxy's own admin port, and the kubelet's probes.
        where='direction="inbound", target_port!="4191", route_name!="probe"',
        failed=(
            f'classification="failure", grpc_status!~"{GRPC_NO_FAULT}"',
            f'grpc_status=~"{GRPC_FAULT}"',
        ),
    )
    outbound = inbound._replace(service=callee, caller=own, pod=(), where='direction="outbound"')
    hint = "scrape the proxies with Linkerd's relabelling, which adds `deployment` and `pod`"
    return Family("Linkerd", (inbound, outbound), hint)


def _micrometer() -> Family:
    labels = ("application", "exported_job", "app", "app_kubernetes_io_name", "service")
    own = (POD, *(By(label, ("namespace",)) for label in labels), TARGET)
    server = View(
        own,
        pod=("pod", "instance"),
        route=("uri",),
        seconds=("http_server_requests_seconds",),
        millis=("http_server_requests_milliseconds",),
        where='uri!~"/actuator.*"',
        failed=('status=~"5.."', 'outcome="SERVER_ERROR"'),
    )
    client = View(
        (By("client_name", (), "peer"), By("clientName", (), "peer")),
        own,
        seconds=("http_client_requests_seconds",),
        millis=("http_client_requests_milliseconds",),
        failed=('status=~"5..|IO_ERROR|CLIENT_ERROR"',),
    )
    return Family("Micrometer", (server, client))


def _hubble() -> Family:
    def named(side: str) -> tuple[By, ...]:
        namespace = (f"{side}_namespace",)
        workload, app = By(f"{side}_workload", namespace), By(f"{side}_app", namespace)
        return (workload, By(f"{side}_pod", namespace, "pod"), app, By(side, namespace))

    view = View(
        named("destination"),
        counter="hubble_http_requests_total",
        seconds=("hubble_http_request_duration_seconds",),
        failed=('status=~"5.."',),
    )
    services = view._replace(pod=("destination_pod",))
    edges = view._replace(caller=named("source"))
    views = (
        *(services._replace(where=f'reporter{op}"server"') for op in ("=", "!=")),
        *(edges._replace(where=f'reporter{op}"client"') for op in ("=", "!=")),
    )
    hint = (
        "give httpV2 a `labelsContext` with the source's and destination's workload and namespace"
    )
    return Family("Hubble", views, hint)


def _middleware() -> Family:
    """gRPC's interceptors. `shapes` adds the views of whatever else a server has."""
    server = View(
        SCRAPED,
        pod=INSTANCE,
        route=("grpc_method",),
        split_by=("grpc_service", *SERVICE_LABELS),
        serves="grpc_service",
    )
    views = (
        view._replace(
            counter=f"grpc_{side}_handled_total",
            seconds=(f"grpc_{side}_handling_seconds",),
            where='grpc_service!~"grpc[.].*"',  # health checks and reflection
            failed=(f'grpc_code=~"{GRPC_FAULT}"',),
            protocol="rpc",
        )
        for side, view in (
            ("server", server),
            ("client", View((By("grpc_service", (), "rpc"),), SCRAPED)),
        )
    )
    return Family("HTTP, gRPC and job middleware", tuple(views))


def _links(name: str, counter: str, caller: By, callee: By, where: str = "") -> Family:
    return Family(name, (View((callee,), (caller,), counter=counter, where=where, requests=False),))


MIDDLEWARE = _middleware()
# Each service, pod and edge is measured by the first family that has it.
FAMILIES = (
    _service_graph(),
    _opentelemetry(),
    _span_metrics(),
    _istio(),
    _linkerd(),
    _micrometer(),
    MIDDLEWARE,
    _hubble(),
    *PROXIES,
    _links(
        "Caretta",
        "caretta_links_observed",
        By("client_name", ("client_namespace",)),
        By("server_name", ("server_namespace",), "peer"),
        'client_namespace!~"node|external", server_namespace!~"node|external"',
    ),
)
