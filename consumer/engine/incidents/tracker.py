"""Puts each alert in its incident and answers it with a lead. Incidents open and close here."""

from blamerank.consumer.engine.incidents import grouping, revising
from blamerank.consumer.engine.incidents.alerts import digest, topic_of
from blamerank.consumer.engine.incidents.analyses import Analyses
from blamerank.consumer.engine.incidents.announcing import Announcer
from blamerank.consumer.engine.incidents.incident import CHECK_S, LONGEST_SILENCE_S, Incident
from blamerank.consumer.engine.incidents.register import TrackerState
from blamerank.consumer.engine.leads.findings import Finding
from blamerank.consumer.engine.leads.subject import Subject, subject_of
from blamerank.consumer.engine.state.system import RankRequest, System
from blamerank.consumer.events import Alert, Verdict
from blamerank.consumer.leads import Lead


class IncidentTracker:
    def __init__(
        self, system: System, state: TrackerState, analyses: Analyses, announcer: Announcer
    ) -> None:
        self.state = state
        self._system, self._analyses, self._announcer = system, analyses, announcer
        self._touch = announcer.touch

    def note_repeat(self, alert: Alert) -> None:
        """A repeat keeps its incident open, and reopens one that was closed for its silence."""
        incident = self.state.incident_repeated_by(alert)
        if incident is not None and alert.ts - incident.last_heard <= LONGEST_SILENCE_S:
            incident.note_repeat(alert.ts)
            if incident.closed is not None:
                self._touch(*self.state.reopen(incident))

    def on_alert(self, alert: Alert) -> Lead | None:
        state = self.state
        if alert.status == "resolved":
            self._system.note_alert(alert)
            self._analyses.release()
            self._touch(*state.resolve(alert))
            return None
        if alert.answer and state.is_repeat(alert):
            return None
        self._system.note_alert(alert)
        if not alert.answer:
            return None
        topic, subject = topic_of(alert), subject_of(alert)
        if incident := self._already_answered(alert, topic):
            state.reused += 1
        else:
            found = self._analyses.find(RankRequest.of(alert))
            if self._restarts(alert, found):
                return None
            incident = self._place(alert, subject, topic, found)
        incident.add(alert)
        state.note_alert(alert, incident)
        profile = self._analyses.settings.profile
        return self._announcer.announce(incident, subject, alert.ts, 1, profile)

    def incident_of(self, verdict: Verdict) -> str | None:
        """The incident of this engine's that a verdict is about."""
        if verdict.incident_id in self._system.history.incidents:
            return verdict.incident_id
        known = self.state.alerts.get(verdict.alert_id or "")
        return known.incident_id if known else None

    def on_verdict(self, verdict: Verdict) -> None:
        ours, history = self.incident_of(verdict), self._system.history
        if history.confirm(ours or verdict.incident_id or f"alert:{verdict.alert_id}", verdict):
            self.mark_stale()
            if ours:
                self._announcer.confirm(ours, history.verdicts[ours])

    def mark_stale(self) -> None:
        for incident in self.state.open.values():
            incident.stale = True

    def close_silent(self, now: float) -> None:
        self._touch(*self.state.close_silent(now))

    def undo_silence_after(self, now: float) -> None:
        self._touch(*self.state.undo_silence_after(now))

    def close_all(self) -> None:
        for incident in list(self.state.open.values()):
            self._touch(self.state.close(incident, incident.silent_at, "silent"))

    def _already_answered(self, alert: Alert, topic: str | None) -> Incident | None:
        if not self._analyses.groups_alerts or self.state.earlier_firing(alert):
            return None
        for incident in reversed(self.state.open.values()):
            if incident.topic == topic and grouping.is_answered_by(alert, incident):
                return incident
        return None

    def _restarts(self, alert: Alert, found: Finding) -> bool:
        """Whether it is an alert that is firing already, with its start time reset.

        A restart of Prometheus does that. The earlier id will never resolve, so it ends here.
        """
        state, earlier = self.state, self.state.earlier_firing(alert)
        incident = earlier and state.incident(state.alerts[earlier].incident_id)
        if not (earlier and incident):
            return False
        if not grouping.is_restart(alert, found, incident, self._system.windows):
            # It must have resolved unheard, some time after it was last heard of.
            self._touch(*state.end_alert(earlier, incident.closed or incident.last_heard))
            return False
        state.replace_alert(earlier, alert, incident)
        self.note_repeat(alert)
        self._touch(incident)
        return True

    def _place(self, alert: Alert, subject: Subject, topic: str | None, found: Finding) -> Incident:
        """The alert's incident, holding the finding to answer it with."""
        state = self.state
        alike = [i for i in reversed(state.open.values()) if i.topic == topic]
        incident = next((i for i in alike if grouping.shares_fault(alert, found, i)), None)
        if incident is None:
            recent = [*alike, *reversed(state.closed.values())]
            incident = grouping.flapping(alert, found, recent, self._system.windows)
        if incident is None:
            incident_id, ts = f"inc-{digest(alert.id, alert.ts)}", alert.ts
            incident = Incident(incident_id, subject, ts, alert.began, ts, ts, found, topic)
            self._touch(*state.add(incident))
        elif not self._analyses.groups_alerts:
            incident.finding = found
        if incident.closed is not None:
            self._touch(*state.reopen(incident))
        if incident.finding is not found:
            if others := [name for name in incident.symptoms if name != alert.service]:
                request = RankRequest.of(alert)
                found = self._analyses.find(request._replace(symptoms=(*request.symptoms, *others)))
            if revising.may_replace(incident, found):
                incident.finding = found
        incident.note_checked(alert.ts)
        if incident.finding.provisional:  # as soon as the samples have nearly caught up
            incident.next_check = alert.ts - CHECK_S
        return incident
