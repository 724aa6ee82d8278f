"""Answers alerts with leads, and follows each open incident until it closes."""

from blamerank.consumer.engine.incidents import grouping, revising
from blamerank.consumer.engine.incidents.alerts import topic_of
from blamerank.consumer.engine.incidents.incident import (
    CHECK_S,
    FOLLOW_S,
    LONGEST_SILENCE_S,
    MAX_REVISIONS,
    Incident,
)
from blamerank.consumer.engine.incidents.rankings import Rankings
from blamerank.consumer.engine.incidents.register import TrackerState
from blamerank.consumer.engine.leads.findings import Analysis, Finding
from blamerank.consumer.engine.leads.lead import LeadRecord, build_lead, digest
from blamerank.consumer.engine.leads.subject import Subject, subject_of
from blamerank.consumer.engine.leads.warnings import warnings_for
from blamerank.consumer.engine.limits import MAX_VIEWS
from blamerank.consumer.engine.settings import EngineSettings
from blamerank.consumer.engine.state.clock import Clock
from blamerank.consumer.engine.state.history import remember
from blamerank.consumer.engine.state.system import RankRequest, System
from blamerank.consumer.events import Alert, Change, Verdict
from blamerank.consumer.incident_view import VerdictRef
from blamerank.consumer.leads import Lead

_CHANGES_BEFORE_S = 7200.0  # an older change is in no lead
# How many series late changes and conditions may have measured at once, in each `CHECK_S`.
_PROMPT_SERIES = 100_000
_OVERHEAD_SERIES = 1_000  # what a ranking costs besides its series


class IncidentTracker:
    def __init__(
        self, system: System, clock: Clock, settings: EngineSettings, state: TrackerState
    ) -> None:
        self.system, self.state = system, state
        self.rankings = Rankings(system, clock, settings, state)
        # What readers have yet to be told. No lead depends on these.
        self.touched: dict[str, Incident] = {}
        self.confirmed: dict[str, VerdictRef] = {}

    @property
    def has_incidents(self) -> bool:
        return bool(self.state.open or self.state.closed)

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
            state.shared = None
            self._touch(*state.resolve(alert))
            return None
        if not alert.answer or state.is_repeat(alert):
            return None
        topic = topic_of(alert)
        if incident := self._already_answered(alert, topic):
            state.reused += 1
            subject = subject_of(alert)
        else:
            request = RankRequest.of(alert)
            analysis = self.rankings.measure_for_alert(request)
            found = self.rankings.find(analysis, request, topic)
            if self._restarts(alert, found):
                return None
            subject = subject_of(alert)
            incident = self._place(alert, subject, topic, analysis, found)
        incident.add(alert)
        state.note_alert(alert, incident)
        return self._announce(incident, subject, alert.ts, 1)

    def incident_of(self, verdict: Verdict) -> str | None:
        """The incident of this engine's that a verdict is about."""
        if verdict.incident_id in self.system.history.incidents:
            return verdict.incident_id
        known = self.state.alerts.get(verdict.alert_id or "")
        return known.incident_id if known else None

    def on_verdict(self, verdict: Verdict) -> None:
        ours = self.incident_of(verdict)
        key = ours or verdict.incident_id or f"alert:{verdict.alert_id}"
        if self.system.history.confirm(key, verdict):
            self.mark_stale()
            if ours:
                remember(self.confirmed, ours, self.system.history.verdicts[ours], MAX_VIEWS)

    def mark_stale(self) -> None:
        self.state.shared = None
        for incident in self.state.open.values():
            incident.stale = True

    def on_change(self, change: Change, now: float) -> list[Lead]:
        """A deploy may be reported after its symptoms, so incidents near it are ranked again."""
        near = [
            incident
            for incident in self.state.open.values()
            if incident.began - _CHANGES_BEFORE_S <= change.ts
            and change.began <= incident.last_alert + FOLLOW_S
        ]
        for incident in near:
            incident.stale = True
        changed = set(change.services)
        near.sort(key=lambda i: changed.isdisjoint(s.service for s in i.finding.suspects))
        return self._review_promptly(near, max(now, change.ts))

    def on_condition(self, ts: float, now: float) -> list[Lead]:
        """Conditions come in bursts, so only an incident with no suspect yet is ranked at once."""
        near = [i for i in self.state.open.values() if abs(ts - i.last_alert) <= FOLLOW_S]
        for incident in near:
            incident.stale = True
        return self._review_promptly([i for i in near if i.finding.top is None], max(now, ts))

    def on_source(self, now: float) -> list[Lead]:
        """A source may have caught up, and brought the samples that a lead had to do without."""
        waiting = [i for i in self.state.open.values() if i.finding.provisional]
        return self._review_promptly(waiting, now)

    def on_time(self, now: float) -> list[Lead]:
        """Called once all samples up to `now` are in."""
        self.rankings.release()
        self.close_silent(now)
        return self.review_due(now)

    def review_due(self, now: float) -> list[Lead]:
        due = [
            incident
            for incident in self.state.open.values()
            if now >= incident.next_check
            and (
                incident.stale
                or now - incident.last_alert <= FOLLOW_S
                or (incident.finding.provisional and incident.checked <= incident.last_alert)
            )
        ]
        due.sort(key=lambda incident: incident.next_check)
        return self._review(due, now)

    def close_silent(self, now: float) -> None:
        self._touch(*self.state.close_silent(now))

    def undo_silence_after(self, now: float) -> None:
        self._touch(*self.state.undo_silence_after(now))

    def close_all(self) -> None:
        for incident in list(self.state.open.values()):
            self._touch(self.state.close(incident, incident.silent_at, "silent"))

    def _already_answered(self, alert: Alert, topic: str | None) -> Incident | None:
        if not self.rankings.groups_alerts or self.state.earlier_firing(alert):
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
        if not grouping.is_restart(alert, found, incident, self.system.windows):
            # It must have resolved unheard, some time after it was last heard of.
            self._touch(*state.end_alert(earlier, incident.closed or incident.last_heard))
            return False
        state.replace_alert(earlier, alert, incident)
        self.note_repeat(alert)
        self._touch(incident)
        return True

    def _place(
        self, alert: Alert, subject: Subject, topic: str | None, analysis: Analysis, found: Finding
    ) -> Incident:
        """The alert's incident, holding the finding to answer it with."""
        state = self.state
        alike = [i for i in reversed(state.open.values()) if i.topic == topic]
        incident = next((i for i in alike if grouping.shares_fault(alert, found, i)), None)
        if incident is None:
            recent = [*alike, *reversed(state.closed.values())]
            incident = grouping.flapping(alert, found, recent, self.system.windows)
        if incident is None:
            incident_id = f"inc-{digest(alert.id, alert.ts)}"
            ts = alert.ts
            incident = Incident(incident_id, subject, ts, alert.began, ts, ts, found, topic)
            self._touch(*state.add(incident))
        elif not self.rankings.groups_alerts:
            incident.finding = found
        if incident.closed is not None:
            self._touch(*state.reopen(incident))
        if incident.finding is not found:
            if others := [name for name in incident.symptoms if name != alert.service]:
                request = RankRequest.of(alert)
                together = request._replace(symptoms=(*request.symptoms, *others))
                found = self.rankings.find(analysis, together, topic)
            if revising.may_replace(incident, found):
                incident.finding = found
        incident.note_checked(alert.ts)
        if incident.finding.provisional:  # as soon as the samples have nearly caught up
            incident.next_check = alert.ts - CHECK_S
        return incident

    def _review_promptly(self, incidents: list[Incident], now: float) -> list[Lead]:
        """Rank at once if there is work to spare. Otherwise it is done as the clock moves."""
        state = self.state
        if abs(now - state.prompt_since) >= CHECK_S:
            state.prompt_since, state.prompt_ranked = now, 0
        if (
            state.prompt_ranked * (len(self.system.windows.rows) + _OVERHEAD_SERIES)
            >= _PROMPT_SERIES
        ):
            return []
        before = state.ranked
        ready = [i for i in incidents if max(now, i.last_alert) >= i.revised_at + CHECK_S]
        leads = self._review(ready, now)
        state.prompt_ranked += state.ranked - before
        return leads

    def _review(self, due: list[Incident], now: float) -> list[Lead]:
        """Rank these again, as far as one event may, and revise those whose story has changed."""
        leads, open_to_change, final = [], list[Incident](), list[Incident]()
        for incident in due:
            may_change = self.rankings.groups_alerts and incident.revision < MAX_REVISIONS
            (open_to_change if may_change else final).append(incident)
        for incident in final[: revising.MAX_RANKINGS]:
            incident.note_checked(now)
            self._touch(incident)  # its charts move on
        for batch in revising.batches(open_to_change):
            moment = max(now, *(incident.last_alert for incident in batch))
            symptoms = dict.fromkeys(name for incident in batch for name in incident.symptoms)
            analysis = self.rankings.measure(
                batch[0].request(moment)._replace(symptoms=tuple(symptoms))
            )
            for incident in batch:
                found = self.rankings.find(analysis, incident.request(moment), incident.topic)
                incident.note_checked(moment)
                self._touch(incident)
                if revising.is_revised_by(incident, found):
                    incident.finding, incident.revised_at = found, moment
                    incident.revision += 1
                    leads.append(
                        self._announce(incident, incident.subject, moment, incident.revision)
                    )
        return leads

    def _announce(self, incident: Incident, subject: Subject, ts: float, revision: int) -> Lead:
        """A lead from the incident's present finding."""
        finding, history = incident.finding, self.system.history
        top, signature = finding.top, finding.signature
        if top is not None or incident.last_lead is None:
            history.note(incident.id, incident.opened, signature)
        symptoms = sorted(incident.symptoms, key=lambda service: service != subject.symptom)
        record = LeadRecord(
            incident_id=incident.id,
            subject=subject,
            ts=ts,
            revision=revision,
            news=incident.has_news,
            profile=self.rankings.settings.profile,
            symptoms=symptoms,
            finding=finding,
            routes=finding.routes(self.system, symptoms),
            precedents=history.similar(incident.id, signature, top.service, ts) if top else [],
            warnings=warnings_for(self.system, finding, subject, incident.began, ts),
        )
        incident.note_sent(record)
        self._touch(incident)
        return build_lead(record)

    def _touch(self, *incidents: Incident) -> None:
        for incident in incidents:
            remember(self.touched, incident.id, incident, MAX_VIEWS)
