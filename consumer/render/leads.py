"""The parts of a lead that are not facts, in words."""

from collections.abc import Iterator

from blamerank.consumer.incident_view import is_asked_for
from blamerank.consumer.leads import Candidate, Lead, SimilarIncident
from blamerank.consumer.render.cases import lead_facts, say_briefly
from blamerank.consumer.render.wording import KINDS, TERSE, Case, Voice, say_offset
from blamerank.consumer.text import format_names, format_time, mention, quote

RIVAL = 0.15  # the probability from which a second suspect matters
OUTSIDE = "traffic fell at this entry, so the cause is outside the system"


def kind_of(candidate: Candidate) -> str:
    kind = candidate.get("entity_kind") or candidate.get("kind", "service")
    return "outside host" if kind == "host" else kind


def say_suspect(candidate: Candidate) -> str:
    """Its name, with the namespace unless the name has it."""
    name, namespace = candidate["service"], candidate.get("namespace")
    if candidate.get("entity_kind") == "host":
        return f"{mention(name)}, an outside host"
    return mention(name) + (f" in {mention(namespace)}" if namespace and "/" not in name else "")


def say_probability(probability: float) -> str:
    """Never `0%` or `100%`: nothing here is certain."""
    return f"{min(max(round(100 * probability), 1), 99)}%"


def say_evidence(
    candidate: Candidate, case: Case, most: int | None = None, voice: Voice = TERSE
) -> list[str]:
    """The `most` telling things that are known against a suspect."""
    return [OUTSIDE] * candidate.get("outside", False) + say_briefly(case, most, voice)


def say_path(candidate: Candidate) -> str:
    """From the suspect to the symptom; `-?->` is a hop that no anomaly supports."""
    if not candidate["path"]:
        return "no path to the symptom"
    text = f"path {mention(candidate['path'][0])}"
    for hop, name in zip(candidate["hops"], candidate["path"][1:], strict=True):
        arrow = "->" if hop["supported"] else "-?->"
        if hop.get("kind") == "runs_on":
            arrow = "hosts" if name == hop["caller"] else "runs on"
        text += f" {arrow} {mention(name)}"
    return text if candidate["hops"] else f"it is the alerting {kind_of(candidate)}"


def say_status(lead: Lead) -> str:
    if "failure" in lead and lead["status"] == "no_data":
        return "blamerank itself failed, so nothing was ranked."
    if lead["status"] == "no_data":
        return "There is no data to rank on."
    if lead["status"] == "no_anomaly":
        if "coverage" in lead and lead["symptom"] in lead["coverage"]["unmeasured"]:
            return "The alerting service is not measured, and nothing else stands out as a cause."
        if any(KINDS[fact["kind"]].is_sign for fact in lead_facts(lead)) or lead.get("moved"):
            return "Nothing that moved stands out as a cause."
        return "Nothing moved beyond its usual noise."
    if lead["recurring"]:
        return "What moved also does so on other days at this hour."
    return "" if lead["onset"] is None else f"Onset {format_time(lead['onset'])}."


def say_other_moves(lead: Lead, told: set[str]) -> Iterator[str]:
    """The strongest fact of each entity that is not `told` of yet, the candidates first."""
    told, listed = set(told), {candidate["service"] for candidate in lead["candidates"]}
    for moved in sorted(lead.get("moved", []), key=lambda moved: moved["entity"] not in listed):
        if moved["entity"] not in told:
            told.add(moved["entity"])
            when = say_offset(moved, lead["onset"])
            yield f"{mention(moved['entity'], 60)} {moved['text']}{when}"


def warnings_of(lead: Lead) -> list[str]:
    """Whoever asks about the whole system need not be warned that they named no service."""
    return [w for w in lead["warnings"] if not (is_asked_for(lead) and "names no service, so" in w)]


def say_check(lead: Lead, voice: Voice = TERSE) -> list[str]:
    """If the second suspect is a real rival, the one check that would decide between the two."""
    pair = lead["candidates"][:2]
    if lead["status"] != "ranked" or len(pair) < 2 or pair[1].get("probability", 0.0) < RIVAL:
        return []
    names = [voice.name(candidate["service"], 60) for candidate in pair]
    for (one, other), (its_name, other_name) in ((pair, names), (pair[::-1], names[::-1])):
        if other["service"] in one["path"] and one.get("kind") == "node":
            return [f"To decide: if {other_name} is healthy on other nodes, it is {its_name}."]
        if other["service"] in one["path"] and one["hops"][0]["callee"] == one["service"]:
            check = f"if requests to {other_name} that do not reach {its_name} are healthy"
            return [f"To decide: {check}, it is {its_name}."]
    return [f"To decide: see whether the bad requests pass through {names[0]} or {names[1]}."]


def say_similar(similar: SimilarIncident) -> str:
    day, cause = format_time(similar["ts"])[:10], mention(similar["root_cause"])
    note = f", {quote(similar['note'], 100)}" if similar["note"] else ""
    return f"Similar incident: {day}, confirmed cause {cause}{note}"


def say_unseen(lead: Lead, voice: Voice = TERSE) -> list[str]:
    """A line on what the ranking could not see, unless it saw everything."""
    if (coverage := lead.get("coverage")) is None:
        return []
    gaps = {
        "no metrics of": coverage["unmeasured"],
        "no known calls to or from": coverage["unlinked"],
        "metrics not understood in job": coverage["unread"],
    }
    said = "; ".join(
        f"{gap} {format_names([voice.name(name, 60) for name in names])}"
        for gap, names in gaps.items()
        if names
    )
    return [f"Not seen: {said}."] if said else []
