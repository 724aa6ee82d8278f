"""Events of Flux's notification-controller. Only those that changed the cluster count."""

import re
from typing import Any

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import Change, ChangeKind
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.identity.names import TOOL_NAMESPACES
from blamerank.consumer.sources.changes.objects import Applied, Touched, by_namespace
from blamerank.consumer.sources.payload import fingerprint, mapping, moment, short, text, texts

# Helm reports only after it has waited for the new pods, by default for up to this long.
_HELM_WAIT_S = 300.0

_APPLIED = re.compile(
    r"^[ \t]*(\w+)/(?:([^/\s]+)/)?([^/\s]+) (?:configured|created|deleted)[ \t\r]*$", re.M
)
_HELM_REASON = re.compile(
    r"(install|upgrade|rollback|uninstall)(succeeded|failed)|drift(corrected)"
)
_OLD_HELM_MESSAGE = re.compile(r"helm (install|upgrade|rollback|uninstall) (succeeded|failed)")
_RELEASE = re.compile(r"release ([a-z0-9-]+)/([a-z0-9][a-z0-9-]*)")
_CHART = re.compile(r"with chart ([\w.-]+)@")
_COMMIT = re.compile(r"(?:sha1:|/)([0-9a-f]{7,64})$")
_HELM_KINDS: dict[str | None, ChangeKind] = {"rollback": "rollback", None: "config"}


def is_flux(value: Any) -> bool:
    return isinstance(value, dict) and "involvedObject" in value


def parse_flux(payload: Any, names: Names, received: float | None) -> list[Change]:
    """One change per namespace touched; none for a reconcile that changed nothing."""
    subject = texts(mapping(payload).get("involvedObject"))
    if "kind" not in subject:
        raise InvalidEventError("expected a Flux event, with `involvedObject.kind`")
    reason, message = text(payload.get("reason")), text(payload.get("message"))
    is_helm = subject["kind"] == "HelmRelease"
    if is_helm:
        found = _helm_action(subject, reason, message, names)
    elif subject["kind"] == "Kustomization":
        # The reason is no guide: a deleted Kustomization prunes under `ReconciliationSucceeded`.
        lines = _APPLIED.findall(message)
        found = by_namespace((Applied(kind, ns or None, name) for kind, ns, name in lines), names)
    else:  # sources fetch, and deploy nothing
        return []
    if not found:
        return []

    ts = moment(payload.get("timestamp")) or received
    if ts is None:
        raise InvalidEventError("a Flux event outside a stream needs `timestamp`")
    # Older documentation prefixes the keys with the controller's API group.
    metadata = {key.split("/")[-1]: value for key, value in texts(payload.get("metadata")).items()}
    revision = metadata.get("originRevision") or metadata.get("revision")
    identity = fingerprint(
        sorted(subject.items()), reason, message, revision, payload.get("timestamp")
    )
    if revision and (commit := _COMMIT.search(revision)):
        revision = commit[1]
    return [
        touched.change(
            ts=ts,
            id=f"flux-{fingerprint(identity, touched.namespace)}",
            kind=kind,
            revision=short(revision, 200),
            summary=short(metadata.get("summary") or message, 300),
            failed=payload.get("severity") == "error" or reason.endswith("Failed"),
            started_at=max(ts - _HELM_WAIT_S, 0.0) if is_helm and kind != "config" else None,
            source="helm" if is_helm else "flux",
        )
        for kind, touched in found
    ]


def _helm_action(
    subject: dict[str, str], reason: str, message: str, names: Names
) -> list[tuple[ChangeKind, Touched]]:
    action = _HELM_REASON.fullmatch(reason.lower())
    if reason in ("info", "error"):
        action = _OLD_HELM_MESSAGE.match(message.lower())
    if action is None or "name" not in subject:
        return []
    name, namespace = subject["name"], subject.get("namespace")
    chart = _CHART.search(message)
    if release := _RELEASE.search(message):
        touched = Touched(names, release[1])
        # With `targetNamespace`, the default release name is `TARGET-NAME`.
        real = name if release[2] == f"{release[1]}-{name}" else release[2]
        with_chart = chart and f"{release[2]}-{chart[1]}"
        touched.guess(real, release[2], with_chart, name, f"{release[2]}-*", chart and chart[1])
    else:
        touched = Touched(names, None if namespace in TOOL_NAMESPACES else namespace)
        touched.guess_release(name)
    return [(_HELM_KINDS.get(action[1], "deploy"), touched)]
