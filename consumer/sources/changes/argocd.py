"""A sync of Argo CD: an Application, whole or as `deploy/argocd` sends it."""

import re
from typing import Any

from blamerank.consumer.events import Change
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.changes.objects import WORKLOADS, Applied, Touched, by_namespace
from blamerank.consumer.sources.payload import (
    fingerprint,
    items,
    link,
    mapping,
    moment,
    short,
    text,
)

_FAILED = ("Failed", "Error")
# What `kubectl` said of a resource. Its warnings may follow.
_CHANGED = re.compile(r"/\S+ (configured|created|replaced|pruned)\b|^pruned")
_UNCHANGED = re.compile(r"/\S+ unchanged\b")


def is_application(payload: Any) -> bool:
    fields = mapping(payload)
    # Objects that Argo CD's templates see may lack their `kind`.
    return fields.get("kind") == "Application" or "operationState" in mapping(fields.get("status"))


def parse_application(payload: dict[str, Any], names: Names, received: float) -> list[Change]:
    """One change per namespace touched; none for a sync that changed nothing."""
    name = text(mapping(payload.get("metadata")).get("name"))[:253]
    state = mapping(mapping(payload.get("status")).get("operationState"))
    operation, result = mapping(state.get("operation")), mapping(state.get("syncResult"))
    phase = text(state.get("phase"))
    if not phase or mapping(operation.get("sync")).get("dryRun"):
        return []
    resources = [mapping(resource) for resource in items(result.get("resources"))]
    destination = mapping(mapping(payload.get("spec")).get("destination"))
    whole = Touched(names, short(destination.get("namespace"), 63))
    changed = _changed(resources)
    found = by_namespace(map(_applied, changed or ()), names)
    if changed is None:  # the engine falls back on the services that the commit touched
        found = [("deploy", whole)]
    if not resources and phase == "Succeeded":  # only the application's name is left to go by
        whole.guess_release(name)
        found = [("deploy", whole)]

    started, ts = moment(state.get("startedAt")), moment(state.get("finishedAt")) or received
    revision = short(result.get("revision") or [*items(result.get("revisions")), ""][0], 200)
    stage = (phase, len(resources)) if phase == "Running" else phase  # each wave is reported
    return [
        touched.change(
            ts=ts,
            id=f"argocd-{fingerprint(name, started, revision, stage, touched.namespace)}",
            kind=kind,
            revision=revision,
            summary=f"Argo CD sync of {name}: {text(state.get('message')) or phase}"[:300],
            url=link(payload.get("url")),
            author=short(mapping(operation.get("initiatedBy")).get("username"), 200),
            failed=phase in _FAILED,
            started_at=started if started and started < ts else None,
            source="argocd",
        )
        for kind, touched in found
    ]


def _changed(resources: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
    """A sync lists every resource of the application. None if it does not show which changed.

    Server-side apply says the same of all, and waves replace `kubectl`'s word with a health text.
    """
    changed, unsaid = [], []
    for resource in resources:
        message, status = text(resource.get("message")), resource.get("status")
        if not text(resource.get("name")) or status in ("SyncFailed", "PruneSkipped"):
            continue
        if _UNCHANGED.search(message):
            continue
        if _CHANGED.search(message) or resource.get("hookPhase") == "Failed":
            changed.append(resource)
        else:
            unsaid.append(resource)
    if any(not resource.get("hookType") for resource in changed):  # hooks run at every sync
        return changed
    workloads = sum(text(resource.get("kind")) in WORKLOADS for resource in unsaid)
    return None if workloads > 1 else changed + unsaid


def _applied(resource: dict[str, Any]) -> Applied:
    namespace = short(resource.get("namespace"), 63)
    return Applied(text(resource.get("kind")), namespace, text(resource.get("name")))
