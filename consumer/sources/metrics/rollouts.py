"""Rollouts, seen as new images, new pod templates and new versions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from blamerank.consumer.events import Change
from blamerank.consumer.identity.names import Workload
from blamerank.consumer.sources.metrics.api import Grid, Table
from blamerank.consumer.sources.metrics.builds import IMAGE, Build
from blamerank.consumer.sources.metrics.directory import Directory, Recent
from blamerank.consumer.sources.metrics.homes import Homes
from blamerank.consumer.sources.metrics.kubernetes import (
    Inventory,
    grouped,
    pod_in,
    value_of,
    workload_of_replicaset,
)
from blamerank.scoring.compiled import Flags

_SCALED_UP = "kube_replicaset_spec_replicas > 0"
QUERIES = {
    "images": grouped(
        "kube_pod_container_info", "namespace", "pod", "container", "image", "image_spec"
    ),
    "replicasets": grouped(_SCALED_UP, "namespace", "replicaset"),
    "created": grouped("kube_replicaset_created > time() - 300", "namespace", "replicaset"),
    "statefulsets": grouped(
        "kube_statefulset_status_update_revision", "namespace", "statefulset", "revision"
    ),
    # Unlike a Deployment's, a DaemonSet's generation does not rise with scaling.
    "daemonsets": grouped("kube_daemonset_metadata_generation", "namespace", "daemonset"),
}
_IMAGE_WAIT_S = 30  # a new template shows before its pods' images do
_SAME_ROLLOUT_S = 120
_REMEMBERED_VERSIONS = 20
_DEFAULT_REGISTRY = re.compile(r"^(index\.)?docker\.io/(library/)?")


class _Track(NamedTuple):
    """What has versions: a container's image, a metric that states one, or a whole template."""

    workload: Workload
    container: str = ""  # or the metric
    noun: str = IMAGE
    source: str = "kubernetes"


class _Appearance(NamedTuple):
    ts: int
    track: _Track
    old: str  # empty if the track is new
    new: str
    ran_before: bool


@dataclass
class _Versions:
    running: list[str]  # when last there were any, the newest last
    past: list[str] = field(default_factory=list)


@dataclass
class _Rollout:
    seen: int
    started: float
    source: str
    images: dict[_Track, tuple[str, str]] = field(default_factory=dict)  # old, new
    template: str = ""
    back: bool = True  # all that it brings has run before
    sent: bool = False


class Rollouts:
    def __init__(self, directory: Directory, homes: Homes, inventory: Inventory) -> None:
        self._directory, self._homes, self._inventory = directory, homes, inventory
        self._versions: Recent[_Track, _Versions] = Recent()
        self._rollouts: dict[Workload, _Rollout] = {}

    def events(
        self, tables: dict[str, Table], builds: Sequence[Build], grid: Grid, since: float
    ) -> Iterator[Change]:
        """For the steps after `since`. What runs when a workload is first seen is no change."""
        self._versions.advance(grid.start)
        whole = {name: table for name, table in tables.items() if not table.partial}
        present: dict[_Track, dict[str, Flags]] = defaultdict(dict)
        for track, version, flags in self._sightings(whole):
            present[track][version] = flags | present[track].get(version, False)
        # Where Kubernetes shows the rollout, a version would only report it again.
        deployed = {self._homes.name(track.workload) for track in present} if builds else set()
        for workload, _, metric, version, running in builds:
            if self._homes.name(workload) not in deployed:
                track = _Track(workload, metric, IMAGE if metric == IMAGE else "version", "metrics")
                version, flags = _DEFAULT_REGISTRY.sub("", version), running[-len(grid.times) :]
                present[track][version] = flags | present[track].get(version, False)
        created = {
            (value_of(labels, "namespace"), labels.get("replicaset", "")): float(np.nanmax(values))
            for labels, values in (whole["created"].rows() if "created" in whole else ())
            if not np.isnan(values).all()
        }
        news: list[_Appearance] = []
        for track, versions in present.items():
            known = self._versions.get(track)
            if known and versions.keys() == set(known.running) and len(versions) == 1:
                self._versions[track] = known  # as nearly always
            else:
                news += self._follow(track, versions, grid, since)
        news.sort(key=lambda new: new.ts)
        for ts in grid.times:
            while news and news[0].ts == ts:
                _, track, old, new, back = news.pop(0)
                born = created.get((track.workload.namespace or "", new))
                if old or born:  # a workload that is new, and not just newly seen
                    self._note(track, ts, born or ts - grid.step, old, new, back)
            yield from self._due(ts)

    def _sightings(self, tables: dict[str, Table]) -> Iterator[tuple[_Track, str, Flags]]:
        for name, table in tables.items():
            for labels, values, flags in zip(
                table.labels, table.values, ~np.isnan(table.values), strict=True
            ):
                namespace = value_of(labels, "namespace") or None
                if name == "images":
                    pod, image = pod_in(labels), labels.get("image_spec") or labels.get("image")
                    if image and pod not in self._inventory.jobs:
                        track = _Track(
                            self._directory.owner(pod), value_of(labels, "container") or "-"
                        )
                        yield track, _DEFAULT_REGISTRY.sub("", image), flags
                elif name == "replicasets" and (replicaset := labels.get("replicaset")):
                    workload = Workload(workload_of_replicaset(replicaset), namespace)
                    yield _Track(workload), replicaset, flags
                elif name == "statefulsets" and "revision" in labels:
                    workload = Workload(labels.get("statefulset", ""), namespace)
                    yield _Track(workload), labels["revision"], flags
                elif name == "daemonsets":
                    track = _Track(Workload(labels.get("daemonset", ""), namespace))
                    for generation in set(values[flags].tolist()):
                        yield track, f"generation {generation:.0f}", values == generation

    def _follow(
        self, track: _Track, versions: dict[str, Flags], grid: Grid, since: float
    ) -> Iterator[_Appearance]:
        """Each version that appears on this track after `since`."""
        known = self._versions.get(track) or _Versions([])
        for column, ts in enumerate(grid.times):
            running = sorted(version for version, flags in versions.items() if flags[column])
            if ts <= since or not running:
                continue
            new = [version for version in running if version not in known.running]
            for version in new:
                old = known.running[-1] if known.running else ""
                yield _Appearance(ts, track, old, version, version in known.past)
            gone = [version for version in known.running if version not in running]
            known.past = [*known.past, *gone][-_REMEMBERED_VERSIONS:]
            known.running = [*(version for version in known.running if version in running), *new]
        self._versions[track] = known

    def _note(self, track: _Track, ts: int, started: float, old: str, new: str, back: bool) -> None:
        rollout = self._rollouts.get(track.workload)
        again = rollout and (track in rollout.images if track.container else rollout.template)
        if rollout is None or again:
            rollout = self._rollouts[track.workload] = _Rollout(ts, started, track.source)
        rollout.started, rollout.back = min(rollout.started, started), rollout.back and back
        if track.container:
            # Pods that were slow to start may still bring the first news of the image.
            rollout.sent = rollout.sent and bool(rollout.images)
            rollout.images[track] = (old, new)
        else:
            rollout.template = new

    def _due(self, ts: int) -> Iterator[Change]:
        for workload, rollout in list(self._rollouts.items()):
            if not rollout.sent and (rollout.images or ts - rollout.seen >= _IMAGE_WAIT_S):
                rollout.sent = True
                yield self._change(workload, rollout)
            if rollout.sent and ts - rollout.seen > _SAME_ROLLOUT_S:
                del self._rollouts[workload]

    def _change(self, workload: Workload, rollout: _Rollout) -> Change:
        tracks = sorted(rollout.images)
        images = [rollout.images[track] for track in tracks]
        steps = ("{} {} → {}".format(track.noun, *rollout.images[track]) for track in tracks)
        summary = "; ".join(dict.fromkeys(steps))
        suffix = ":image" if images else ""
        return Change(
            float(rollout.seen),
            f"rollout:{workload.namespace}/{workload.name}:{rollout.seen}{suffix}",
            "rollback" if rollout.back else "deploy",
            (self._homes.name(workload),),
            revision=images[0][1] if images else None,
            summary=summary or f"new pod template {rollout.template}",
            started_at=min(rollout.started, rollout.seen),
            source=rollout.source,
        )
