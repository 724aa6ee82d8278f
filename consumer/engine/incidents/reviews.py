"""Ranks open incidents again as time passes and news comes, and revises their leads."""

from blamerank.consumer.engine.incidents import revising
from blamerank.consumer.engine.incidents.analyses import Analyses
from blamerank.consumer.engine.incidents.announcing import Announcer
from blamerank.consumer.engine.incidents.incident import CHECK_S, FOLLOW_S, MAX_REVISIONS, Incident
from blamerank.consumer.engine.incidents.register import TrackerState
from blamerank.consumer.engine.state.system import CHANGES_BEFORE_S, RankRequest, System
from blamerank.consumer.events import Change
from blamerank.consumer.leads import Lead

# The most work that one event does for open incidents. The rest wait for the next.
MAX_MEASUREMENTS = 3
MAX_RANKINGS = 48
# How many series late changes and conditions may have measured at once, in each `CHECK_S`.
_PROMPT_SERIES = 100_000
_OVERHEAD_SERIES = 1_000  # what a ranking costs besides its series


class Reviews:
    def __init__(
        self, system: System, state: TrackerState, analyses: Analyses, announcer: Announcer
    ) -> None:
        self._system, self._state = system, state
        self._analyses, self._announcer = analyses, announcer

    def on_change(self, change: Change, now: float) -> list[Lead]:
        """A deploy may be reported after its symptoms, so incidents near it are ranked again."""
        # Those that are no longer ranked still show it: it may be the rollback that ends them.
        self._announcer.touch(
            *(i for i in self._state.open.values() if change.began > i.last_alert + FOLLOW_S)
        )
        near = [
            incident
            for incident in self._state.open.values()
            if incident.began - CHANGES_BEFORE_S <= change.ts
            and change.began <= incident.last_alert + FOLLOW_S
        ]
        for incident in near:
            incident.stale = True
        changed = set(change.services)
        near.sort(key=lambda i: changed.isdisjoint(c["service"] for c in i.finding.candidates))
        return self._review_promptly(near, max(now, change.ts))

    def on_condition(self, ts: float, now: float) -> list[Lead]:
        """Conditions come in bursts, so only an incident with no suspect yet is ranked at once."""
        near = [i for i in self._state.open.values() if abs(ts - i.last_alert) <= FOLLOW_S]
        for incident in near:
            incident.stale = True
        return self._review_promptly([i for i in near if i.finding.top is None], max(now, ts))

    def on_source(self, now: float) -> list[Lead]:
        """A source may have caught up, and brought the samples that a lead had to do without."""
        waiting = [i for i in self._state.open.values() if i.finding.provisional]
        return self._review_promptly(waiting, now)

    def on_time(self, now: float) -> list[Lead]:
        """Called once all samples up to `now` are in."""
        due = [
            incident
            for incident in self._state.open.values()
            if now >= incident.next_check
            and (
                incident.stale
                or now - incident.last_alert <= FOLLOW_S
                or (incident.finding.provisional and incident.checked <= incident.last_alert)
            )
        ]
        due.sort(key=lambda incident: incident.next_check)
        return self._review(self._batches(due, now), now)

    def _review_promptly(self, incidents: list[Incident], now: float) -> list[Lead]:
        """Rank at once if there is work to spare. Otherwise it is done as the clock moves."""
        state, cost = self._state, len(self._system.windows.rows) + _OVERHEAD_SERIES
        if abs(now - state.prompt_since) >= CHECK_S:
            state.prompt_since, state.prompt_ranked = now, 0
        if state.prompt_ranked * cost >= _PROMPT_SERIES:
            return []
        ready = [i for i in incidents if max(now, i.last_alert) >= i.revised_at + CHECK_S]
        batches = self._batches(ready, now)
        state.prompt_ranked += len(batches.keys() - {None})
        return self._review(batches, now)

    def _batches(self, due: list[Incident], now: float) -> dict[RankRequest | None, list[Incident]]:
        """As many as one event may rank, by their measurement; None for those that need none."""
        batches: dict[RankRequest | None, list[Incident]] = {}
        room, measurements = MAX_RANKINGS, 0
        for incident in due:
            key = None
            if self._analyses.groups_alerts and incident.revision < MAX_REVISIONS:
                key = self._analyses.measurement_for(incident.request(now))
                if key not in batches and (measurements := measurements + 1) > MAX_MEASUREMENTS:
                    continue
            batches.setdefault(key, []).append(incident)
            if not (room := room - 1):
                break
        return batches

    def _review(self, batches: dict[RankRequest | None, list[Incident]], now: float) -> list[Lead]:
        """Rank these again, and revise those whose story has changed."""
        leads, profile = [], self._analyses.settings.profile
        for measurement, incidents in batches.items():
            for incident in incidents:
                request = incident.request(now)
                found = measurement and self._analyses.find(request)
                incident.note_checked(request.now)
                self._announcer.touch(incident)  # its charts move on
                if found and revising.is_revised_by(incident, found):
                    incident.finding, incident.revised_at = found, request.now
                    incident.revision += 1
                    leads.append(
                        self._announcer.announce(
                            incident, incident.subject, request.now, incident.revision, profile
                        )
                    )
        self._analyses.release()
        return leads
