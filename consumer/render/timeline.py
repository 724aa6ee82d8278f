"""What happened in an incident, in order."""

from collections.abc import Iterator
from typing import NamedTuple

from blamerank.consumer.incident_view import (
    IncidentView,
    is_investigation,
    suspects_of,
    verdict_history,
)
from blamerank.consumer.render.wording import began
from blamerank.consumer.text import format_names

_ALERTS_SHOWN = 10
_BRIEF_S = 30.0  # a rollout that takes no longer is one entry, at its start
_CLOSED: dict[str | None, str] = {
    "resolved": "Every alert had resolved.",
    "silent": "Its alerts were no longer heard of, but did not say that they had resolved.",
    "limit": "Too many incidents were open at once. Its alerts may still be firing.",
}


class Entry(NamedTuple):
    """`kind` is that of a chart's mark, or empty. `detail` and `url` are outside text."""

    ts: float
    kind: str
    what: str
    detail: str | None = None
    url: str | None = None


def timeline(view: IncidentView) -> list[Entry]:
    if is_investigation(view):
        entries = [*_causes(view), Entry(view["opened"], "alert", "The moment asked about")]
    else:
        entries = [*_causes(view), *_alerts(view), *_outcome(view)]
    return sorted(entries, key=lambda entry: entry.ts)


def _causes(view: IncidentView) -> Iterator[Entry]:
    for change in view["changes"]:
        kind, services = change["kind"], change["services"]
        what = "Config change" if kind == "config" else kind.capitalize()
        what += f" of {format_names(services, 5) or 'the cluster'}"
        ts = began(change)
        if change["ts"] - ts > _BRIEF_S:
            yield Entry(ts, kind, f"{what} began")
            ts = change["ts"]
        what += " failed" if change.get("failed") else ""
        yield Entry(ts, kind, what, change.get("summary"), change.get("url"))
    lead = view["lead"]
    if lead["onset"] is not None:
        yield Entry(lead["onset"], "onset", "Onset")
    for suspect in suspects_of(lead)[:1]:
        for condition in suspect.get("conditions", [])[:2]:
            what = f"{suspect['service']}: {condition['reason']}"
            yield Entry(condition["since"], "onset", what)
            if "ended" in condition and "restarts" not in condition:
                yield Entry(condition["ended"], "", f"{what} ended")


def _alerts(view: IncidentView) -> Iterator[Entry]:
    alerts = view["alerts"]
    for alert in alerts[:_ALERTS_SHOWN]:
        what = alert["name"] + (f" on {alert['service']}" if alert["service"] else "")
        yield Entry(alert["ts"], "alert", f"{what} fired", alert["summary"])
        if alert["resolved"] is not None:
            yield Entry(alert["resolved"], "", f"{what} resolved")
    if len(alerts) > _ALERTS_SHOWN:
        more = view["alert_count"] - _ALERTS_SHOWN
        yield Entry(alerts[_ALERTS_SHOWN]["ts"], "alert", f"{more} more alerts from here on")


def _outcome(view: IncidentView) -> Iterator[Entry]:
    for top in view["top_leads"]:
        if top["service"]:
            what = f"First suspect: {top['service']} ({top['confidence']} confidence)"
            yield Entry(top["ts"], "", what)
    if view["closed"] is not None:
        yield Entry(view["closed"], "", "Incident closed", _CLOSED.get(view.get("close_reason")))
    verdicts = verdict_history(view)
    for verdict in verdicts:
        name, note = verdict["root_cause"], verdict["note"]
        if "withdrawn" in verdict:
            yield Entry(verdict["ts"], "", f"Verdict withdrawn: {name}", note)
        elif verdict is verdicts[-1]:  # its note is at the top of the page
            yield Entry(verdict["ts"], "confirmed", f"Cause confirmed: {name}")
        else:
            yield Entry(verdict["ts"], "", f"Earlier verdict: {name}", note)
