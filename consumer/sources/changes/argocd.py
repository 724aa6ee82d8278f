"""A finished sync of Argo CD: an Application, whole or as `deploy/argocd` sends it."""

from typing import Any

from blamerank.consumer.events import Change
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.changes.objects import Applied, Touched, by_namespace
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
    found = by_namespace(map(_applied, filter(_was_changed, resources)), names)
    if not resources and phase == "Succeeded":  # only the application's name is left to go by
        destination = mapping(mapping(payload.get("spec")).get("destination"))
        touched = Touched(names, short(destination.get("namespace"), 63))
        touched.guess_release(name)
        found = [("deploy", touched)]

    started, ts = moment(state.get("startedAt")), moment(state.get("finishedAt")) or received
    revision = short(result.get("revision") or [*items(result.get("revisions")), ""][0], 200)
    return [
        touched.change(
            ts=ts,
            id=f"argocd-{fingerprint(name, started, revision, phase, touched.namespace)}",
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


def _was_changed(resource: dict[str, Any]) -> bool:
    """A sync lists every resource of the application, with `kubectl`'s word for each."""
    skipped = resource.get("status") in ("SyncFailed", "PruneSkipped")
    unchanged = text(resource.get("message")).endswith("unchanged")
    return bool(text(resource.get("name"))) and not (skipped or unchanged)


def _applied(resource: dict[str, Any]) -> Applied:
    namespace = short(resource.get("namespace"), 63)
    return Applied(text(resource.get("kind")), namespace, text(resource.get("name")))
