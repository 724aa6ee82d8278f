"""Which alerts are one incident. In each rule, `found` is the alert's own ranking."""

import math

import numpy as np

from blamerank.consumer.engine.incidents.alerts import rule_of, series_of
from blamerank.consumer.engine.incidents.incident import LONGEST_SILENCE_S, SILENCE_S, Incident
from blamerank.consumer.engine.leads.findings import Finding
from blamerank.consumer.engine.state import rings
from blamerank.consumer.engine.state.claims import is_probe
from blamerank.consumer.engine.state.windows import SeriesKey, Windows
from blamerank.consumer.events import Alert
from blamerank.consumer.leads import REPORTING, Candidate
from blamerank.consumer.render.wording import topic_of
from blamerank.scoring.signals import NO_KIND, family_of

_REUSE_S = 15.0  # how old a ranking may be and still answer another alert
_TOGETHER_S = 300.0  # alert rules wait about this long, so one fault's alerts spread over it
_SPREAD_S = 120.0  # how long trouble takes to get from a cause to its victims
_BRIEF_S = 180.0  # too short a pause for one fault to end and another to raise its alert
_FLAP_S = 900.0  # the longest pause of a flapping alert, unless its fault is seen to last
_LASTED = 0.85  # the share of samples at the faulty level, in a fault that never went away
_NOW_S, _MOSTLY = 60.0, 0.5  # a fault is back if it shows in half of the last minute
_FAINT = 0.02  # of a score: a sign that adds less is noise
_MAX_FLAPS_TRIED = 5


def is_answered_by(alert: Alert, incident: Incident) -> bool:
    """Whether the incident has just been ranked and already covers this alert, as in a storm."""
    finding = incident.finding
    if incident.stale or abs(alert.ts - finding.now) > _REUSE_S:
        return False
    if alert.service not in finding.related and alert.service not in incident.symptoms:
        return False
    if finding.top is None or finding.top["confidence"] == "low":
        return False
    return (
        family_of(alert.kpi) in incident.families
        and abs(alert.began - incident.began) <= _TOGETHER_S
    )


def shares_fault(alert: Alert, found: Finding, incident: Incident) -> bool:
    """Whether the alert is close in time to an open incident, and shares its cause or a path."""
    known = incident.finding
    if not incident.opened - _TOGETHER_S <= alert.ts <= incident.last_alert + SILENCE_S:
        return False
    if _is_of_another_time(alert, found, incident):
        return False
    ours, theirs = known.top, found.top
    if ours is None or theirs is None or known.onset is None or found.onset is None:
        return alert.ts - incident.last_alert <= _TOGETHER_S and _is_near(alert, found, incident)
    if found.connection == "unconnected" and alert.service not in incident.symptoms:
        return False
    if found.connection == "unknown" and not _is_alike(alert, incident):
        return False
    apart_s = _onsets_apart_s(found, known)
    if ours["service"] == theirs["service"]:
        return apart_s <= max(_TOGETHER_S, 2.0 * found.step_s)
    if apart_s > max(_SPREAD_S, 2.0 * found.step_s):
        return False
    return theirs["service"] in known.related or ours["service"] in found.related


def _is_of_another_time(alert: Alert, found: Finding, incident: Incident) -> bool:
    """Whether one of the two began before the oldest samples, and the other well apart from it."""
    too_old = found.too_old or incident.finding.too_old
    return too_old and abs(alert.began - incident.began) > _TOGETHER_S


def _onsets_apart_s(one: Finding, other: Finding) -> float:
    if one.onset is None or other.onset is None:
        return math.inf
    return abs(one.onset - other.onset)


def _is_near(alert: Alert, found: Finding, incident: Incident) -> bool:
    """Without evidence on one side, only the graph is left to go by."""
    if alert.service is None:
        return not incident.symptoms and _has_name(incident, alert.name)
    if alert.service in incident.symptoms or alert.service in incident.finding.related:
        return True
    return not found.related.isdisjoint(incident.symptoms)


def _is_alike(alert: Alert, incident: Incident) -> bool:
    """For an alert that the graph cannot place: whether it is of the incident's kind."""
    if alert.service in incident.symptoms or _has_name(incident, alert.name):
        return True
    return family_of(alert.kpi) != NO_KIND or is_probe(alert)


def _has_name(incident: Incident, name: str) -> bool:
    return any(known["name"] == name for known in incident.alerts)


def flapping(
    alert: Alert, found: Finding, incidents: list[Incident], windows: Windows
) -> Incident | None:
    """The first incident whose own alert this is, firing again for the same fault."""
    rule = rule_of(alert)
    own = [incident for incident in incidents if rule in incident.rules][:_MAX_FLAPS_TRIED]
    # Once the alert has been about another fault, readers have moved on from an earlier one.
    latest = max((incident.opened for incident in own), default=0.0)
    own = [i for i in own if i.closed is None or i.closed >= latest]
    return next((i for i in own if _is_flap(alert, found, i, windows)), None)


def _is_flap(alert: Alert, found: Finding, incident: Incident, windows: Windows) -> bool:
    """The same alert ten minutes later is often another fault, so a long pause needs proof."""
    ended = incident.closed if incident.close_reason == "resolved" else None
    pause_s = alert.ts - (incident.last_heard if ended is None else ended)
    if alert.ts < incident.opened or pause_s > SILENCE_S:
        return False
    if _is_of_another_time(alert, found, incident) or _shows_another_fault(
        found, incident, pause_s
    ):
        return False
    if pause_s <= _BRIEF_S:
        return True
    ours, theirs = incident.finding.top, found.top
    is_same_alert = series_of(alert) in incident.rules
    if ours is None:  # only the alert itself is left to go by
        blind = incident.topic is not None or found.status == "no_data"
        return theirs is None and is_same_alert and pause_s <= (_FLAP_S if blind else _TOGETHER_S)
    # The old story may stand in for the new ranking only if it was a sure one.
    was_sure = any(
        (s["service"], s["confidence"]) == (ours["service"], "high") for s in incident.top_leads
    )
    if theirs is not None and theirs["service"] == ours["service"]:
        is_back = was_sure or (is_same_alert and theirs["confidence"] != "low")
    else:  # a fault that keeps returning becomes part of the baseline, and drops out of rankings
        is_back = was_sure and _is_faulty(
            ours, alert.ts, max(_NOW_S, 2.0 * found.step_s), windows, _MOSTLY
        )
    if not is_back:
        return False
    has_flapped = is_same_alert and incident.last_closed is not None
    if pause_s <= (_FLAP_S if has_flapped else _TOGETHER_S):
        return True
    if not ours["evidence"]:
        return _onsets_apart_s(found, incident.finding) <= _SPREAD_S
    return _is_faulty(ours, alert.ts, pause_s, windows, _LASTED)


def is_restart(alert: Alert, found: Finding, incident: Incident, windows: Windows) -> bool:
    """Whether an alert that we hold to be firing, now with a new start, has fired all along.

    If not, its resolution was lost, and it is owed a lead like any new alert.
    """
    pause_s, ours = alert.ts - incident.last_heard, incident.finding.top
    if pause_s > LONGEST_SILENCE_S or _shows_another_fault(found, incident, pause_s):
        return False
    if pause_s <= _TOGETHER_S:
        return True
    if ours is not None and ours["evidence"]:
        return _is_faulty(ours, alert.ts, pause_s, windows, _LASTED)
    return incident.closed is None and (found.onset or 0.0) <= incident.last_heard


def _shows_another_fault(found: Finding, incident: Incident, pause_s: float) -> bool:
    """Whether `found`, made `pause_s` after the incident was last heard of, has a new cause."""
    known, theirs = incident.finding, found.top
    if theirs is None or known.top is None:
        return False
    is_afresh = incident.close_reason == "resolved" and (found.onset or 0.0) > incident.last_alert
    if is_afresh and theirs["confidence"] != "low" and not _shows_again(known.top, found):
        return True
    if theirs["service"] in incident.announced:
        return False
    if pause_s > _BRIEF_S:
        return theirs["confidence"] != "low" or known.top["confidence"] == "low"
    # A fault that comes and goes leaves its victims, or mere noise, first between its pulses.
    return theirs["confidence"] != "low" and theirs["service"] not in known.related


def _shows_again(suspect: Candidate, found: Finding) -> bool:
    """Whether the sign that told most against it, if it had one, is still in `found`."""
    name, before = suspect["service"], [topic_of(shift) for shift in suspect["evidence"][:1]]
    own = (fact for fact in found.facts or () if fact["entity"] == name)
    signs = (fact for fact in own if fact["added"].get(name, 0.0) >= _FAINT)
    return not before or any("shift" in it and topic_of(it["shift"]) in before for it in signs)


def _is_faulty(
    suspect: Candidate, now: float, span_s: float, windows: Windows, share: float
) -> bool:
    """Whether its most telling series was at its faulty level for this share of the span."""
    if not suspect["evidence"]:
        return False
    shift = suspect["evidence"][0]
    caller, service = shift.get("edge", ("", suspect["service"]))
    if shift["kpi"] == REPORTING:
        rows = [row for key, row in windows.rows.items() if key[:2] == (service, "")]
    else:
        row = windows.rows.get(SeriesKey(service, caller, shift["kpi"]))
        rows = [] if row is None else [row]
    values = rings.read(windows.rings, np.array(rows, np.int64), now, span_s)[2]
    if shift["kpi"] == REPORTING or not len(values):
        return shift["kpi"] == REPORTING and not len(values)
    faulty = np.abs(values - shift["after"]) < np.abs(values - shift["before"])
    return bool(faulty.mean() >= share)
