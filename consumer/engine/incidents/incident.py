"""One incident: its alerts, its present finding, and the leads that it has sent."""

from typing import Literal

import msgspec
import orjson

from blamerank.consumer.engine.incidents.alerts import more_severe, rule_of, series_of
from blamerank.consumer.engine.leads.findings import Finding
from blamerank.consumer.engine.leads.subject import Subject, severity_of
from blamerank.consumer.engine.limits import capped
from blamerank.consumer.engine.state.system import RankRequest
from blamerank.consumer.events import Alert
from blamerank.consumer.incident_view import AlertRef, TopLead
from blamerank.consumer.leads import Lead, dump_lead
from blamerank.scoring.signals import NO_KIND, family_of

SILENCE_S = 1800.0  # closes an incident, unless its alerts are known to repeat more slowly
LONGEST_SILENCE_S = 26 * 3600.0  # above the slowest usual repeat, which is daily
FOLLOW_S = 600.0  # how long after its last new alert an incident is still ranked again
CHECK_S = 30.0  # between rankings, and so between revisions
MAX_REVISIONS = 10

_MISSED_REPEATS = 2.5  # so that one lost notification closes nothing
_MAX_ALERTS = 50
_MAX_SYMPTOMS = 100

CloseReason = Literal["resolved", "silent", "limit"]


class Incident(msgspec.Struct):
    id: str
    subject: Subject  # the alert that opened it, which its revisions answer
    opened: float
    began: float  # the earliest start of its alerts
    last_alert: float  # the latest new alert
    last_heard: float  # the latest alert or repeat
    finding: Finding
    topic: str | None = None  # see `alerts.topic_of`
    severity: str | None = None  # the highest of its alerts
    repeat_s: float = 0.0  # the longest wait for a repeat so far
    alert_count: int = 0
    firing: int = 0
    alerts: list[AlertRef] = []
    rules: list[str] = []  # `rule_of` and `series_of` its latest alerts
    symptoms: list[str] = []
    families: list[int] = []
    checked: float = 0.0  # when it was last ranked
    stale: bool = False  # a change, condition or verdict has arrived since
    next_check: float = 0.0
    revision: int = 1
    revised_at: float = 0.0
    announced: list[str] = []  # the first suspects that were news
    top_leads: list[TopLead] = []
    first_ranking: list[str] = []
    last_lead: str = ""  # as JSON, which is small and cannot be changed by whoever was given it
    closed: float | None = None
    close_reason: CloseReason | None = None
    last_closed: float | None = None  # if it has reopened: when it had closed

    @property
    def title(self) -> str:
        name, symptom = self.subject.name, self.subject.symptom
        return f"{name} on {symptom}" if symptom else name

    @property
    def lead(self) -> Lead:
        """A copy of its latest lead. An incident is opened by its first."""
        lead: Lead = orjson.loads(self.last_lead)
        return lead

    @property
    def has_news(self) -> bool:
        """Whether its next lead is its first, or puts a suspect first for the first time."""
        top = self.finding.top
        return not self.top_leads or (top is not None and top["service"] not in self.announced)

    @property
    def silent_at(self) -> float:
        """When it closes if nothing more is heard."""
        wait_s = min(max(SILENCE_S, _MISSED_REPEATS * self.repeat_s), LONGEST_SILENCE_S)
        return self.last_heard + wait_s

    def request(self, now: float) -> RankRequest:
        family = self.families[0] if len(self.families) == 1 else NO_KIND
        return RankRequest(max(now, self.last_alert), self.began, tuple(self.symptoms), family)

    def add(self, alert: Alert) -> None:
        self.alert_count += 1
        self.firing += 1
        self.began = min(self.began, alert.began)
        self.last_alert = max(self.last_alert, alert.ts)
        self.last_heard = max(self.last_heard, alert.ts)
        self.severity = more_severe(self.severity, severity := severity_of(alert))
        if (family := family_of(alert.kpi)) not in self.families:
            self.families.append(family)
        if alert.service and alert.service not in self.symptoms:
            self.symptoms = [*self.symptoms, alert.service][:_MAX_SYMPTOMS]
        rules = dict.fromkeys([series_of(alert), rule_of(alert), *self.rules])
        self.rules = list(rules)[:_MAX_SYMPTOMS]
        if len(self.alerts) < _MAX_ALERTS:
            self.alerts.append(
                AlertRef(
                    id=alert.id,
                    name=alert.name,
                    service=alert.service,
                    ts=alert.ts,
                    resolved=None,
                    summary=capped(alert.summary),
                    severity=severity,
                )
            )

    def note_repeat(self, ts: float) -> None:
        self.repeat_s = max(self.repeat_s, ts - self.last_heard)
        self.last_heard = max(self.last_heard, ts)

    def resolve(self, alert_id: str, ts: float) -> None:
        self.firing -= 1
        for known in self.alerts:
            if known["id"] == alert_id and known["resolved"] is None:
                known["resolved"] = ts

    def note_checked(self, now: float) -> None:
        self.checked, self.stale, self.next_check = now, False, now + CHECK_S

    def note_sent(self, lead: Lead) -> None:
        """Remember a lead that is going out."""
        top, last = self.finding.top, self.top_leads[-1] if self.top_leads else None
        if last is None:
            self.first_ranking = [candidate["service"] for candidate in lead["candidates"]]
        self.last_lead = dump_lead(lead).decode()
        service, confidence = (top["service"], top["confidence"]) if top else (None, None)
        if service is not None and service not in self.announced:
            self.announced.append(service)
        if last is None or (last["service"], last["confidence"]) != (service, confidence):
            entry = TopLead(ts=lead["ts"], service=service, confidence=confidence)
            self.top_leads = [*self.top_leads[-_MAX_ALERTS:], entry]
