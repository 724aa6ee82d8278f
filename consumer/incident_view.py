"""The stored view of an incident, which pages, tools and notifications draw on."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from blamerank.consumer.leads import (
    AlertDetails,
    Candidate,
    ChangeRef,
    Confidence,
    Evidence,
    Fact,
    Lead,
    Status,
)
from blamerank.consumer.text import safe_url

VIEW_SCHEMA = 1
SUMMARY_SCHEMA = 2  # one of another version is made again from its view
MAX_OTHERS = 40
BASELINE_POINTS = 40  # that a chart should have before its onset


class AlertRef(TypedDict):
    id: str
    name: str
    service: str | None
    ts: float
    resolved: float | None
    summary: str | None
    severity: NotRequired[str | None]


class TopLead(TypedDict):
    """The first suspect from `ts` on."""

    ts: float
    service: str | None
    confidence: Confidence | None


class VerdictEntry(TypedDict):
    ts: float
    root_cause: str
    note: str | None
    withdrawn: NotRequired[bool]  # this entry takes back the verdict for `root_cause`


class VerdictRef(VerdictEntry):
    """An incident's latest verdict, or its withdrawal."""

    earlier: NotRequired[list[VerdictEntry]]  # the oldest first


class Chart(TypedDict):
    """The samples behind a piece of evidence, or behind a symptom."""

    service: str
    kpi: str
    unit: str
    edge: list[str] | None
    times: list[float]
    values: list[float]
    instance: NotRequired[str]  # the pod, if the samples are of one pod alone
    onset: NotRequired[float]


class SeriesTable(TypedDict):
    """Series on one time grid, as `series_table.pack` writes them. `filled` counts their values."""

    start: float
    step_s: float
    series: list[list[str]]
    peaks: list[float]
    values: str
    filled: int


class LogLines(TypedDict):
    """A log template's lines during an incident, and over as long before it."""

    service: str
    level: str
    example: str
    count: int
    count_before: int
    first_seen: float


class TraceSpan(TypedDict):
    """One line of a trace's waterfall. `start_s` counts from the trace's start."""

    depth: int
    service: str
    operation: str
    peer: str  # whom it called, if it says so
    start_s: float
    duration_s: float
    error: str | None


class Other(TypedDict):
    """In a view of release 0.2: a service or node in trouble that is not among the candidates.

    `terms` are a candidate's, and `evidence` is its strongest shift. `has_signs` says that it has
    a fresh condition or new errors in its log.
    """

    service: str
    rank: int
    score: float
    terms: dict[str, float]
    evidence: list[Evidence]
    has_signs: bool


class IncidentView(TypedDict):
    """All that a page or an agent's tool shows of an incident; it outlives the samples.

    `alerts` holds the first of `alert_count`. `first_ranking` is what the first lead named,
    for hit rates. `edges` are [caller, callee]: of a large graph, only some of `edge_count`.
    `services` holds the first of `service_count` known services and nodes, and `unmeasured` those
    of them that have no series.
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
    verdict: VerdictRef | None  # the one that stands
    changes: list[ChangeRef]
    edges: list[list[str]]
    charts: list[Chart]
    title: NotRequired[str]  # set by the alert that opened it
    severity: NotRequired[str | None]  # the highest of its alerts
    close_reason: NotRequired[str | None]
    alert: NotRequired[AlertDetails | None]  # of the alert that opened it; a lead's may be later
    others: NotRequired[list[Other]]  # what release 0.2 kept in place of `facts`
    facts: NotRequired[list[Fact]]  # the strongest of those that the lead leaves out
    also_moved: NotRequired[list[str]]  # entities with facts for which even these have no room
    services: NotRequired[list[str]]
    edge_count: NotRequired[int]
    service_count: NotRequired[int]
    unmeasured: NotRequired[list[str]]
    series: NotRequired[SeriesTable]  # the nearest of `series_count`
    series_count: NotRequired[int]
    logs: NotRequired[list[LogLines]]  # the most telling of `log_count`
    log_count: NotRequired[int]
    traces: NotRequired[dict[str, list[TraceSpan]]]  # by id: some that the evidence names
    withdrawal: NotRequired[VerdictRef]  # in place of a `verdict` that was taken back


class IncidentSummary(TypedDict):
    """What lists, filters and hit rates need of a view, in a small fraction of its size.

    `services` are those that alerted, the first suspect and the confirmed cause. `first_ranking`
    is empty if the first lead named no suspect.
    """

    schema: int
    id: str
    status: Literal["open", "closed"]
    opened: float
    closed: float | None
    close_reason: str | None
    title: str
    severity: str | None
    alert_count: int
    alert_ids: list[str]
    alert_names: list[str]
    lead_status: Status
    suspect: str | None
    confidence: Confidence | None
    probability: float | None
    recurring: bool
    warnings: list[str]
    root_cause: str | None
    first_ranking: list[str]
    services: list[str]


def incident_title(view: IncidentView) -> str:
    first = view["alerts"][0]
    where = f" on {first['service']}" if first["service"] else ""
    return view.get("title") or first["name"] + where


def is_asked_for(lead: Lead) -> bool:
    """Whether someone asked about a moment. The lead's alert then only stands for the question."""
    return lead["alert_name"] == "Investigation" and lead["alert_id"].startswith("ask-")


def is_investigation(view: IncidentView) -> bool:
    return is_asked_for(view["lead"])


def alert_links(view: IncidentView) -> dict[str, str]:
    """By kind, the runbook first."""
    alert = view.get("alert")
    links = sorted(alert["links"].items(), key=lambda link: link[0] != "runbook") if alert else []
    return {kind: safe for kind, url in links if (safe := safe_url(url))}


def may_know(view: IncidentView, name: str) -> bool:
    """Whether the name is a known one, or may be: a large system's view keeps only some names."""
    services = view.get("services", [])
    return name in services or len(services) < view.get("service_count", 1)


def has_evidence(candidate: Candidate) -> bool:
    kinds = ("evidence", "changes", "instances", "conditions", "logs")
    return any(candidate.get(kind) for kind in kinds)


def suspects_of(lead: Lead) -> list[Candidate]:
    """The candidates worth a reader's time. The others are ordered by graph position alone."""
    if lead["status"] != "ranked":
        return []
    return lead["candidates"][:1] + [c for c in lead["candidates"][1:] if has_evidence(c)]


def summary_of(view: IncidentView) -> IncidentSummary:
    lead = view["lead"]
    top = next(iter(suspects_of(lead)), None)
    root_cause = view["verdict"]["root_cause"] if view["verdict"] else None
    names = [*lead["symptoms"], top["service"] if top else None, root_cause]
    named_a_suspect = any(first["service"] for first in view["top_leads"][:1])
    return IncidentSummary(
        schema=SUMMARY_SCHEMA,
        id=view["id"],
        status=view["status"],
        opened=view["opened"],
        closed=view["closed"],
        close_reason=view.get("close_reason"),
        title=incident_title(view),
        severity=view.get("severity"),
        alert_count=view["alert_count"],
        alert_ids=[alert["id"] for alert in view["alerts"]],
        alert_names=list(dict.fromkeys(alert["name"] for alert in view["alerts"])),
        lead_status=lead["status"],
        suspect=top["service"] if top else None,
        confidence=top["confidence"] if top else None,
        probability=top.get("probability") if top else None,
        recurring=lead["recurring"],
        warnings=lead["warnings"][:3],
        root_cause=root_cause,
        first_ranking=view["first_ranking"][:3] if named_a_suspect else [],
        services=list(dict.fromkeys(filter(None, names))),
    )


def hit_counts(summaries: Sequence[IncidentSummary]) -> tuple[int, dict[int, int]]:
    """How many have a verdict, and how many of those had the cause in their first 1 and 3."""
    judged = [(s["root_cause"], s["first_ranking"]) for s in summaries if s["root_cause"]]
    hits = {top: sum(cause in ranking[:top] for cause, ranking in judged) for top in (1, 3)}
    return len(judged), hits


def verdict_entries(latest: VerdictRef | None) -> list[VerdictEntry]:
    """Every verdict and withdrawal up to `latest`, the oldest first."""
    if latest is None:
        return []
    last = latest.copy()
    return [*last.pop("earlier", []), last]


def verdict_history(view: IncidentView) -> list[VerdictEntry]:
    return verdict_entries(view["verdict"] or view.get("withdrawal"))
