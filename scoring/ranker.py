"""What a ranker is given, and what it returns. Entities are indices; names stay outside."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple, Protocol

from blamerank.scoring.cluster_input import ClusterInput
from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.ledger import Ledger


class Graph(NamedTuple):
    """Edges sorted by caller, then callee. `age_s` is 0 for a declared edge."""

    size: int
    callers: Ints
    callees: Ints
    age_s: Floats


class Series(NamedTuple):
    """All windows, end to end: series i is `starts[i]:starts[i + 1]` of `times` and `values`.

    Times ascend and are relative to now, so none is positive. A series measured on an edge has
    that edge's index in `edge` (else -1), and the callee as its `service`. `usual_low` and
    `usual_high` bound what it does at this hour on other days (NaN when unknown).
    """

    service: Ints
    edge: Ints
    kind: Ints
    starts: Ints
    times: Floats
    values: Floats
    usual_low: Floats
    usual_high: Floats


class Changes(NamedTuple):
    """One row per change and service. It ran from `start` to `time`, relative to now.

    `weight`, from 0 to 1, is how surely it altered the running service.
    """

    service: Ints
    time: Floats
    weight: Floats
    start: Floats


class Alerts(NamedTuple):
    """Those that are firing, the one to answer among them. `kind` is the KPI's, or `NO_KIND`."""

    entity: Ints
    began: Floats
    kind: Ints


class RankerInput(NamedTuple):
    """The system when an alert arrives. `began` is when the alert started, relative to now."""

    graph: Graph
    series: Series
    changes: Changes
    history: Floats
    symptoms: Ints
    family: int
    began: float
    cluster: ClusterInput | None = None
    limits: Floats | None = None  # per series: the most that it can reach, or NaN
    alerts: Alerts | None = None
    kpis: Ints | None = None  # per series: a number for its KPI's name; else its kind stands in
    stores: Ints | None = None  # the datastores and queues that nothing is known to call
    is_partial: bool = False  # a source lacks some replies, so a series that stops proves nothing
    unread: int = 0  # the jobs that are scraped but not understood


class Shifts(NamedTuple):
    """Per series: how it moved. `strength` is 0 when it did not."""

    strength: Floats
    before: Floats
    after: Floats
    onset: Floats


class Ranking(NamedTuple):
    """Per entity unless said. `confidence` is 0, 1 or 2 for low, medium or high."""

    score: Floats
    eligible: Flags
    confidence: Ints
    terms: dict[str, Floats]
    ledger: Ledger  # the facts, and what each added to which score
    supported: Flags  # per edge: an anomaly crosses it
    onset: float  # of the incident; NaN when nothing moved
    status: Literal["ranked", "no_anomaly", "no_data"]
    # A profile may leave out the rest.
    probability: Floats | None = None  # what they leave of 1 is for a cause that is not seen
    recurring: Flags | None = None  # nearly all that moved does so on other days too
    sick: Flags | None = None  # per pod: it has trouble of its own
    outside: bool = False  # traffic fell at the entry, so the cause lies before the system
    step_s: float = 0.0  # the usual time between samples


class Ranker(Protocol):
    """A profile. Measuring is the costly part, and depends on neither symptoms nor family."""

    # A reference takes each alert alone and the data as it is, and revises no lead.
    is_reference: bool
    kernels: tuple[Any, ...]  # those it compiles

    def measure(self, inputs: RankerInput) -> Any: ...

    def rank(self, inputs: RankerInput, measured: Any, shadow: Collection[str] = ()) -> Ranking:
        """Score every suspect. The lanes named in `shadow` are reported but not ranked on."""
