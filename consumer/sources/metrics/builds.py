"""The versions that run, as programs state them and as cAdvisor sees their images."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.metrics import labelling
from blamerank.consumer.sources.metrics.api import Table
from blamerank.consumer.sources.metrics.directory import Directory, TargetKey
from blamerank.consumer.sources.metrics.gauges import COMPOSE_LABELS
from blamerank.consumer.sources.metrics.programs import IN_DOCKER
from blamerank.consumer.sources.metrics.targets import key_of
from blamerank.consumer.sources.metrics.views import K8S, SCRAPED, By
from blamerank.scoring.compiled import Flags

NAME, IMAGE = "build information", "image"
METRICS = ".*build_info|.*version_info|(app|application|service|target)_info|app_version"
_VERSION = ("service_version", "version", "app_version", "release", "tag", "rabbitmq_version")
_REVISION = ("revision", "commit", "git_commit", "git_sha", "sha", "vcs_ref_head_revision")
_REVISION_SHOWN = 12
_OWN = (By("service_name", K8S), *SCRAPED)
_WHOSE = ("service_name", "namespace", "pod", *labelling.TARGET_LABELS, *K8S, *COMPOSE_LABELS)
_BY = ", ".join(["__name__", *_WHOSE, "name", *_VERSION, *_REVISION, IMAGE])
# The versions of runtimes and exporters are not those of the service.
QUERY = (
    f'group by ({_BY}) ({{__name__=~"{METRICS}", __name__!~"(go|nodejs|.*exporter)_.*"}}'
    f" or container_start_time_seconds{IN_DOCKER})"
)


class Build(NamedTuple):
    workload: Workload
    process: TargetKey  # a target, or a container's name
    metric: str  # that states it, or `IMAGE`
    version: str
    running: Flags  # at each time of the grid


def builds_in(directory: Directory, table: Table | None) -> Iterator[Build]:
    for labels, values in table.rows() if table else ():
        running = ~np.isnan(values)
        if labels.get("__name__") == "container_start_time_seconds":
            workload = labelling.of_container(directory, labels)
            yield Build(workload, ("", labels["name"]), IMAGE, labels[IMAGE], running)
            continue
        version = labelling.first_label(labels, _VERSION)
        revision = labelling.first_label(labels, _REVISION)[:_REVISION_SHOWN]
        if labels.get("service_name", "").startswith("unknown_service"):
            del labels["service_name"]
        if (version or revision) and (party := labelling.identify(directory, labels, _OWN)):
            version = f"{version} ({revision})" if version and revision else version or revision
            yield Build(party.workload, key_of(labels), labels["__name__"], version, running)


def upgrades(builds: Iterable[Build]) -> dict[TargetKey, Flags]:
    """For each process whose version changed: at which times it runs another than before."""
    tracks: dict[tuple[TargetKey, str], list[Flags]] = defaultdict(list)
    for build in builds:
        tracks[build.process, build.metric].append(build.running)
    changed = {}
    for (process, _), versions in tracks.items():
        if len(versions) > 1:
            # While an old version lingers beside a new one, the new one counts.
            running = np.array(sorted(versions, key=lambda flags: -int(flags.argmax())))
            seen = np.flatnonzero(running.any(axis=0))
            changed[process] = np.zeros(running.shape[1], np.bool_)
            changed[process][seen[1:]] = np.diff(running.argmax(axis=0)[seen]) != 0
    return changed
