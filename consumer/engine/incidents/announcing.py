"""Makes an incident's leads, and keeps what the readers of views have yet to be told."""

from blamerank.consumer.engine.failures import Failures
from blamerank.consumer.engine.incidents.alerts import digest
from blamerank.consumer.engine.incidents.fallbacks import bare_lead, with_failure
from blamerank.consumer.engine.incidents.incident import Incident
from blamerank.consumer.engine.leads.routes import with_routes
from blamerank.consumer.engine.leads.subject import Subject
from blamerank.consumer.engine.leads.warnings import warnings_for
from blamerank.consumer.engine.limits import MAX_VIEWS
from blamerank.consumer.engine.state.history import remember
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.incident_view import VerdictRef
from blamerank.consumer.leads import LEAD_SCHEMA, Lead
from blamerank.consumer.render.prompt import prompt_for


class Announcer:
    def __init__(self, system: System, failures: Failures) -> None:
        self._system, self._failures = system, failures
        # No lead depends on these two, so no checkpoint holds them.
        self.touched: dict[str, Incident] = {}
        self.confirmed: dict[str, VerdictRef] = {}

    def touch(self, *incidents: Incident) -> None:
        for incident in incidents:
            remember(self.touched, incident.id, incident, MAX_VIEWS)

    def confirm(self, incident_id: str, verdict: VerdictRef) -> None:
        remember(self.confirmed, incident_id, verdict, MAX_VIEWS)

    def announce(
        self, incident: Incident, subject: Subject, ts: float, revision: int, profile: str
    ) -> Lead:
        """A lead from the incident's present finding. It shares nothing with the engine."""
        failure = incident.finding.failure
        if failure is None:
            try:
                incident.note_sent(self._lead(incident, subject, ts, revision, profile))
            except Exception as error:
                failure = self._failures.note("rendering", error)
        if failure is not None:
            if not incident.top_leads:  # so that it can take a verdict
                self._system.history.note(incident.id, incident.opened, frozenset())
            lead = bare_lead(subject, incident.id, ts, revision, profile, failure)
            incident.note_sent(lead | {"news": incident.has_news})
        self.touch(incident)
        return incident.lead

    def _lead(
        self, incident: Incident, subject: Subject, ts: float, revision: int, profile: str
    ) -> Lead:
        system, finding = self._system, incident.finding
        top, signature, history = finding.top, finding.signature, system.history
        if top is not None or not incident.top_leads:
            history.note(incident.id, incident.opened, signature)
        symptoms = sorted(incident.symptoms, key=lambda service: service != subject.symptom)
        lead = Lead(
            schema=LEAD_SCHEMA,
            id=f"lead-{digest(subject.id, incident.id, ts, revision)}",
            alert_id=subject.id,
            alert_name=subject.name,
            incident_id=incident.id,
            revision=revision,
            news=incident.has_news,
            ts=ts,
            symptom=subject.symptom,
            symptoms=sorted(symptoms),
            profile=profile,
            status=finding.status,
            recurring=top is not None and top["recurring"],
            onset=finding.onset,
            candidates=with_routes(finding, system.layout, symptoms),
            similar=history.similar(incident.id, signature, top["service"], ts) if top else [],
            warnings=warnings_for(system, finding, subject, incident.topic, incident.began, ts),
            prompt="",
        )
        if finding.unexplained is not None:
            lead["unexplained"] = finding.unexplained
        if subject.text is not None:
            lead["alert"] = subject.text
        if finding.facts is not None:
            lead["facts"], lead["moved"] = finding.facts, finding.moved
        if finding.coverage is not None:
            lead["coverage"] = finding.coverage
        try:
            return lead | {"prompt": prompt_for(lead)}
        except Exception as error:  # the suspects are still worth sending
            return with_failure(lead, self._failures.note("rendering", error))
