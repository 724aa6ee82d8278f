"""What `/hooks/change` takes: our own `change` event, or any format that is told by its shape."""

from typing import Any

from msgspec.structs import replace

from blamerank.consumer.errors import InvalidEventError
from blamerank.consumer.events import Change, parse_event
from blamerank.consumer.identity.aliases import Names
from blamerank.consumer.sources.changes.argocd import is_application, parse_application
from blamerank.consumer.sources.changes.cdevents import is_cdevent, parse_cdevent
from blamerank.consumer.sources.changes.deployments import is_deployment, parse_deployment
from blamerank.consumer.sources.changes.flux import is_flux, parse_flux
from blamerank.consumer.sources.config import GitConfig
from blamerank.consumer.sources.payload import fingerprint, link, short, text

_MAX_CHANGES = 1000
_SHAPES = (
    'expected a change such as {"service": "cart", "revision": "9f2c1ab"}, a CDEvent,'
    " an Argo CD Application, or a GitHub deployment"
)


def parse_changes(payload: Any, config: GitConfig, names: Names, received: float) -> list[Change]:
    reports = payload if isinstance(payload, list) else [payload]
    if len(reports) > _MAX_CHANGES:
        raise InvalidEventError(f"{len(reports):,} changes are over the limit of {_MAX_CHANGES:,}")
    return [change for report in reports for change in _parse(report, config, names, received)]


def _parse(report: Any, config: GitConfig, names: Names, received: float) -> list[Change]:
    if not isinstance(report, dict):
        raise InvalidEventError(_SHAPES)
    if "service" in report or "services" in report:
        return [_native(report, names, received)]
    if is_cdevent(report):
        return parse_cdevent(report, names, received)
    if is_application(report):
        return parse_application(report, names, received)
    if is_deployment(report):
        return parse_deployment(report, config, names, received)
    if is_flux(report):
        return parse_flux(report, names, received)
    if "zen" in report:  # GitHub's ping
        return []
    raise InvalidEventError(_SHAPES)


def _native(report: dict[str, Any], names: Names, received: float) -> Change:
    """Only the service is needed. An empty field counts as missing: CI variables often are."""
    fields = {key: value for key, value in report.items() if value not in ("", None)}
    if text(fields.setdefault("type", "change")).lower() != "change":
        raise InvalidEventError("this hook takes only events of the type `change`")
    services = fields.get("services", fields.get("service"))
    if services is None:
        raise InvalidEventError("`service` is empty")
    if isinstance(services, str):
        services = services.replace(",", " ").split() if "," in services else [services.strip()]
    defaults = {
        # The same body within the same minute is a retry.
        "id": f"change-{fingerprint(report, fields.get('ts') or received // 60)}",
        "ts": received,
        "kind": "deploy",
        "source": "hook",
    }
    change = parse_event(defaults | fields | {"services": services})
    assert isinstance(change, Change)
    spelt = {names.resolve(name, change.namespace).name for name in change.services}
    return replace(
        change,
        services=tuple(sorted(spelt)),
        guesses=(),  # so that `CartService` still finds a known `cart`
        revision=short(change.revision, 200),
        summary=short(change.summary),
        url=link(change.url),
        author=short(change.author, 200),
    )
