"""What a server was found to have and to lack, in words, for `ask` and `doctor`."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from blamerank.consumer.sources.metrics.api import Batch, Table, gather
from blamerank.consumer.sources.metrics.discovery import Catalogue
from blamerank.consumer.sources.metrics.families import FAMILIES
from blamerank.consumer.sources.metrics.poller import PrometheusSource
from blamerank.consumer.sources.metrics.programs import CADVISOR, KUBE_STATE, NODE_EXPORTER
from blamerank.consumer.sources.metrics.readings import Subject
from blamerank.consumer.sources.metrics.views import Family
from blamerank.consumer.text import flatten, format_duration, format_time

HOW_TO_GET_EDGES = "export client metrics, send traces, or set `topology`"
_GIVES = {
    KUBE_STATE: "restarts, conditions, rollouts and placement",
    CADVISOR: "the CPU and memory of containers",
    NODE_EXPORTER: "the CPU, pressure, memory and disks of machines",
}
_OTHER_COUNTERS = (
    '{__name__=~".*_(total|count)", __name__!~'
    '"(prometheus|promhttp|apiserver|rest_client|kube.*|etcd|alertmanager|vm|go|net)_.*"}'
)
_OWN_QUERIES = "read them with [[prometheus.queries]]"
_NAMES_SHOWN, _ENTITIES_SHOWN = 3, 25


class Check(NamedTuple):
    level: Literal["ok", "note", "warning", "problem"]
    subject: str
    finding: str
    fix: str = ""


def survey(source: PrometheusSource) -> Iterator[Check]:
    """From the source's last poll."""
    catalogue, used = source.catalogue, source.requests.used
    for family in FAMILIES:
        if any(meter.family is family for meter in catalogue.meters):
            yield _family(source, family)
    for program, entities in source.resources.used.items():
        yield Check("ok", "metrics", f"{program} found: {_GIVES.get(program) or _listed(entities)}")
    yield from _missing_exporters(source)
    yield from _unseen(source)
    if not any(used.values()):
        finding = "no request metrics, so errors and latency are unseen"
        fix = "scrape your proxy, or add a Prometheus or OpenTelemetry middleware to your services"
        yield Check("warning", "metrics", finding, fix)
    else:
        yield from _unlinked(source)


def _missing_exporters(source: PrometheusSource) -> Iterator[Check]:
    directory = source.directory
    on_kubernetes = directory.pods or any(target.pod for target in directory.targets.values())
    on_kubernetes = on_kubernetes or any(it.namespace for it in directory.reporters)
    for exporter in _GIVES if on_kubernetes else [NODE_EXPORTER]:
        if not source.catalogue.has(exporter):
            finding = f"no {exporter}, for {_GIVES[exporter]}"
            yield Check("warning", "metrics", finding, f"scrape {exporter}")


def _unseen(source: PrometheusSource) -> Iterator[Check]:
    if unread := source.last.unread:
        finding = f"scraped, but understood only as far as `up` and the process: {_listed(unread)}"
        yield Check("warning", "jobs", finding, f"if they have metrics that matter, {_OWN_QUERIES}")
    if down := source.resources.never_up:
        finding = f"not up at any time that was read, so not seen at all: {_listed(down)}"
        yield Check("warning", "jobs", finding, "see Prometheus's Targets page")


def _unlinked(source: PrometheusSource) -> Iterator[Check]:
    edges = [subject for subject in source.readings if subject.caller]
    serving = {it.service for it, kpis in source.readings.items() if "call_rate" in kpis}
    if not edges:
        finding = "no metrics name a service's callees, so there is no call graph"
        yield Check("warning", "metrics", finding, HOW_TO_GET_EDGES)
    elif alone := serving.difference(*(edge[:2] for edge in edges)):
        finding = f"no metrics say who calls, or is called by: {_listed(alone)}"
        yield Check("warning", "call graph", finding, HOW_TO_GET_EDGES)


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(flatten(name, 60) for name in sorted(names)[:_ENTITIES_SHOWN])
    more = len(names) - _ENTITIES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


def _family(source: PrometheusSource, family: Family) -> Check:
    catalogue, name = source.catalogue, family.name
    paces = [catalogue.pace(meter.metric) for meter in catalogue.meters if meter.family is family]
    interval_s = max(pace.interval_s or 0.0 for pace in paces)
    if subjects := source.requests.used.get(name):
        every = f", written every {format_duration(interval_s)}" if interval_s else ""
        return Check("ok", "metrics", f"{name} found: {_counted(subjects)}{every}")
    if name in source.requests.named:
        return Check("note", "metrics", f"{name} found, but another family measures the same")
    if name in source.requests.unnamed:
        finding = f"{name} found, but its labels name no service"
        return Check(
            "warning", "metrics", finding, family.unnamed_hint or "keep its default labels"
        )
    finding = f"{name} found, but with no recent rate: that takes two samples"
    return Check("warning", "metrics", finding, "check that it is still being written")


def _counted(subjects: Collection[Subject]) -> str:
    counts = Counter("edge" if it.caller else "instance" for it in subjects if any(it[1:]))
    services = [it.service for it in subjects if not any(it[1:])]
    parts = (f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in sorted(counts.items()))
    return "; ".join(filter(None, [_listed(services), ", ".join(parts)]))


async def why_nothing(source: PrometheusSource, at: float) -> Check:
    """The cause, when a server answers but has nothing to read at this time."""
    batch, now = Batch(source.api), time.time()
    today = Catalogue(source.config)
    if now - at > 300:
        await today.refresh(batch, now)
    if today.metrics - {"up"}:
        finding = f"has metrics now, but none at {format_time(at)}"
        return Check("problem", source.name, finding, "check the time, and the server's retention")
    targets, down, similar = await gather(
        batch.read("up", "count(up)", at),
        batch.read("up", "count(up == 0)", at),
        batch.read("names", f"group by (__name__) ({_OTHER_COUNTERS})", at),
    )
    finding = f"answers, but has none of the metrics that blamerank reads at {format_time(at)}"
    names = sorted(labels.get("__name__", "") for labels in similar.labels) if similar else []
    if source.config.match:
        fix = "check `prometheus.match`, which every series must fit"
    elif names:
        shown = ", ".join(flatten(name, 60) for name in names[:_NAMES_SHOWN])
        fix = f"it has others, such as {shown}: {_OWN_QUERIES}"
    elif _number(down):
        fix = f"{_number(down)} of its {_number(targets)} targets are down: see its Targets page"
    elif _number(targets):
        fix = "scrape your services, or any of the programs in docs/metrics.md"
    else:
        fix = "it has no scrape targets either: check the time, `prometheus.tenant` and its jobs"
    return Check("problem", source.name, finding, fix)


def _number(table: Table | None) -> int:
    return int(table.values[0, 0]) if table and table.labels else 0
