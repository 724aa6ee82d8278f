"""The user's own queries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from blamerank.consumer.events import KpiMeaning
from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.config import QueryConfig
from blamerank.consumer.sources.metrics.api import Labels, Table
from blamerank.consumer.sources.metrics.directory import Directory, Pod
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.readings import Reading, Readings, Subject, rolled_up
from blamerank.consumer.sources.metrics.targets import key_of
from blamerank.consumer.text import flatten
from blamerank.scoring.compiled import Floats
from blamerank.scoring.signals import kind_of

OWN_QUERY = "your query for"
# The engine takes durations in seconds and shares from 0 to 1.
_CONVERTED = {"ms": ("s", 0.001), "%": ("ratio", 0.01), "percent": ("ratio", 0.01)}
_LABELS_SHOWN = 6


def meanings(queries: Sequence[QueryConfig]) -> dict[str, KpiMeaning]:
    return {
        query.kpi: KpiMeaning(query.role, _CONVERTED.get(query.unit or "", [query.unit])[0])
        for query in queries
        if query.role or query.unit
    }


def rows(
    directory: Directory, query: QueryConfig, table: Table
) -> Iterator[tuple[Workload, Workload | None, Labels, Floats]]:
    """The service, the caller if the query has one, and the labels and values of each series."""
    jobs = {job: it.workload for (job, _), it in directory.targets.items() if it.whole_job}

    def named(label: str, labels: Labels) -> Workload:
        name, namespace = labels[label], labels.get("namespace")
        if label == "pod":
            return directory.owner(Pod(name, namespace))
        if label == "instance" and not directory.has_alias(name):
            return directory.find(name, namespace)
        return (label == "job" and jobs.get(name)) or Workload(name, namespace)

    for labels, values in table.rows():
        if all(map(labels.get, filter(None, (query.service_label, query.caller_label)))):
            caller = named(query.caller_label, labels) if query.caller_label else None
            yield named(query.service_label, labels), caller, labels, values


def add(
    readings: Readings, directory: Directory, homes: Homes, query: QueryConfig, table: Table
) -> None:
    """They replace a built-in KPI of the same name. Of several series, the largest counts."""
    unit, factor = _CONVERTED.get(query.unit or "", (query.unit, 1.0))
    largest: dict[Subject, Floats] = {}
    for service, caller, labels, values in rows(directory, query, table):
        subject = Subject(homes.name(service), homes.name(caller) if caller else "")
        if not caller and (instance := labels.get(query.instance_label or "")):
            subject = _instance(directory, subject, instance, labels)
        largest[subject] = np.fmax(values * factor, largest.get(subject, values * factor))
    instances: dict[Subject, list[Floats]] = defaultdict(list)
    for subject, values in largest.items():
        if subject.instance:
            instances[Subject(subject.service)].append(values)
    kind = kind_of(query.kpi, query.role, unit)
    wholes = {subject: rolled_up(kind, own) for subject, own in instances.items()}
    for subject, values in (wholes | largest).items():
        reading = Reading(values, partial(str, query.query), ours=False)
        readings.setdefault(subject, {})[query.kpi] = reading


def _instance(directory: Directory, whole: Subject, name: str, labels: Labels) -> Subject:
    """Under the name and node that the built-in KPIs give it."""
    if pod := directory.pod(name, labels.get("namespace")):
        return whole._replace(instance=pod.name, node=directory.pods[pod])
    targets = (it for (_, instance), it in directory.targets.items() if instance == name)
    target = directory.targets.get((key_of(labels)[0], name)) or next(targets, None)
    if target and target.instance:
        return whole._replace(instance=target.instance, node=target.node)
    return whole._replace(instance=name)


def complaint(query: QueryConfig, table: Table) -> str | None:
    """Why a reply is of no use, or of less than was meant."""
    if not table.labels:
        return f"{OWN_QUERY} {query.kpi} returns nothing"
    for label in filter(None, (query.service_label, query.caller_label, query.instance_label)):
        if not any(label in labels for labels in table.labels):
            has = sorted(table.labels[0].keys() - {"__name__"})[:_LABELS_SHOWN]
            shown = flatten(", ".join(has), 120) or "none"
            return f"{OWN_QUERY} {query.kpi} lacks the label `{label}`; it has {shown}"
    return None
