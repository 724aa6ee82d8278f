"""The record behind a lead, and the one function that turns it into the output format."""

from hashlib import blake2b

import msgspec

from blamerank.consumer.engine.leads.findings import Finding
from blamerank.consumer.engine.leads.subject import Subject
from blamerank.consumer.engine.leads.suspects import Route, render_candidate
from blamerank.consumer.engine.state.history import Precedent
from blamerank.consumer.leads import LEAD_SCHEMA, AlertDetails, Lead, SimilarIncident
from blamerank.consumer.render.prompt import prompt_for


def digest(*parts: object) -> str:
    """A short id that is the same in every process."""
    return blake2b(repr(parts).encode(), digest_size=6).hexdigest()


class LeadRecord(msgspec.Struct, frozen=True):
    """All that one lead says. `routes` has one item per suspect of the finding."""

    incident_id: str
    subject: Subject
    ts: float
    revision: int
    news: bool
    profile: str
    symptoms: list[str]
    finding: Finding
    routes: list[Route]
    precedents: list[Precedent]
    warnings: list[str]


def build_lead(record: LeadRecord) -> Lead:
    """A new lead. Nothing changes it afterwards, and the engine keeps only the record."""
    finding, subject = record.finding, record.subject
    lead = Lead(
        schema=LEAD_SCHEMA,
        id=f"lead-{digest(subject.id, record.incident_id, record.ts, record.revision)}",
        alert_id=subject.id,
        alert_name=subject.name,
        incident_id=record.incident_id,
        revision=record.revision,
        news=record.news,
        ts=record.ts,
        symptom=subject.symptom,
        symptoms=sorted(record.symptoms),
        profile=record.profile,
        status=finding.status,
        recurring=finding.top is not None and finding.top.recurring,
        onset=finding.onset,
        candidates=list(map(render_candidate, finding.suspects, record.routes)),
        similar=[
            SimilarIncident(
                incident_id=past.incident_id,
                ts=past.ts,
                similarity=past.similarity,
                root_cause=past.root_cause,
                note=past.note,
            )
            for past in record.precedents
        ],
        warnings=list(record.warnings),
        prompt="",
    )
    if finding.unexplained is not None:
        lead["unexplained"] = finding.unexplained
    if (text := subject.text) is not None:
        lead["alert"] = AlertDetails(
            severity=text.severity,
            labels=dict(text.labels),
            summary=text.summary,
            links=dict(text.links),
        )
    lead["prompt"] = prompt_for(lead)
    return lead
