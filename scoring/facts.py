"""The table of facts: what detectors write, and the scorer reads."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from blamerank.scoring.compiled import Flags, Floats, Ints
from blamerank.scoring.signals import SERIES_ROLES

NONE = -1  # in place of an index

FactKind = Literal[
    "shift",  # a series moved
    "gap",  # all of an entity's series stopped
    "instance",  # one instance differs from its siblings
    "condition",
    "log",  # a template is new, or surges
    "change",
    "alert",  # one that is firing
    "verdicts",  # past incidents had this cause
    "rest",  # in a lead: a suspect's place in the graph, and the facts that add little to it
]

# Why a fact counts for less. Detectors give the reasons up to `routine`, the scorer the others.
Reason = Literal[
    "noise",  # it is hardly beyond what its series does anyway
    "few_calls",  # it rests on few calls
    "more_traffic",  # a resource grew only as much as the calls did
    "recurring",  # it is usual at this hour
    "like_peers",  # the same KPI does as much on other entities
    "has_room",  # a resource is far from its limit
    "untimely",  # it did not begin with the incident, or it has ended
    "over",  # it recovered before this incident began
    "routine",  # rollouts, scaling and start-ups bring it
    "repeats",  # a stronger fact of the entity says the same
    "other_kind",  # it is traffic, or the alert is about the other of latency and errors
    "unfelt",  # the entity's own requests are as usual
    "victim",  # of its dependency `by`
    "slow_caller",  # its timers include waiting for `by`
    "overloaded",  # by the calls of `by`
    "wrong_address",  # it failed from its first call, which `by` began to make
    "fewer_calls",  # its callers fail, or get fewer calls themselves
    "about_another",  # a log line that names `by`, or says that a call did not get through
    "node",  # it runs on `by`, which accounts for it
    "not_the_node",  # a node's shift, with no sign that what runs there suffers by it
    "off_path",  # no trouble joins it to the alert, or few of the alert's calls reach it
    "late",  # it began well after the first strong suspect, `by`
    "peripheral",  # a low PageRank: the anomalies do not lead to it
    "shadow",  # its lane is reported, but not ranked on
]

KINDS: tuple[FactKind, ...] = get_args(FactKind)
REASONS: tuple[Reason, ...] = get_args(Reason)
DOUBTS = REASONS.index("repeats")  # the reasons that detectors give

# Roles beyond those of series. Each is a row of `parameters.roles.WEIGHTS`.
UNEVEN = SERIES_ROLES  # one instance or version is worse than the others
CANNOT_RUN = SERIES_ROLES + 1  # for a reason of its own, such as its image or its memory
EXITS = SERIES_ROLES + 2  # it runs and fails, as it would if a dependency were missing
COMPLAINS = SERIES_ROLES + 3  # in its log
DELAYS = SERIES_ROLES + 4  # traces show that the time is lost in it, or on the way to it
BREAKS = SERIES_ROLES + 5  # and that failures arise there
CONTEXT = SERIES_ROLES + 6  # no trouble by itself: a change, an alert, past verdicts
ROLES = SERIES_ROLES + 7


class Facts(NamedTuple):
    """One item per fact. Times are seconds relative to now."""

    kind: Ints  # its place in `KINDS`
    role: Ints
    entity: Ints
    named: Ints  # the other entity that a log line is about, or NONE
    source: Ints  # its series, condition, template or change in the ranker's input, or NONE
    part: Ints  # for a source that is a part's series: its place in `ClusterInput.parts`
    onset: Floats  # infinity if it is not known
    end: Floats  # infinity while it lasts
    strength: Floats  # its evidence by itself
    before: Floats  # a series' levels; a template's usual lines, and its lines now
    after: Floats
    intermittent: Flags
    is_usual: Flags  # at this hour
    telling: Flags  # it is worth a reader's time, whatever it adds
    kept: Floats  # [doubt, fact]: the share of its strength that each doubt leaves

    @property
    def believed(self) -> Floats:
        """Each fact's strength, less its detector's doubts."""
        believed: Floats = self.strength * self.kept.prod(axis=0)
        return believed

    def of_kind(self, kind: FactKind) -> Flags:
        marks: Flags = self.kind == KINDS.index(kind)
        return marks


_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("kind", "role", "entity", "named", "source", "part"), NONE),
    **{"onset": np.inf, "end": np.inf, "strength": 0.0, "before": 0.0, "after": 0.0},
    **{"intermittent": False, "is_usual": False, "telling": True},
}


def facts_of(kind: FactKind, source: Ints, **columns: Any) -> Facts:
    """A detector's facts about these rows of its input.

    Each keyword is a column of `Facts`, or a doubt with the share that it leaves. Its value is
    one number for all, or an array over the whole input.
    """
    count = len(source)
    table = {name: np.empty(count, type(default)) for name, default in _DEFAULTS.items()}
    kept = np.ones((DOUBTS, count))
    for name, value in (_DEFAULTS | {"kind": KINDS.index(kind)} | columns).items():
        column = table[name] if name in table else kept[REASONS.index(name)]
        column[:] = value[source] if type(value) is np.ndarray else value
    table["source"] = source
    return Facts(**table, kept=kept)


def joined(tables: Iterable[Facts]) -> Facts:
    return Facts(*(np.concatenate(column, axis=-1) for column in zip(*tables, strict=True)))
