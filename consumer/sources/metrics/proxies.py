"""The families of proxies and DNS servers. A proxy measures its backends, and is their caller."""

from blamerank.consumer.sources.metrics.views import INSTANCE, POD, TARGET, By, Family, View

_HTTP = 'code=~"5.."'


def _caller(name: str) -> tuple[By, ...]:
    return POD, TARGET, By(name, (), "constant")


def _backends(view: View, caller: tuple[By, ...]) -> tuple[View, View]:
    return view, view._replace(caller=caller)


def _named(*labels: str) -> tuple[By, ...]:
    return tuple(By(label, (), "backend") for label in labels)


def _ingress_nginx() -> Family:
    namespace = ("exported_namespace", "namespace")
    view = View(
        (By("exported_service", namespace, "peer"), By("service", namespace, "peer")),
        counter="nginx_ingress_controller_requests",
        seconds=("nginx_ingress_controller_request_duration_seconds",),
        where='ingress!=""',
        failed=('status=~"5.."',),
    )
    pod = By("controller_pod", ("controller_namespace",), "pod")
    return Family("ingress-nginx", _backends(view, (pod, By("ingress-nginx", (), "constant"))))


def _traefik() -> Family:
    def of(view: View, part: str) -> View:
        return view._replace(
            counter=f"traefik_{part}_requests_total",
            seconds=(f"traefik_{part}_request_duration_seconds",),
            failed=(_HTTP,),
        )

    itself = _caller("traefik")
    own = View(itself, pod=INSTANCE, where='entrypoint!~"metrics|traefik"')
    backend = View(_named("exported_service", "service"), where='service!~".*@internal"')
    return Family("Traefik", (of(own, "entrypoint"), *_backends(of(backend, "service"), itself)))


def _haproxy() -> Family:
    """Its own exporter says `proxy`; the older haproxy_exporter `frontend` and `backend`."""
    itself, labels = _caller("haproxy"), ("proxy", "frontend", "backend")
    where = ", ".join(f'{label}!~"stats|metrics|prometheus"' for label in labels)
    own = View(
        itself,
        pod=INSTANCE,
        counter="haproxy_frontend_http_responses_total",
        where=where,
        failed=(_HTTP,),
    )
    backend = own._replace(
        service=_named("proxy", "backend"),
        pod=(),
        counter="haproxy_backend_http_responses_total",
        mean=tuple(f"haproxy_backend_{it}response_time_average_seconds" for it in ("", "http_")),
    )
    tcp = View(
        backend.service,
        itself,
        counter="haproxy_backend_sessions_total",
        where=where,
        failed_in=("haproxy_backend_connection_errors_total",),
        requests=False,
    )
    return Family("HAProxy", (own, *_backends(backend, itself), tcp))


def _caddy() -> Family:
    """It counts a request once for each handler, so only the outermost or the last is read."""
    view = View(
        _caller("caddy"),
        pod=INSTANCE,
        route=("host",),
        seconds=("caddy_http_request_duration_seconds",),
        failed=(_HTTP,),
    )
    handlers = ("subroute", "reverse_proxy|file_server|static_response")
    return Family("Caddy", tuple(view._replace(where=f'handler=~"{it}"') for it in handlers))


def _envoy() -> Family:
    view = View(
        _named("envoy_cluster_name"),
        counter="envoy_cluster_upstream_rq_xx",
        millis=("envoy_cluster_upstream_rq_time",),
        where='envoy_cluster_name!~"xds.*|sds.*|prometheus_stats|agent|contour|envoy.admin"',
        failed=('envoy_response_code_class="5"',),
    )
    return Family("Envoy", _backends(view, _caller("envoy")))


def _coredns() -> Family:
    view = View(
        _caller("coredns"),
        pod=INSTANCE,
        counter="coredns_dns_responses_total",
        seconds=("coredns_dns_request_duration_seconds",),
        failed=('rcode=~"SERVFAIL|REFUSED"',),
    )
    timers = tuple(f"coredns_{it}_request_duration_seconds" for it in ("proxy", "forward"))
    upstream = View((By("to", (), "peer"),), view.service, seconds=timers, failed=view.failed)
    return Family("CoreDNS", (view, upstream))


PROXIES = (_ingress_nginx(), _traefik(), _haproxy(), _caddy(), _envoy(), _coredns())
