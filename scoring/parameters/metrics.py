"""The judgements behind ranking: one table for each stage, the same for every system.

Evidence is on one scale throughout: under 1 is weak, 2 is clear and 10 is overwhelming. A *spread*
is how far a series usually moves, and a *nat* is a unit of log-likelihood.
"""

from typing import Any, NamedTuple

from blamerank.scoring.compiled import Floats
from blamerank.scoring.parameters.cluster import ClusterParameters
from blamerank.scoring.parameters.roles import WEIGHTS
from blamerank.scoring.signals import FLOOR, ZERO


class Detection(NamedTuple):
    """One series in, one shift out."""

    own_zero: float = 0.05  # share of its mean below which a series of unknown unit is nothing
    least_baseline: float = 0.25  # share of a window that is always baseline: new series ramp up
    local: float = 20.0  # samples before a shift that give its old level; earlier ones may differ
    slack: float = 2.0  # spreads that a shift must exceed: below that it is noise
    largest: float = 32.0  # spreads beyond which size counts little: victims are loud too
    usual_move: float = 0.65  # the quantile of its past moves that is a series' spread
    magnitude: float = 0.5  # 0: size counts in spreads; 1: in floors, however noisy the series is
    glitch: float = 0.5  # samples of each shift that are not believed: one alone may be a glitch
    episodes: float = 3.0  # earlier visits to a level that may have been incidents, and no habit
    tail_index: float = 2.0  # how fast the chance falls beyond the baseline's peak (Pareto)
    doubt: float = 10.0  # nats at which a shift is half believed: noise has thousands of tries
    decisiveness: float = 2.0  # the power with which the odds of belief grow with those nats
    unknown: float = 0.5  # the weight of a series of unknown kind, or one that often spikes
    pause_s: float = 150.0  # the longest calm between two pulses of one fault
    drift: float = 0.3  # growth across a window, in e-folds, that caches and heaps show anyway
    recurring: float = 0.1  # what is left of a shift that happens every day at this hour
    far: float = 5.0  # spreads from its calm level at which a series was in an incident
    shared: float = 2.0  # series of requests that suffer together in an incident
    alike: float = 0.75  # the share of their series that two pulses of one fault have in common
    peers: float = 0.9  # the most that a resource loses for what its peers do too
    severalfold: float = 2.0  # a lone resource's weight doubles as its growth goes to twice this
    full: float = 0.9  # the share of its limit from which a resource is exhausted
    ample: float = 0.7  # the share of its limit below which a resource has room to spare
    least: float = 0.002  # evidence below which a shift is no fact at all
    faint: float = 0.12  # evidence below which a fact is not worth a reader's time


class Timing(NamedTuple):
    """Whether a shift belongs to the alert."""

    alert_wait_s: float = 300.0  # how long rules usually wait: an onset this old is half as likely
    skew_s: float = 30.0  # times this close are the same: scrapes and rate windows blur that much
    misfit_s: float = 120.0  # a shift that misses the incident by this long counts half
    echo: float = 0.5  # the share of its surprise that a shift lends to one that began with it
    spiky_series: float = 15.0  # so many of one kind halve a lone shift's surprise: one will spike
    first_sign_s: float = 300.0  # a sign of the first suspect this far before the onset moves it
    voters: float = 3.0  # the strongest shifts, which vote on the incident's onset
    symptom_vote: float = 9.0  # the weight of the alerting service's vote: its onset is the alert's
    cause_lead_s: float = 60.0  # how long saturation may build before requests suffer
    stale_s: float = 600.0  # samples that end this long before an alert say nothing of it
    missed_samples: float = 2.0  # how many a series may miss before it has stopped: scrapes fail
    few_calls: float = 15.0  # calls behind a shift that earn half its weight: few give wild values


class Propagation(NamedTuple):
    """Who is a victim."""

    visible: float = 0.6  # evidence from which an entity's series have moved
    suffering: float = 0.5  # the certainty from which requests suffer, or a service is down
    certain: float = 1.5  # evidence from which an anomaly is beyond doubt
    comparable: float = 0.4  # the share of the strongest evidence from which other evidence matters
    agreeing: float = 0.25  # what more series of one type add: they mostly repeat the first
    off_family: float = 0.5  # the weight of request KPIs that the alert does not name
    harmful: float = 3.0  # evidence from requests that shows a fault, where no alert says so
    silence: float = 4.0  # the evidence against a service that stops reporting, or being reached
    claimed: float = 1.0  # the evidence from what an alert says of its entity, if nothing else does
    vanished: float = 0.1  # the share of its calls below which an edge has none left
    explained: float = 0.85  # the most that a victim loses: the explanation may be wrong
    credit: float = 1.0  # what a callee gains of the evidence that it explains
    fan_out: float = 2.0  # how many times over a caller may feel a callee: retries and queues
    tail_share: float = 0.05  # the share of requests from which a tail percentile feels a callee
    callee_lean: float = 0.1  # how far an edge's own trouble leans to the callee, in edges
    drag: float = 2.0  # how many times more a caller must slow than its callees, to be their cause
    surge: float = 2.0  # the growth in calls from which a caller can overload a callee


class Traces(NamedTuple):
    """What the findings of traces count for. The first four are their weights."""

    own_time: float = 1.0
    call_gap: float = 1.0
    own_errors: float = 1.0
    unanswered: float = 1.0
    of_mean: float = 0.5  # the weight of a mean, which one slow call moves, beside the median
    caller_lead: float = 0.5  # how many more findings a caller needs than its callee, to be blamed
    felt: float = (
        0.4  # the share of the largest delay, in seconds, from which a delay counts in full
    )
    passed_on: float = 0.85  # what is lost of latency and errors that do not arise in a service


class Priors(NamedTuple):
    """What makes the same evidence count for more or less."""

    healthy_hop: float = 0.4  # the factor for each hop to the symptom that carries no trouble
    unreachable: float = 0.15  # the least such factor: the graph may lack an edge
    sparse_graph: float = 0.3  # the share of services with no edge at which the graph says nothing
    unconnected: float = 0.5  # a further factor for a workload that is not known to serve requests
    busy: float = 0.25  # the power of its share of the symptom's traffic that weighs a service
    symptom_restarts: float = 0.5  # of PageRank's walk at the symptoms, against the best suspect
    pagerank: float = 0.5  # the most that a low PageRank costs
    position: float = 0.002  # the evidence from position or a change alone, to order calm suspects
    latecomer: float = 0.4  # what moving well after the first suspect costs
    change: float = 1.5  # how much a change just before its onset adds to a service's evidence
    change_lasts_s: float = 3600.0  # half of that fades this slowly: faults can show long after
    change_late_s: float = 15.0  # how fast a change after the onset fades: only clocks can be off
    history: float = 0.5  # the most that past verdicts add


class Calibration(NamedTuple):
    """From evidence to probability. `python -m benchmarks.holdout` fits the first two."""

    sharpness: float = 2.0  # the power of its evidence that is a suspect's odds
    unseen_cause: float = 0.03  # the odds of a cause that no series shows
    unwatched: float = 0.2  # the odds of an unwatched dependency, as a share of its victim's
    medium: float = 0.4  # the least probability for `medium` confidence
    high: float = 0.9


class Parameters(NamedTuple):
    detection: Detection = Detection()
    timing: Timing = Timing()
    propagation: Propagation = Propagation()
    priors: Priors = Priors()
    calibration: Calibration = Calibration()
    cluster: ClusterParameters = ClusterParameters()
    traces: Traces = Traces()
    weights: Floats = WEIGHTS  # [role, column], as in `roles.py`
    floors: Floats = FLOOR  # the two judgements of the signal table, by kind
    zeros: Floats = ZERO

    @property
    def stages(self) -> tuple[Any, ...]:
        return self[: self._fields.index("weights")]

    def values(self) -> dict[str, float]:
        """Every constant by its name, which is unique across the stages."""
        return {name: value for stage in self.stages for name, value in stage._asdict().items()}

    def changed(self, **values: float) -> "Parameters":
        if unknown := values.keys() - self.values().keys():
            raise KeyError(f"no such parameter: {', '.join(sorted(unknown))}")
        stages: list[Any] = [
            stage._replace(
                **{name: float(values[name]) for name in stage._fields if name in values}
            )
            for stage in self.stages
        ]
        return self._replace(**dict(zip(self._fields, stages, strict=False)))


NEVER = 1e9
# Each rule, and the values that turn it off. `graph` is left out by giving the ranker no edges.
STEPS: dict[str, dict[str, float]] = {
    "graph": {},
    "bursts": {"pause_s": 0.0},
    "episodes": {"far": NEVER},
    "peers": {"peers": 0.0},
    "lone resources": {"severalfold": NEVER},
    "leaks": {"drift": NEVER},
    "corroboration": {"echo": 0.0},
    "unknown kinds": {"unknown": 1.0},
    "memory": {"recurring": 1.0},
    "onset": {"voters": 0.0},
    "support": {"few_calls": 0.0},
    "family": {"off_family": 1.0},
    "silence": {"silence": 0.0},
    "explaining": {"explained": 0.0, "credit": 0.0},
    "sides": {"callee_lean": NEVER},
    "drags": {"drag": NEVER},
    "surges": {"surge": NEVER},
    "paths": {"healthy_hop": 1.0, "unreachable": 1.0, "unconnected": 1.0},
    "traffic share": {"busy": 0.0},
    "pagerank": {"pagerank": 0.0},
    "order": {"latecomer": 0.0},
    "own time": {"own_time": 0.0},
    "call gaps": {"call_gap": 0.0},
    "deepest failures": {"own_errors": 0.0},
    "unanswered calls": {"unanswered": 0.0},
    "ends of gaps": {"caller_lead": NEVER},
    "sizes of delays": {"felt": 0.0},
    "traced victims": {"passed_on": 0.0},
    "all trace findings": dict.fromkeys(
        ("own_time", "call_gap", "own_errors", "unanswered", "passed_on"), 0.0
    ),
    "changes": {"change": 0.0},
    "history": {"history": 0.0},
    **{step: {step: 0.0} for step in ("conditions", "logs", "replicas", "nodes")},
}
