"""The user's own queries."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.config import QueryConfig
from blamerank.consumer.sources.metrics.api import Table
from blamerank.consumer.sources.metrics.directory import Directory, Pod
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.readings import Reading, Readings, Subject
from blamerank.scoring.compiled import Floats


def rows(
    directory: Directory, query: QueryConfig, table: Table
) -> Iterator[tuple[Workload, Workload | None, Floats]]:
    """The service, the caller if the query has one, and the values of each series."""
    for labels, values in table.rows():
        namespace = labels.get("namespace")
        name, caller = labels.get(query.service_label), labels.get(query.caller_label or "")
        if not name or (query.caller_label and not caller):
            continue
        if query.service_label == "pod":
            service = directory.owner(Pod(name, namespace))
        else:
            service = Workload(name, namespace)
        yield service, Workload(caller, namespace) if caller else None, values


def add(
    readings: Readings, directory: Directory, homes: Homes, query: QueryConfig, table: Table
) -> None:
    """They replace a built-in KPI of the same name. Of several series, the largest counts."""
    largest: dict[Subject, Floats] = {}
    for service, caller, values in rows(directory, query, table):
        subject = Subject(homes.name(service), homes.name(caller) if caller else "")
        largest[subject] = np.fmax(values, largest.get(subject, values))
    for subject, values in largest.items():
        readings.setdefault(subject, {})[query.kpi] = Reading(values, partial(str, query.query))
