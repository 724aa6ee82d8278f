"""The lead and the view that stand in where blamerank itself failed. They need little to work."""

from blamerank.consumer.engine.incidents.alerts import digest
from blamerank.consumer.engine.incidents.incident import Incident
from blamerank.consumer.engine.leads.subject import Subject, subject_of
from blamerank.consumer.events import Alert
from blamerank.consumer.incident_view import VIEW_SCHEMA, IncidentView
from blamerank.consumer.leads import LEAD_SCHEMA, Lead
from blamerank.consumer.text import mention, quote


def with_failure(lead: Lead, failure: str) -> Lead:
    """The lead, saying what failed, with a prompt that needs no renderer."""
    suspects = lead["candidates"] if lead["status"] == "ranked" else []
    names = ", ".join(mention(candidate["service"]) for candidate in suspects[:5])
    on = f" on {mention(lead['symptom'])}" if lead["symptom"] else ""
    advice = f"Suspects to confirm: {names}." if names else "Investigate without a lead."
    prompt = f"Alert {quote(lead['alert_name'], 60)}{on}. {failure}. {advice}"
    return lead | {"failure": failure, "warnings": [failure, *lead["warnings"]], "prompt": prompt}


def bare_lead(
    subject: Subject, incident_id: str, ts: float, revision: int, profile: str, failure: str
) -> Lead:
    lead = Lead(
        schema=LEAD_SCHEMA,
        id=f"lead-{digest(subject.id, incident_id, ts, revision)}",
        alert_id=subject.id,
        alert_name=subject.name,
        incident_id=incident_id,
        revision=revision,
        news=True,
        ts=ts,
        symptom=subject.symptom,
        symptoms=[subject.symptom] if subject.symptom else [],
        profile=profile,
        status="no_data",
        recurring=False,
        onset=None,
        candidates=[],
        similar=[],
        warnings=[],
        prompt="",
    )
    if subject.text is not None:
        lead["alert"] = subject.text
    return with_failure(lead, failure)


def lone_lead(alert: Alert, profile: str, failure: str) -> list[Lead]:
    """For an alert that could not be put in an incident; none if it asks for no lead."""
    if alert.status != "firing" or not alert.answer:
        return []
    incident_id = f"inc-{digest(alert.id, alert.ts)}"
    return [bare_lead(subject_of(alert), incident_id, alert.ts, 1, profile, failure)]


def bare_view(incident: Incident, failure: str) -> IncidentView:
    """With the lead and the alerts, but no charts, changes or graph."""
    lead = incident.lead
    lead["warnings"].insert(0, failure)
    return IncidentView(
        schema=VIEW_SCHEMA,
        id=incident.id,
        status="open" if incident.closed is None else "closed",
        opened=incident.opened,
        updated=max(lead["ts"], incident.closed or 0.0),
        closed=incident.closed,
        alert_count=incident.alert_count,
        alerts=[alert.copy() for alert in incident.alerts],
        lead=lead,
        first_ranking=incident.first_ranking,
        top_leads=incident.top_leads,
        verdict=None,
        changes=[],
        edges=[],
        charts=[],
        title=incident.title,
        severity=incident.severity,
        close_reason=incident.close_reason,
    )
