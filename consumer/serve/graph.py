"""The call graph as a page shows it: the blamed path in full, and the rest folded away."""

from collections import defaultdict
from typing import NamedTuple

from blamerank.consumer.incident_view import IncidentView, suspects_of
from blamerank.consumer.leads import Hop

# How a hop reads from its caller's end, and from its callee's.
_RELATIONS = {
    "calls": ("calls", "is called by"),
    "reads_from": ("reads from", "is read by"),
    "runs_on": ("runs on", "hosts"),
}


class Step(NamedTuple):
    """A stop on the way from the first suspect to the alert.

    `relation` leads to the next stop, and is empty on the last. `callers` and `callees` are the
    neighbours that are not on the path.
    """

    name: str
    suspect: bool
    alerting: bool
    relation: str
    supported: bool
    callers: list[str]
    callees: list[str]


def blamed_path(view: IncidentView) -> list[Step]:
    """Without a suspect, the alerting service alone; without a path, the two unjoined."""
    lead, suspects = view["lead"], suspects_of(view["lead"])
    top = suspects[0] if suspects else None
    ends = [top["service"] if top else None, lead["symptom"]]
    names = top["path"] if top and top["path"] else list(dict.fromkeys(filter(None, ends)))
    hops = top["hops"] if top else []
    return [
        Step(
            name=name,
            suspect=top is not None and i == 0,
            alerting=name in lead["symptoms"],
            relation=_relation(name, hops[i]) if i < len(hops) else "",
            supported=i < len(hops) and hops[i]["supported"],
            callers=[a for a, b in view["edges"] if b == name and a not in names],
            callees=[b for a, b in view["edges"] if a == name and b not in names],
        )
        for i, name in enumerate(names)
    ]


def _relation(name: str, hop: Hop) -> str:
    from_caller, from_callee = _RELATIONS[hop.get("kind", "calls")]
    return from_callee if hop["callee"] == name else from_caller


def callees_by_caller(view: IncidentView) -> dict[str, list[str]]:
    calls = defaultdict(list)
    for caller, callee in view["edges"]:
        calls[caller].append(callee)
    return dict(sorted(calls.items()))
