"""The output formats: the lead message, and the view of an incident that readers draw on."""

from typing import Literal, NotRequired, TypedDict

import orjson

LEAD_SCHEMA = 1
VIEW_SCHEMA = 1
# The pseudo-KPI of a service that went silent: 1 before, 0 after.
REPORTING = "reporting"

Confidence = Literal["high", "medium", "low"]
Status = Literal["ranked", "no_anomaly", "no_data"]


class Evidence(TypedDict):
    """One series that moved. `edge` is [caller, callee] when it was measured on an edge."""

    kpi: str
    before: float
    after: float
    unit: str
    onset: float
    edge: NotRequired[list[str]]
    query: NotRequired[str]
    recurring: NotRequired[bool]


class Hop(TypedDict):
    """One step of a path, on a real edge. `supported`: an anomaly shows the fault crossing it."""

    caller: str
    callee: str
    supported: bool


class ChangeRef(TypedDict):
    """A change near the incident. A commit and the deploy of its revision are one change."""

    id: str
    kind: str
    ts: float
    services: list[str]
    revision: NotRequired[str]
    summary: NotRequired[str]
    url: NotRequired[str]
    author: NotRequired[str]
    failed: NotRequired[bool]


class Candidate(TypedDict):
    """A suspect. `path` runs from it to a symptom, and is empty when no edges join them."""

    service: str
    score: float
    confidence: Confidence
    terms: dict[str, float]
    evidence: list[Evidence]
    path: list[str]
    hops: list[Hop]
    changes: list[ChangeRef]
    recurring: bool


class SimilarIncident(TypedDict):
    """A past incident in which much the same series moved, with its confirmed cause."""

    incident_id: str
    ts: float
    similarity: float
    root_cause: str
    note: str | None


class Lead(TypedDict):
    """One message on the leads stream. `news` is true when it calls for an investigation."""

    schema: int
    id: str
    alert_id: str
    alert_name: str
    incident_id: str
    revision: int
    news: bool
    ts: float
    symptom: str | None
    symptoms: list[str]
    profile: str
    status: Status
    recurring: bool
    onset: float | None
    candidates: list[Candidate]
    similar: list[SimilarIncident]
    warnings: list[str]
    prompt: str


class AlertRef(TypedDict):
    id: str
    name: str
    service: str | None
    ts: float
    resolved: float | None
    summary: str | None


class TopLead(TypedDict):
    """The first suspect from `ts` on."""

    ts: float
    service: str | None
    confidence: Confidence | None


class VerdictRef(TypedDict):
    ts: float
    root_cause: str
    note: str | None


class Chart(TypedDict):
    """The samples behind a piece of evidence, or behind a symptom."""

    service: str
    kpi: str
    unit: str
    edge: list[str] | None
    times: list[float]
    values: list[float]


class IncidentView(TypedDict):
    """All that a page or an agent's tool shows of an incident; it outlives the samples.

    `alerts` holds the first of `alert_count`. `first_ranking` is what the first lead named,
    for hit rates. `edges` are [caller, callee].
    """

    schema: int
    id: str
    status: Literal["open", "closed"]
    opened: float
    updated: float
    closed: float | None
    alert_count: int
    alerts: list[AlertRef]
    lead: Lead
    first_ranking: list[str]
    top_leads: list[TopLead]
    verdict: VerdictRef | None
    changes: list[ChangeRef]
    edges: list[list[str]]
    charts: list[Chart]


def dump_lead(lead: Lead) -> bytes:
    """The bytes of a lead, the same on the stream and from a replay."""
    return orjson.dumps(lead)
