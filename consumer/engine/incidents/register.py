"""The incidents and alerts that an engine knows, and how they open, close and reopen.

Methods return the incidents that they changed, so that readers can be told.
"""

import msgspec

from blamerank.consumer.engine.incidents.alerts import series_of
from blamerank.consumer.engine.incidents.incident import (
    LONGEST_SILENCE_S,
    SILENCE_S,
    CloseReason,
    Incident,
)
from blamerank.consumer.engine.limits import MAX_ALERT_IDS, MAX_OPEN_INCIDENTS
from blamerank.consumer.engine.state.history import remember
from blamerank.consumer.events import Alert

_DAY_S = 86400.0


class KnownAlert(msgspec.Struct, array_like=True, gc=False):
    incident_id: str
    resolved: float | None = None


class TrackerState(msgspec.Struct):
    open: dict[str, Incident] = {}
    closed: dict[str, Incident] = {}  # those that may yet reopen, the longest closed first
    alerts: dict[str, KnownAlert] = {}  # by alert id, the least recently heard of first
    latest_ids: dict[str, str] = {}  # by `series_of`, where that is not the id itself
    closed_early: int = 0  # to stay within the limit on open incidents
    ranked: int = 0  # measurements
    reused: int = 0  # alerts answered without a ranking
    # The measurements that late changes and conditions have caused since that time.
    prompt_since: float = 0.0
    prompt_ranked: int = 0

    def incident(self, incident_id: str) -> Incident | None:
        return self.open.get(incident_id) or self.closed.get(incident_id)

    def is_repeat(self, alert: Alert) -> bool:
        """An id that starts again after it resolved is a new alert; anything else is a repeat."""
        known = self.alerts.get(alert.id)
        if known is None or (known.resolved is not None and alert.began > known.resolved):
            return False
        if known.resolved is None:
            self._note(alert, known)
        else:
            remember(self.alerts, alert.id, known, MAX_ALERT_IDS)
        return True

    def incident_repeated_by(self, alert: Alert) -> Incident | None:
        """The incident in which this alert is firing already, under this id or a later one."""
        known = self.alerts.get(alert.id)
        if alert.status != "firing" or known is None:
            return None
        if known.resolved is not None and (later := self.earlier_firing(alert)):
            known = self.alerts[later]
        return self.incident(known.incident_id) if known.resolved is None else None

    def earlier_firing(self, alert: Alert) -> str | None:
        """The id under which this same alert is firing, if that is not its own."""
        latest = self.latest_ids.get(series_of(alert)) if self.latest_ids else None
        known = None if latest in (None, alert.id) else self.alerts.get(latest or "")
        return latest if known is not None and known.resolved is None else None

    def note_alert(self, alert: Alert, incident: Incident) -> None:
        self._note(alert, KnownAlert(incident.id))

    def _note(self, alert: Alert, known: KnownAlert) -> None:
        remember(self.alerts, alert.id, known, MAX_ALERT_IDS)
        if (series := series_of(alert)) != alert.id:
            remember(self.latest_ids, series, alert.id, MAX_ALERT_IDS)

    def replace_alert(self, earlier_id: str, alert: Alert, incident: Incident) -> None:
        """Carry on an alert of this incident under a new id."""
        self.alerts[earlier_id].resolved = alert.ts
        self.note_alert(alert, incident)
        for record in incident.alerts:
            if record["id"] == earlier_id:
                record["id"] = alert.id

    def resolve(self, alert: Alert) -> list[Incident]:
        # Its start time may have been reset without our hearing it fire again.
        alert_id = alert.id if alert.id in self.alerts else self.earlier_firing(alert)
        return self.end_alert(alert_id, alert.ts) if alert_id else []

    def end_alert(self, alert_id: str, ts: float) -> list[Incident]:
        known = self.alerts[alert_id]
        if known.resolved is not None:
            return []
        known.resolved = ts
        if (incident := self.incident(known.incident_id)) is None:
            return []
        incident.resolve(alert_id, ts)
        if incident.firing <= 0:
            self.close(incident, ts, "resolved")
        return [incident]

    def add(self, incident: Incident) -> list[Incident]:
        """Open it. At the limit, the incident that has been silent for longest makes room."""
        changed = [incident]
        if len(self.open) >= MAX_OPEN_INCIDENTS:
            self.closed_early += 1
            oldest = min(self.open.values(), key=lambda other: other.last_heard)
            changed.append(self.close(oldest, oldest.last_heard, "limit"))
        self.closed.pop(incident.id, None)
        self.open[incident.id] = incident
        return changed

    def reopen(self, incident: Incident) -> list[Incident]:
        if incident.close_reason == "resolved":
            incident.last_closed = incident.closed
        incident.closed = incident.close_reason = None
        return self.add(incident)

    def close(self, incident: Incident, ts: float, reason: CloseReason) -> Incident:
        incident.closed, incident.close_reason = ts, reason
        self.open.pop(incident.id, None)
        # One that made room stays closed, or the repeats of a storm would push each other out.
        if reason != "limit":
            remember(self.closed, incident.id, incident, MAX_OPEN_INCIDENTS)
        return incident

    def close_silent(self, now: float) -> list[Incident]:
        """Close those not heard of for too long, and forget those that can no longer reopen."""
        silent = [
            incident
            for incident in self.open.values()
            if not -_DAY_S <= now - incident.last_heard <= SILENCE_S
            and not incident.last_heard <= now <= incident.silent_at
        ]
        for incident in list(self.closed.values()):
            kept_s = SILENCE_S if incident.close_reason == "resolved" else LONGEST_SILENCE_S
            if abs(now - (incident.closed or 0.0)) > kept_s:
                del self.closed[incident.id]
        return [self.close(incident, incident.silent_at, "silent") for incident in silent]

    def undo_silence_after(self, now: float) -> list[Incident]:
        """Reopen those that were closed for a silence that has not yet passed."""
        early = [
            incident
            for incident in self.closed.values()
            if incident.close_reason == "silent"
            and now < incident.silent_at
            and incident.last_heard - now <= _DAY_S
        ]
        return [changed for incident in early for changed in self.reopen(incident)]
