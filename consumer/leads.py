"""The output format: the lead message.

Fields are only ever added. Those that leads of an earlier release lack are `NotRequired`.
"""

from typing import Literal, NotRequired, TypedDict

import orjson

from blamerank.consumer.events import EntityKind
from blamerank.scoring.facts import FactKind, Reason

LEAD_SCHEMA = 1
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
    intermittent: NotRequired[bool]  # it comes and goes, and `after` is the level of its pulses
    limit: NotRequired[float]  # the most that it can reach, if its source says so
    calls: NotRequired[int]  # for a share of calls: about how many there were while it lasted
    operation: NotRequired[str]  # it moved in this operation, and not in the others
    version: NotRequired[str]  # likewise
    traces: NotRequired[list[str]]  # the id of a trace that shows it, then perhaps of a usual one


class Hop(TypedDict):
    """One step of a path, on a real edge. `supported`: an anomaly shows the fault crossing it."""

    caller: str
    callee: str
    supported: bool
    kind: NotRequired[Literal["reads_from", "runs_on"]]  # left out for `calls`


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
    started_at: NotRequired[float]


class InstanceRef(TypedDict):
    """A pod that stands out from its siblings. For a node, `service` is the pod's own."""

    name: str
    node: str | None
    evidence: list[Evidence]
    service: NotRequired[str]
    noisy_neighbour: NotRequired[bool]  # it takes its node's CPU or memory


class ConditionRef(TypedDict):
    """A fresh condition. `instances` are the pods that have it, out of `replicas`."""

    reason: str
    since: float
    instances: list[str]
    replicas: int
    message: NotRequired[str]
    restarts: NotRequired[int]
    ended: NotRequired[float]


class LogRef(TypedDict):
    """A new or surging log template. `service` wrote it; `example` is one line, masked."""

    service: str
    template: str
    example: str
    level: str
    count: int
    count_before: int
    onset: float
    query: NotRequired[str]


class AlertDetails(TypedDict):
    """What the alert said of itself. `links` are by kind, such as `runbook`."""

    severity: str | None
    labels: dict[str, str]
    summary: str | None
    links: dict[str, str]


class Discount(TypedDict):
    """Why a fact counts less against its entity. `share`, from 0 to 1, is what that took off."""

    reason: Reason
    share: float
    by: NotRequired[str]  # the entity that accounts for the fact instead


class Fact(TypedDict):
    """One thing that was observed, with its outcome.

    `strength` is its evidence by itself: under 1 is weak, 2 is clear and 10 is overwhelming.
    `added` is what it added to each suspect's `score`, and `discounts` say why that is not more,
    the largest first. One of the last fields has its details, as `kind` says; a `gap` has `shift`.
    """

    kind: FactKind
    entity: str
    onset: float
    end: NotRequired[float]  # if it is over
    strength: float
    added: dict[str, float]
    discounts: list[Discount]
    shift: NotRequired[Evidence]
    instance: NotRequired[InstanceRef]
    condition: NotRequired[ConditionRef]
    log: NotRequired[LogRef]  # its `service` wrote it, which may be another entity
    change: NotRequired[ChangeRef]
    alert: NotRequired[str]  # its name
    count: NotRequired[int]  # for `verdicts` and `rest`: how many it stands for


class Moved(TypedDict):
    """A fact in words. `text` quotes outside text as the prompt does; `entity` is as it came."""

    entity: str
    kind: FactKind
    onset: float
    end: NotRequired[float]  # if it is over
    strength: float
    text: str
    outcome: str


class Coverage(TypedDict):
    """What is and is not seen. Each list holds the first few names."""

    measured: int  # the entities on the symptoms' paths that have series
    unmeasured: list[str]  # those that have none
    unlinked: list[str]  # services that serve requests, but have no edge
    unread: list[str]  # jobs that are scraped, but not understood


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
    kind: NotRequired[Literal["service", "node"]]
    entity_kind: NotRequired[EntityKind]  # finer than `kind`, where all but nodes are services
    namespace: NotRequired[str | None]
    probability: NotRequired[float]
    instances: NotRequired[list[InstanceRef]]
    conditions: NotRequired[list[ConditionRef]]
    logs: NotRequired[list[LogRef]]
    outside: NotRequired[bool]  # traffic fell at this entry, so the cause is outside the system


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
    unexplained: NotRequired[float]
    alert: NotRequired[AlertDetails]
    # Those of the candidates, and those that add to their scores. The most telling come first.
    facts: NotRequired[list[Fact]]
    coverage: NotRequired[Coverage]
    failure: NotRequired[str]  # a bug of blamerank's own, for which the lead is not whole
    moved: NotRequired[list[Moved]]  # the strongest facts of the whole system, of candidates or not


def dump_lead(lead: Lead) -> bytes:
    """The bytes of a lead, the same on the stream and from a replay."""
    return orjson.dumps(lead)
