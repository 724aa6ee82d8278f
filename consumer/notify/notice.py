"""What a message says, before it is put into the form of its target."""

from typing import Any, Literal

import msgspec

from blamerank.consumer.incident_view import IncidentView, suspects_of
from blamerank.consumer.leads import Candidate, Lead
from blamerank.consumer.render.cases import case_of, lead_facts, say_briefly
from blamerank.consumer.render.leads import (
    RIVAL,
    say_evidence,
    say_probability,
    say_status,
    say_suspect,
)
from blamerank.consumer.render.wording import MESSAGE
from blamerank.consumer.text import flatten, format_count, format_duration, mention

NOTICE_FORMAT = 1
_FACTS = 3
_UNRESOLVED = {
    "silent": "Its alerts stopped arriving, but did not resolve.",
    "limit": "It was closed because too many incidents are open, and may still be going on.",
}


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """One message, as it waits in Redis. `title` and `lines` hold outside text, not escaped."""

    format: int = NOTICE_FORMAT
    id: str  # the same each time that it is sent
    kind: Literal["lead", "resolved", "reopened", "test"]
    title: str
    lines: list[str]
    link: str | None
    incident_id: str | None = None
    severity: str | None = None
    ts: float  # when the trouble began, in the events' time
    until: float | None = None  # when it ended
    queued_at: float  # by the wall clock
    lead: dict[str, Any] | None = None  # kept only for targets that send it whole


def first_suspect(lead: Lead) -> Candidate | None:
    return next(iter(suspects_of(lead)), None)


def lead_notice(lead: Lead, link: str | None, queued_at: float, is_update: bool) -> Notice:
    """`is_update`: the target has had a message about this incident before."""
    suspect = first_suspect(lead)
    if suspect is None:
        finding, lines = "no suspect yet", [say_status(lead)]
        lines += [line for c in lead["candidates"] for line in _change_line(c, lead)][:1]
    else:
        finding = f"{'now suspect' if is_update else 'suspect'} {_with_odds(suspect)}"
        lines = _suspect_lines(suspect, lead)
    lines += [f"Warning: {flatten(warning, 160)}" for warning in lead["warnings"][:1]]
    return Notice(
        id=lead["id"],
        kind="lead",
        title=f"{_alert_title(lead)}: {finding}",
        lines=[line for line in lines if line],
        link=link,
        incident_id=lead["incident_id"],
        severity=lead["alert"]["severity"] if "alert" in lead else None,
        ts=lead["ts"] if is_update or lead["onset"] is None else lead["onset"],
        queued_at=queued_at,
    )


def end_notice(view: IncidentView, link: str | None, queued_at: float) -> Notice:
    lead, closed, count = view["lead"], view["closed"] or view["updated"], view["alert_count"]
    reason = view.get("close_reason") or "resolved"
    span = f"{format_duration(closed - view['opened'])}, {format_count(count, 'alert')}"
    lines = [f"It lasted {span}. {_UNRESOLVED.get(reason, '')}".rstrip()]
    if view["verdict"]:
        lines.append(f"Confirmed cause: {mention(view['verdict']['root_cause'])}")
    elif suspect := first_suspect(lead):
        lines.append(f"First suspect: {_with_odds(suspect)}. No cause is confirmed yet.")
    return Notice(
        id=f"end-{view['id']}-{queued_at:.0f}",
        kind="resolved",
        title=f"{'Resolved' if reason == 'resolved' else 'Closed'}: {_incident_title(view)}",
        lines=lines,
        link=link,
        incident_id=view["id"],
        severity=view.get("severity"),
        ts=view["opened"],
        until=max(closed, view["opened"]),
        queued_at=queued_at,
    )


def return_notice(view: IncidentView, link: str | None, queued_at: float) -> Notice:
    suspect = first_suspect(view["lead"])
    lines = [f"First suspect: {_with_odds(suspect)}."] if suspect else []
    return Notice(
        id=f"again-{view['id']}-{queued_at:.0f}",
        kind="reopened",
        title=f"Firing again: {_incident_title(view)}",
        lines=[*lines, "It may be flapping, so its end is told only once it has stayed quiet."],
        link=link,
        incident_id=view["id"],
        severity=view.get("severity"),
        ts=view["updated"],
        queued_at=queued_at,
    )


def trial_notice(target: str, link: str | None, now: float) -> Notice:
    return Notice(
        id=f"test-{now * 1000:.0f}",
        kind="test",
        title="Test message from blamerank",
        lines=[f"Leads for the target {target} will arrive here. There is no incident."],
        link=link,
        ts=now,
        queued_at=now,
    )


def _incident_title(view: IncidentView) -> str:
    return flatten(view.get("title") or _alert_title(view["lead"]), 160)


def _alert_title(lead: Lead) -> str:
    where = f" on {mention(lead['symptom'])}" if lead["symptom"] else ""
    return flatten(lead["alert_name"], 80) + where


def _with_odds(suspect: Candidate) -> str:
    """Its name and probability, or its confidence where the profile gives no probability."""
    probability = suspect.get("probability")
    odds = say_probability(probability) if probability else f"{suspect['confidence']} confidence"
    return f"{say_suspect(suspect)} ({odds})"


def _suspect_lines(suspect: Candidate, lead: Lead) -> list[str]:
    unchanged = (fact for fact in lead_facts(lead) if fact["kind"] != "change")
    facts = say_evidence(suspect, case_of(suspect["service"], lead, unchanged), _FACTS, MESSAGE)
    lines = [f"Evidence: {'; '.join(facts)}"] if facts else []
    lines += _change_line(suspect, lead)
    if lead["recurring"]:
        lines.append(say_status(lead))
    rivals = [c for c in lead["candidates"][1:3] if c.get("probability", 0.0) >= RIVAL]
    if rivals:
        lines.append(f"Also possible: {', '.join(map(_with_odds, rivals))}")
    return lines


def _change_line(suspect: Candidate, lead: Lead) -> list[str]:
    changes = (fact for fact in lead_facts(lead) if fact["kind"] == "change")
    said = say_briefly(case_of(suspect["service"], lead, changes), 1)
    return [f"Change to {mention(suspect['service'])}: {change}" for change in said]
