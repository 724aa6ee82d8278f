"""CDEvents about services, bare or inside a structured CloudEvent."""

import re
from typing import Any
from urllib.parse import unquote

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import Change, ChangeKind
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.changes.deployments import NOT_PRODUCTION
from blamerank.consumer.sources.changes.objects import Touched
from blamerank.consumer.sources.payload import fingerprint, link, mapping, moment, short, text

_TYPE = re.compile(r"dev\.cdevents\.service\.(deployed|upgraded|rolledback|removed)(\..*)?")
# A package URL: `pkg:oci/cart@sha256%3A0b31...?tag=1.8`.
_PACKAGE = re.compile(r"pkg:[^@?#]*?([^/@?#]+)(?:@([^?#]+))?([?#].*)?")


def is_cdevent(payload: Any) -> bool:
    fields = mapping(payload)
    return "specversion" in fields or isinstance(fields.get("context"), dict)


def parse_cdevent(payload: dict[str, Any], names: Names, received: float) -> list[Change]:
    """None for events of other types, as a broker sends its subscribers all of them."""
    event = payload if "context" in payload else mapping(payload.get("data"))
    context, subject = mapping(event.get("context")), mapping(event.get("subject"))
    event_type = text(context.get("type") or payload.get("type"))
    if not event_type.startswith("dev.cdevents."):
        raise InvalidEventError("expected a CDEvent, whose `context.type` begins `dev.cdevents.`")
    if not (action := _TYPE.fullmatch(event_type)):
        return []
    path = [part for part in text(subject.get("id")).split("/") if part]
    if not path:
        raise InvalidEventError("a CDEvent needs `subject.id`, which names the service")

    content = mapping(subject.get("content"))
    environment = text(mapping(content.get("environment")).get("id"))[:200]
    artifact = text(content.get("artifactId"))[:500]
    package = _PACKAGE.fullmatch(artifact)
    # Staging's `cart` must not pass for the one in production.
    elsewhere = NOT_PRODUCTION.search(environment)
    touched = Touched(names, elsewhere[0].lower() if elsewhere else None)
    if len(path) == 1:
        touched.add(path[0])
    else:  # `NAMESPACE/NAME`, or a longer path that may end in a container
        touched.guess(path[-1], package and package[1], *path[-2::-1])
    kind: ChangeKind = "rollback" if action[1] == "rolledback" else "deploy"
    identity = context.get("id") or payload.get("id") or event
    return [
        touched.change(
            ts=moment(context.get("timestamp") or payload.get("time")) or received,
            id=f"cdevent-{fingerprint(context.get('source'), identity)}",
            kind=kind,
            revision=short(unquote(package[2] or "") if package else artifact, 200),
            summary=f"{path[-1][:100]} {action[1]}" + (f" in {environment}" if environment else ""),
            url=link(context.get("source")),
            source="cdevents",
        )
    ]
