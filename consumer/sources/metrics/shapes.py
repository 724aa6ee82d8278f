"""Finds the requests in metrics that follow no standard, by the words in their names and labels."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from blamerank.consumer.sources.metrics.views import (
    INSTANCE,
    QUEUE_LABELS,
    SCRAPED,
    SERVICE_LABELS,
    By,
    View,
    without_probes,
)

_JOBS = "job|task|message|msg|event|consume|work|process|handle"
CANDIDATES = (
    f".*(seconds|duration|latency|_ms).*_count|.*(request|response|call|{_JOBS}).*(_total|_count)"
)
# The prefixes of programs that have rows of their own, or that are not part of the system.
IGNORED = (
    "(promhttp|prometheus|alertmanager|grafana|loki|tempo|thanos|cortex|otelcol|vm|vmagent|scrape"
    "|apiserver|rest_client|kube[a-z]*|etcd|workqueue|controller_runtime|storage_operation|jvm"
    "|go_(gc|sched|memstats|sql|cpu|sync|godebug)|nodejs_(active|gc)|python_gc|nginx_ingress"
    "|process|node|container|machine|net_conntrack|erlang|telemetry|probe|blackbox"
    "|[a-z]+_exporter|pg|cnpg|mysql_(global|perf|info)|redis_(commands|latency|repl|replication)"
    "|rabbitmq|kafka|coredns|haproxy|caddy|envoy|traefik|istio|hubble|traces|grpc"
    "|rpc_(server|client))[._].*"
)
_STATUS = (
    *("status_code", "code", "status", "http_status", "http_status_code", "http_code"),
    *("response_code", "statuscode", "statusCode", "status_class", "outcome", "result"),
)
_ROUTE = (
    *("route", "handler", "url_rule", "path_template", "uri", "view", "exported_endpoint", "path"),
    *("http_route", "url", "endpoint", "operation", "action", "task", "job_type"),
)
_CALLEE = (
    *("peer", "upstream", "dependency", "backend", "callee", "target_service", "target", "to"),
    *("destination", "downstream", "host", "server_address", "exported_service", "service", "url"),
)
_FAILED = "5..|(?i:.*(error|fail|timeout|exception).*)"

_TIMER = re.compile(r"(?P<stem>.*(seconds|duration|latency|_time|_ms).*)_count")
_MILLIS = re.compile(r"milli|_ms(_|$)")
_REQUEST = re.compile(r"(^|_)(http|request|response|api)")
_JOB = re.compile(rf"(^|_)({_JOBS})")
_CLIENT = re.compile(r"client|outbound|outgoing|upstream|downstream|dependency|external|backend")
_STORE = re.compile(r"(?:^|_)(db|database|sql|postgres|pg|mysql|redis|cache|mongo)_")
_FAILURES = re.compile(r"error|fail|exception")
_OTHER = re.compile(
    r"(^|_)(size|bytes|pool|wait\w*|queued?_time|retr(y|ies)|publish\w*|produced?|enqueued?|gc|loop"
    r"|lag|unknown|connect\w*|hits?|miss(es)?|ajax|streaming|usec|(micro|nano)seconds|active)(_|$)"
)


class _Metric(NamedTuple):
    name: str
    timer: str  # its name without `_count`, or empty for a counter
    status: str  # the labels that it has for these, or empty
    route: str
    callee: By | None
    is_job: bool


def views_of(job: str, metrics: Mapping[str, Collection[str]]) -> Iterator[View]:
    """What one target measures, from the labels that each of its metrics has."""
    groups: dict[tuple[By | None, bool], list[_Metric]] = {}
    for name in sorted(metrics, key=len):
        if metric := _classified(name, metrics[name], job):
            groups.setdefault((metric.callee, metric.is_job), []).append(metric)
    if (None, False) in groups:  # a server's background jobs are not its requests
        groups.pop((None, True), None)
    yield from filter(None, map(_view, groups.values()))


def _classified(name: str, labels: Collection[str], job: str) -> _Metric | None:
    # With Kubernetes, `service` and `endpoint` are the scrape's own.
    own = set(labels).difference(("service", "endpoint") if "pod" in labels else ())

    def first(choices: tuple[str, ...]) -> str:
        return next((label for label in choices if label in own), "")

    # A service may be called `backend` or `cache`, and put that before its metrics' names.
    words = name.removeprefix(f"{job.replace('-', '_')}_")
    timer, store, callee = _TIMER.fullmatch(name), _STORE.search(words), None
    is_client, is_request = _CLIENT.search(words), _REQUEST.search(words)
    if _OTHER.search(words):
        return None
    if is_client and first(_CALLEE):
        callee = By(first(_CALLEE), (), "peer")
    elif store and timer:
        callee = By(store[1], (), "store")
    elif store or is_client or not (is_request or _JOB.search(name)):
        return None
    is_job = not (callee or is_request)
    route = "" if callee else first(_ROUTE)
    return _Metric(name, timer["stem"] if timer else "", first(_STATUS), route, callee, is_job)


def _view(group: list[_Metric]) -> View | None:
    """Libraries count each request several ways. The one with a status and a route says most."""
    group = sorted(group, key=lambda it: (not it.status, not it.route))
    counters = [it for it in group if not it.timer and not _FAILURES.search(it.name)]
    failures = [it.name for it in group if not it.timer and it not in counters]
    timer = next((it for it in group if it.timer), None)
    counter = next((it for it in counters if it.status or not timer), None)
    if timer and timer.status:
        counter = None
    if (calls := counter or timer) is None:
        return None
    route = (calls.route,) if calls.route else ()
    where = without_probes(*route)
    if calls is timer and calls.status:  # under the same name, other libraries have no status
        where = ", ".join(filter(None, (f'{calls.status}!=""', where)))
    failed = f"0|{_FAILED}" if calls.callee else _FAILED
    timers = (timer.timer,) if timer else ()
    in_millis = bool(timer and _MILLIS.search(timer.timer))
    view = View(
        SCRAPED,
        pod=INSTANCE,
        route=route,
        counter=counter.name if counter else "",
        seconds=() if in_millis else timers,
        millis=timers if in_millis else (),
        where=where,
        failed=(f'{calls.status}=~"{failed}"',) if calls.status else (),
        failed_in=() if calls.status else tuple(failures[:1]),
        split_by=SERVICE_LABELS + (QUEUE_LABELS if calls.is_job else ()),
        protocol="http",
        jobs=calls.is_job,
    )
    if calls.callee:
        return view._replace(service=(calls.callee,), caller=SCRAPED, pod=(), split_by=())
    return view


def rank(view: View) -> tuple[bool, ...]:
    """Views of one metric's name may overlap. Those that ask more of a series come first."""
    return view.jobs, not (view.failed or view.failed_in), bool(view.counter), not view.route
