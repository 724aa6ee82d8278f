"""How a program's KPIs are described, and turned into queries."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from blamerank.consumer.events import EntityKind
from blamerank.consumer.sources.metrics.dialect import metrics_in, narrowed, spelt
from blamerank.consumer.sources.metrics.views import QUEUE_LABELS

# In place of a KPI: when a process started, which gives `restarts`; and where a program listens.
STARTED, ADDRESS = "started", "address"
NODE_LABELS = ("node", "kubernetes_node", "kubernetes_io_hostname")
COMPOSE_LABELS = (
    "container_label_com_docker_compose_service",
    "container_label_com_docker_swarm_service_name",
)
BACKEND_LABELS = ("proxy", "backend", "exported_service", "service", "upstream")
SERVER_LABELS = ("server", "url", "upstream")

# Whose a series is. A `process` is a target that is not an exporter.
About = Literal["target", "process", "pod", "container", "node", "backend", "queue", "probe"]
_TARGET = ("job", "instance")
BY: dict[About, str] = {
    "target": ", ".join(_TARGET),
    "process": ", ".join(_TARGET),
    "pod": f"{spelt('namespace', 'pod')}, node",
    "container": ", ".join([*COMPOSE_LABELS, "name"]),
    "node": ", ".join(["instance", *NODE_LABELS]),
    "backend": ", ".join(dict.fromkeys([*_TARGET, *BACKEND_LABELS, *SERVER_LABELS])),
    "queue": ", ".join([*_TARGET, *QUEUE_LABELS]),
    "probe": ", ".join([*_TARGET, "target"]),
}
_RANGED = re.compile(r"\((\w+(\{[^}]*\})?)\[\$w\]")


class Gauge(NamedTuple):
    """One query. It is asked if the server has its first metric; or `up`, if it names none."""

    program: str
    about: About
    kpi: str
    template: str  # `$by` stands for the labels that say whose it is, `$w` for the rate window

    @property
    def metric(self) -> str:
        return next(iter(metrics_in(self.template)), "")

    @property
    def counter(self) -> str:
        """The selector of which it takes a rate, if it does."""
        found = _RANGED.search(self.template)
        return found[1] if found else ""

    @property
    def by(self) -> list[str]:
        return BY[self.about].split(", ")

    def query(self, window_s: int, *matchers: str) -> str:
        text = _with_place(self.template) if matchers else self.template
        text = text.replace("$by", f"by ({BY[self.about]})").replace("$w", f"{window_s}s")
        return text.replace("$only", ", ".join(matchers))


@lru_cache
def _with_place(template: str) -> str:
    return narrowed(template, "$only")


class Program(NamedTuple):
    name: str
    kpis: tuple[tuple[str, str], ...]  # each with its expression; by default the highest counts
    about: About = "target"
    marker: str = ""  # a metric that shows a target to be this program; `…_up` if it may be down
    exporter: bool = False  # the target is another process than the one that it speaks of
    kind: EntityKind = "service"
    called: str = ""  # its default name, then the other words and ports that clients know it by

    @property
    def gauges(self) -> list[Gauge]:
        return [Gauge(self.name, self.about, kpi, _aggregated(text)) for kpi, text in self.kpis]


def _aggregated(text: str) -> str:
    return text if " by " in text or "$by" in text else f"max $by ({text})"
