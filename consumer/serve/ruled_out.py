"""Why a service or node is not the first suspect, read from the terms of its ranking."""

from collections.abc import Iterator

from blamerank.consumer.identity.names import NODE_PREFIX
from blamerank.consumer.incident_view import MAX_OTHERS, IncidentView, Other, suspects_of
from blamerank.consumer.leads import Candidate
from blamerank.consumer.render.prompt import say_change, say_evidence, say_status
from blamerank.consumer.serve.graph import callees_by_caller, strongest_evidence
from blamerank.consumer.text import format_duration, format_time, mention

_VICTIM_SHARE = 0.5  # of its anomalies that others must explain for it to be called a victim
_LATE_S = 60.0  # after the first suspect


def why_not_first(view: IncidentView, candidate: Candidate) -> list[str]:
    lead = view["lead"]
    if lead["status"] != "ranked":
        return [f"{say_status(lead)} The order of the leads is only a guess."]
    if candidate["service"] == lead["candidates"][0]["service"]:
        return []
    return [f"Not first because: {_reasons(view, candidate)}."]


def why_unlisted(view: IncidentView, name: str) -> Iterator[str]:
    lead, others = view["lead"], view.get("others")
    other = next((other for other in others or [] if other["service"] == name), None)
    if lead["status"] == "no_data":
        yield "It was not ruled out: there was no data to rank on."
    elif other is not None:
        reasons = _reasons(view, other)
        yield f"It ranked {other['rank']}, with score {other['score']:.2f}, because: {reasons}."
        if other["has_signs"]:
            yield "It does have a fresh condition or new errors in its log, which counted for less."
        for evidence in other["evidence"]:
            yield f"Evidence: {say_evidence(evidence)} from {format_time(evidence['onset'])}"
    elif others is None or not (others or "unexplained" in lead):  # ranked by an earlier release
        yield "It scored below the leads. This incident was stored without the reasons."
    elif name in view.get("unmeasured", []) or _is_only_named(view, name):
        yield (
            "It was not ruled out by measurement: it reports no metrics, and nothing else that"
            " was seen points at it. Check it with your own tools."
        )
    elif len(others) >= MAX_OTHERS:
        yield f"It was ruled out because at least {MAX_OTHERS} others showed more trouble."
    else:
        yield (
            "It was ruled out because none of its metrics moved beyond their usual noise, and no"
            " fresh condition or new error was seen in it."
        )
    if view["verdict"] and view["verdict"]["root_cause"] == name:
        yield "Even so, a verdict has confirmed it as the cause."
    for change in view["changes"]:
        if name in change["services"]:
            yield f"Change: {say_change(change, lead['onset'], 160)}"


def _is_only_named(view: IncidentView, name: str) -> bool:
    """By an alert or a change, say, but by no sample or edge."""
    services = view.get("services", [])
    return name not in services and len(services) >= view.get("service_count", 0)


def _reasons(view: IncidentView, ranked: Candidate | Other) -> str:
    suspects, name = suspects_of(view["lead"]), ranked["service"]
    if not suspects:
        return "what moved was too faint to count as an anomaly"
    top, evidence, reasons = suspects[0], ranked["evidence"], []
    if view["lead"]["profile"] == "default" and _explained_share(ranked["terms"]) >= _VICTIM_SHARE:
        moved = strongest_evidence(view)
        callees = [callee for caller, callee in view["edges"] if caller == name]
        sources = sorted((c for c in callees if c in moved), key=lambda c: c not in top["path"])
        reasons.append(
            "it looks like a victim, as others account for most of what moved in it"
            + (f" (it calls {', '.join(map(mention, sources[:3]))})" if sources else "")
        )
    pods = top.get("instances", [])
    if top.get("kind") == "node" and name in (*top["path"][1:2], *(p.get("service") for p in pods)):
        reasons.append(f"it runs on {mention(top['service'])}, which accounts for its trouble")
    if name.startswith(NODE_PREFIX) and evidence:
        reasons.append(
            "a node's own shift counts only as far as its pods suffer while those elsewhere do not"
        )
    if _is_off_the_alerts_paths(view, name):
        reasons.append("no known calls lead from the alerting service to it")
    if not evidence:
        reasons.append("no metric of its own was seen to move")
    elif evidence[0].get("recurring"):
        reasons.append("it moves like this on other days at this hour")
    elif (
        top["evidence"] and (lag_s := evidence[0]["onset"] - top["evidence"][0]["onset"]) > _LATE_S
    ):
        reasons.append(f"it moved {format_duration(lag_s)} after {mention(top['service'])}")
    return "; ".join([*reasons, f"the evidence against {mention(top['service'])} is stronger"])


def _is_off_the_alerts_paths(view: IncidentView, name: str) -> bool:
    """Only a whole graph can tell, and only of a service."""
    symptoms, calls = view["lead"]["symptoms"], callees_by_caller(view)
    is_whole = 0 < len(view["edges"]) == view.get("edge_count")
    if not (symptoms and is_whole) or any(n.startswith(NODE_PREFIX) for n in (name, *symptoms)):
        return False
    reached, frontier = set(symptoms), set(symptoms)
    while frontier:
        frontier = {callee for caller in frontier for callee in calls.get(caller, ())} - reached
        reached |= frontier
    return name not in reached


def _explained_share(terms: dict[str, float]) -> float:
    """`baro` stands for all its anomalies and `tele` for the unexplained, both as x / (x + c)."""
    total, own = (t / max(1.0 - t, 1e-6) for t in (terms.get("baro", 0.0), terms.get("tele", 0.0)))
    return 1.0 - own / total if total > 0.0 else 0.0
