"""What the source tells the engine beside its samples: what its entities are, and what it lacks."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from blamerank.consumer.events import MAX_NAME_CHARS, EntityKind, KpiMeaning
from blamerank.consumer.identity.hosts import normal_address
from blamerank.consumer.identity.names import as_node
from blamerank.consumer.sources.config import PrometheusConfig
from blamerank.consumer.sources.metrics import custom
from blamerank.consumer.sources.metrics.backends import find_backend
from blamerank.consumer.sources.metrics.directory import Directory
from blamerank.consumer.sources.metrics.discovery import Catalogue
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.programs import GAUGES
from blamerank.consumer.sources.metrics.readings import Readings, Subject
from blamerank.consumer.text import flatten

MIXED = "it holds several values of"
# They watch or run the system, and nobody expects their requests in a lead.
_TOOLS = re.compile(
    r"(^|[-_/])(prometheus|alertmanager|grafana|loki|promtail|alloy|tempo|jaeger|mimir|thanos|vmagent"
    r"|victoria\w*|pushgateway|(otel|opentelemetry)-?col\w*|blackbox|cadvisor|kube\w*|apiserver|etcd"
    r"|blamerank)($|[-_/])",
    re.I,
)
_OF_ANY_PROCESS = {"up", "restarts", "healthy", "ready", "cpu_throttled", "memory_limit"}.union(
    gauge.kpi for gauge in GAUGES if gauge.about == "process"
)
_MOST_UNREAD, _VALUES_SHOWN = 100, 4
_REPEAT_S = 3600


def unread_jobs(
    directory: Directory, homes: Homes, catalogue: Catalogue, readings: Readings
) -> tuple[str, ...]:
    """The jobs that answer, but of which only `up` and the process are understood."""
    unread, understood = set(), set(catalogue.jobs)
    for (job, _), target in directory.targets.items():
        own = readings.get(Subject(homes.name(target.workload)), {})
        if (target.program and target.program.kpis) or own.keys() - _OF_ANY_PROCESS:
            understood.add(job)
        elif own and not _TOOLS.search(job):
            unread.add(job[:MAX_NAME_CHARS])
    return tuple(sorted(unread - understood)[:_MOST_UNREAD])


def mixed_warnings(catalogue: Catalogue) -> Iterator[str]:
    for label, values in sorted(catalogue.mixed.items()):
        shown = [flatten(value, 40) for value in sorted(values)[:_VALUES_SHOWN]]
        yield (
            f"{MIXED} `{label}` ({', '.join(shown)}), whose services may be mixed up;"
            f' pick one with `prometheus.match = {{{label} = "{shown[0]}"}}`'
        )


class News:
    """Gives each kind, address and meaning once an hour, and whenever it changes."""

    def __init__(self, directory: Directory, homes: Homes) -> None:
        self._directory, self._homes, self._hour = directory, homes, 0
        self._told: dict[tuple[str, str], object] = {}

    def since_last(
        self, config: PrometheusConfig, probed: Mapping[str, str], now: int
    ) -> tuple[dict[str, EntityKind] | None, dict[str, str] | None, dict[str, KpiMeaning] | None]:
        if now // _REPEAT_S != self._hour:
            self._hour, self._told = now // _REPEAT_S, {}
        kinds = {self._homes.name(it): kind for it, kind in self._directory.kinds.items()}
        addresses = {normal_address(address): name for address, name in probed.items()}
        return (
            self._new("kind", kinds),
            self._new("address", addresses | self._addresses()),
            self._new("kpi", custom.meanings(config.queries)),
        )

    def _addresses(self) -> dict[str, str]:
        directory, name = self._directory, self._homes.name
        jobs = {job: it.workload for (job, _), it in directory.targets.items() if it.whole_job}
        return {
            **{job: name(workload) for job, workload in jobs.items() if job != name(workload)},
            **{backend: name(find_backend(directory, backend)) for backend in directory.servers},
            **{host: name(it) for host, it in (directory.hosts | directory.ports).items()},
            **{
                address: as_node(node)
                for address, node in directory.nodes.items()
                if address != node
            },
            **{ip: name(directory.owner(pod)) for ip, pod in directory.pod_ips.items()},
            **{address: name(directory.behind(it)) for address, it in directory.addresses.items()},
        }

    def _new(self, what: str, known: Mapping[str, Any]) -> dict[str, Any] | None:
        new = {
            key: value
            for key, value in sorted(known.items())
            if self._told.get((what, key)) != value and 0 < len(key) <= MAX_NAME_CHARS
        }
        self._told |= {(what, key): value for key, value in new.items()}
        return new or None
