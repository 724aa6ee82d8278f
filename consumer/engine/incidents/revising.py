"""When a new ranking changes an incident's story."""

from blamerank.consumer.engine.incidents.incident import CHECK_S, Incident
from blamerank.consumer.engine.leads.candidates import CONFIDENCES
from blamerank.consumer.engine.leads.findings import Finding
from blamerank.consumer.leads import REPORTING, Candidate

_FADED = 0.8  # a suspect left with less than this share of its score has recovered, or is excused
_TELLING_CHANGE = 0.1  # the least `chg` term of a change that is worth a revision
_WAVERING = 0.1  # a probability that moves less has only crossed the line between two confidences


def is_revised_by(incident: Incident, found: Finding) -> bool:
    """Whether a fresh ranking has a new first suspect, confidence or fact, and may be believed."""
    known = incident.finding
    if known.provisional and not found.provisional:
        return True
    old, new = known.top, found.top
    if new is None:  # the fault has faded from view, which is no reason to take back a lead
        return False
    if found.onset is not None:
        expected = max(known.onset or incident.began, incident.last_alert)
        if found.onset > expected + CHECK_S:
            return False  # something else has broken since, and will raise its own alert
    if old is None:
        return True
    wavers = abs(new.get("probability", 0.0) - old.get("probability", 0.0)) < _WAVERING
    same = old["service"] == new["service"] and (old["confidence"] == new["confidence"] or wavers)
    first_logs = bool(new.get("logs")) and not old.get("logs")
    return (not same or first_logs or _has_new_fact(new, known)) and may_replace(incident, found)


def may_replace(incident: Incident, found: Finding) -> bool:
    """False if all that `found` shows is that the first suspect has recovered.

    Its victims keep their errors in the window, and would take the blame once it looks healthy.
    """
    known = incident.finding
    old, new = known.top, found.top
    if old is None or (known.provisional and not found.provisional):
        return True
    if new is None:
        return False
    now = found.candidate(old["service"])
    came_back = _is_down(old) and not (now and _is_down(now))
    if now is not None and now["score"] >= _FADED * old["score"] and not came_back:
        return True
    if new["service"] == old["service"]:
        is_as_sure = CONFIDENCES.index(new["confidence"]) >= CONFIDENCES.index(old["confidence"])
        return is_as_sure and not came_back
    is_victim = new["service"] in known.related
    if _has_new_fact(new, known) and not (is_victim and came_back):
        return True
    if is_victim or new["score"] < _FADED * old["score"]:
        return False
    if incident.last_closed is not None and (found.onset or 0.0) >= incident.last_closed:
        return True  # its alert fired again, and for this
    return not came_back and (old["confidence"] == "low" or old["service"] in found.related)


def _is_down(suspect: Candidate) -> bool:
    """Unlike a shift, this leaves little trace in the windows once it is over."""
    is_silent = any(shift["kpi"] == REPORTING for shift in suspect["evidence"])
    return is_silent or any("ended" not in c for c in suspect.get("conditions", ()))


def _has_new_fact(suspect: Candidate, known: Finding) -> bool:
    """Whether it has a condition, or a telling change, that the known finding lacks."""
    before = known.candidate(suspect["service"])
    reasons = {c["reason"] for c in before.get("conditions", ())} if before else set()
    if any(c["reason"] not in reasons and "ended" not in c for c in suspect.get("conditions", ())):
        return True
    seen = {change["id"] for change in before["changes"]} if before else set()
    is_new = any(change["id"] not in seen for change in suspect["changes"][:1])
    return is_new and suspect["terms"]["chg"] > _TELLING_CHANGE
