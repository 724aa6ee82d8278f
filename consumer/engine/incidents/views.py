"""An incident as readers see it, with the samples and the graph behind its lead."""

import numpy as np

from blamerank.consumer.engine.incidents.context import log_lines, series_each, series_table
from blamerank.consumer.engine.incidents.incident import FOLLOW_S, Incident
from blamerank.consumer.engine.state import rings
from blamerank.consumer.engine.state.layout import Layout
from blamerank.consumer.engine.state.system import System
from blamerank.consumer.engine.state.windows import SeriesKey
from blamerank.consumer.incident_view import (
    BASELINE_POINTS,
    VIEW_SCHEMA,
    Chart,
    IncidentView,
    suspects_of,
)
from blamerank.consumer.leads import REPORTING, ChangeRef, Fact, Lead
from blamerank.consumer.render.cases import lead_facts
from blamerank.consumer.render.moved import ranked
from blamerank.scoring.compiled import Floats
from blamerank.scoring.signals import ERRORS, LATENCY

_MAX_CHARTS = 9
_MAX_OF_SYMPTOM = 2
_MAX_PODS = 2  # with a chart of their own
_POINTS = 160  # of a chart; more if it takes more to reach back past the onset
_SPAN_S = 86400.0
_MAX_CHANGES = 20
_MAX_EDGES = 300
_MAX_NAMES = 1200


def view_of(system: System, incident: Incident, now: float | None, views: int = 1) -> IncidentView:
    """`views` is how many are made at once."""
    lead = incident.lead
    end = max(lead["ts"], min(now or 0.0, incident.last_alert + FOLLOW_S))
    layout = system.layout
    near = {*lead["symptoms"], *(n for c in lead["candidates"] for n in (c["service"], *c["path"]))}
    finding, onset = incident.finding, min(lead["onset"] or incident.opened, end)
    facts = [*lead_facts(lead), *finding.others]
    logs, log_count = log_lines(system, onset, end)
    # The change that ended it may come long after the last alert.
    changes = system.recent_changes(
        incident.began, max(end, incident.closed or (now or end) + FOLLOW_S)
    )
    return IncidentView(
        schema=VIEW_SCHEMA,
        id=incident.id,
        status="open" if incident.closed is None else "closed",
        opened=incident.opened,
        updated=max(lead["ts"], incident.closed or 0.0),
        closed=incident.closed,
        alert_count=incident.alert_count,
        alerts=[alert.copy() for alert in incident.alerts],
        lead=lead,
        first_ranking=incident.first_ranking,
        top_leads=incident.top_leads,
        verdict=system.history.verdicts.get(incident.id),
        changes=_nearest_changes(changes, near),
        edges=_nearest_edges(layout, near),
        charts=_charts(system, lead, facts, end),
        alert=incident.subject.text,
        facts=finding.others,
        also_moved=finding.also_moved,
        title=incident.title,
        severity=incident.severity,
        close_reason=incident.close_reason,
        services=layout.names[:_MAX_NAMES],
        edge_count=len(layout.pairs),
        service_count=len(layout.names),
        unmeasured=_unmeasured(layout),
        series=series_table(
            system, facts, sorted(near), onset, end, finding.step_s, series_each(views)
        ),
        series_count=len(layout.keys),
        logs=logs,
        log_count=log_count,
    )


def _nearest_changes(changes: list[ChangeRef], near: set[str]) -> list[ChangeRef]:
    """In a busy cluster, the latest of those that touch the lead or name no service at all."""
    by_interest = sorted(
        changes, key=lambda c: not c["services"] or not near.isdisjoint(c["services"])
    )
    return sorted(by_interest[-_MAX_CHANGES:], key=lambda change: change["ts"])


def _nearest_edges(layout: Layout, near: set[str]) -> list[list[str]]:
    """The whole graph; of a large one, the edges within the lead, then those that touch it."""
    pairs = layout.pairs
    if len(pairs) > _MAX_EDGES:
        is_near = np.zeros(len(layout.names), np.int64)
        is_near[[layout.index[name] for name in near if name in layout.index]] = 1
        ends = is_near[layout.callers] + is_near[layout.callees]
        edges = np.concatenate([np.flatnonzero(ends == 2), np.flatnonzero(ends == 1)])
        pairs = [pairs[edge] for edge in edges[:_MAX_EDGES].tolist()]
    return [list(pair) for pair in pairs]


def _unmeasured(layout: Layout) -> list[str]:
    series = np.bincount(layout.service, minlength=len(layout.names))[:_MAX_NAMES]
    return [layout.names[service] for service in np.flatnonzero(series == 0).tolist()]


def _charts(system: System, lead: Lead, facts: list[Fact], end: float) -> list[Chart]:
    """The series behind the first suspects' evidence, then the symptom's own.

    A chart is empty once its samples have left the windows; readers then keep the earlier ones.
    """
    suspects, charts = suspects_of(lead), []
    for top in suspects[:1]:
        for pod in top.get("instances", [])[:_MAX_PODS]:
            if not pod["evidence"] or (evidence := pod["evidence"][0])["kpi"] == REPORTING:
                continue
            key = SeriesKey(pod.get("service", top["service"]), "", evidence["kpi"])
            times, values = system.instance_samples(key.service, pod["name"], key.kpi, end)
            chart = _chart(system, key, evidence["onset"], times + end, values)
            charts.append(chart | {"instance": pod["name"]})

    onsets: dict[SeriesKey, float] = {}
    for position, candidate in enumerate(suspects[:3]):
        for evidence in candidate["evidence"][: 1 if position else 3]:
            caller, service = evidence.get("edge", ["", candidate["service"]])
            for key in _keys_showing(system, SeriesKey(service, caller, evidence["kpi"])):
                onsets.setdefault(key, evidence["onset"])
    # Of the symptom's own series, those that moved; if none did, those of its requests.
    own = system.layout.own_keys(lead["symptom"] or "")
    moved = [
        key
        for fact in ranked(fact for fact in facts if fact["entity"] == lead["symptom"])
        if (shift := fact.get("shift")) and fact.get("end", end) >= (lead["onset"] or 0.0)
        for caller, service in [shift.get("edge", ["", fact["entity"]])]
        for key in _keys_showing(system, SeriesKey(service, caller, shift["kpi"]))
    ]
    of_requests = [key for key in own if system.windows.kind_of(key.kpi) in (ERRORS, LATENCY)]
    for key in moved[:_MAX_OF_SYMPTOM] or of_requests[:_MAX_OF_SYMPTOM]:
        onsets.setdefault(key, lead["onset"] or lead["ts"])

    rows = system.windows.rows
    for key, onset in list(onsets.items())[: _MAX_CHARTS - len(charts)]:
        wanted = np.array([rows[key]] if key in rows else [], np.int64)
        _, times, values = rings.read(system.windows.rings, wanted, end, _SPAN_S)
        charts.append(_chart(system, key, onset, times + end, values))
    return charts


def _keys_showing(system: System, key: SeriesKey) -> list[SeriesKey]:
    """Silence has no series of its own. Any series of the service shows it, by ending."""
    if key.kpi != REPORTING:
        return [key]
    own = system.layout.own_keys(key.service)
    return sorted(own, key=lambda own_key: system.windows.kind_of(own_key.kpi))[:1]


def _chart(system: System, key: SeriesKey, onset: float, times: Floats, values: Floats) -> Chart:
    baseline = int(times.searchsorted(onset)) - BASELINE_POINTS
    start = max(0, min(len(times) - _POINTS, baseline))
    return Chart(
        service=key.service,
        kpi=key.kpi,
        unit=system.windows.unit_of(key.kpi),
        edge=[key.caller, key.service] if key.caller else None,
        times=times[start:].round(3).tolist(),
        values=values[start:].tolist(),
        onset=onset,
    )
